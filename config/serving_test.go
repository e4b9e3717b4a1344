package config_test

import (
	"math"
	"testing"
	"time"

	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/core"
)

func TestAModelsSchedulingComesFromEverySource(t *testing.T) {
	isolate(t)
	t.Setenv("IREERUN_MODELS_BERT_MAX_BATCH_SIZE", "16")
	for name, text := range map[string]string{
		"a.toml": `[models.bert]
keep_versions = "all"
versions = [1, 3]
warm_up = false
max_batch_delay = "2ms"
inputs.ids.pad = -1
inputs.1.pad = 0.5
max_sequences = 8`,
		"a.yaml": `models:
  bert:
    keep_versions: all
    versions: [1, 3]
    warm_up: false
    max_batch_delay: 2ms
    inputs: {ids: {pad: -1}, 1: {pad: 0.5}}
    max_sequences: 8`,
	} {
		s := must(config.Load(config.Sources{
			File:      write(t, name, text),
			Overrides: []config.Value{{Key: "models.bert.sequence_timeout", Value: "5m"}},
		}))(t)
		equal(t, s.Models["bert"], config.Model{
			Instances:       1,
			Spare:           true,
			KeepVersions:    math.MaxInt,
			Versions:        []int{1, 3},
			SkipWarmUp:      true,
			MaxBatchSize:    16,
			MaxBatchDelay:   2 * time.Millisecond,
			Pads:            map[string]string{"ids": "-1", "1": "0.5"},
			MaxSequences:    8,
			SequenceTimeout: 5 * time.Minute,
		})
	}
}

func TestMistakesInSchedulingNameTheirKey(t *testing.T) {
	isolate(t)
	for line, want := range map[string]string{
		`keep_versions = 0`:    `models.m.keep_versions: "0" is neither a number above 0 nor all`,
		`versions = [1, "v2"]`: `models.m.versions: "v2"`,
		`max_batch_size = -1`:  `models.m.max_batch_size: "-1" is not a number of rows`,
		`max_batch_delay = 2`:  `models.m.max_batch_delay: "2"`,
		`max_batch = 4`:        "max_batch_size",
	} {
		_, err := load(t, "a.toml", "[models.m]\n"+line)
		wantError(t, err, core.ErrInvalidArgument, want)
	}
}
