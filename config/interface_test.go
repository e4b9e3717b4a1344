package config_test

import (
	"testing"

	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/core"
)

func TestAModelsInterfaceComesFromEverySource(t *testing.T) {
	isolate(t)
	t.Setenv("IREERUN_MODELS_BERT_INPUTS_TOKEN_TYPE_MAX", "1")
	for name, text := range map[string]string{
		"a.toml": `[models.bert]
inputs.0 = { name = "ids", dims = ["batch", "length"], min = -9223372036854775808 }
outputs."y/z.1".sign = "unsigned"
dims.length.max = 512`,
		"a.yaml": `models:
  bert:
    inputs: {0: {name: ids, dims: [batch, length], min: -9223372036854775808}}
    outputs: {y/z.1: {sign: unsigned}}
    dims: {length: {max: 512}}`,
	} {
		s := must(config.Load(config.Sources{
			File:      write(t, name, text),
			Overrides: []config.Value{{Key: "models.bert.inputs.0.max", Value: "0"}},
		}))(t)
		equal(t, s.Models["bert"].Interface, core.Interface{
			Inputs: map[string]core.Declaration{
				"0":          {Name: "ids", Dims: []string{"batch", "length"}, Min: new(int64(-1 << 63)), Max: new(int64(0))},
				"token_type": {Max: new(int64(1))},
			},
			Outputs: map[string]core.Declaration{"y/z.1": {Sign: "unsigned"}},
			Dims:    map[string]core.Bounds{"length": {Max: new(int64(512))}},
		})
	}
}

func TestMistakesInAnInterfaceNameTheirKey(t *testing.T) {
	isolate(t)
	for line, want := range map[string]string{
		`inputs.0.max = 1.5`:         "models.m.inputs.0.max: \"1.5\" is not a whole number",
		`inputs.0.sign = "unsigend"`: `did you mean "unsigned"`,
		`inputs.0.nmae = "x"`:        `did you mean "name"`,
		`inputs = ["ids"]`:           "models.m.inputs: this is a table of names",
	} {
		_, err := load(t, "a.toml", "[models.m]\n"+line)
		wantError(t, err, core.ErrInvalidArgument, want)
	}
}
