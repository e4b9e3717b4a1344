package signature

import (
	"math"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

func sample() *Signature {
	return &Signature{
		Name: "main",
		Inputs: []Param{
			{Name: "input0", Kind: Tensor, Type: element.I8, Shape: []int{element.Dynamic, 3}, Ranked: true},
			{Name: "input1", Kind: Tensor, Type: element.F32, Shape: []int{element.Dynamic}, Ranked: true},
			{Name: "input2", Kind: Scalar, Type: element.I32},
		},
		Outputs: []Param{{Name: "output0", Kind: Ref}},
	}
}

const stored = `{"version":1,"later":true,"outputs":[{"name":"y"}],"inputs":[
	{"name":"x","sign":"unsigned","dims":[{"name":"n","min":1,"later":2},{"name":"rgb"}],"max":9},{"dims":[{"name":"n"}]},{"name":"k"}]}`

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestAStoredInterfaceIsReadOrRefused(t *testing.T) {
	s := sample()
	if err := s.readInterface(stored); err != nil {
		t.Fatal(err)
	}
	if got, want := s.String(), "main(x: n x 3 x ui8, input1: n x f32, k: i32) -> (y: ref)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, c := range [][3]string{
		{stored, "", "damaged"},
		{stored, "null", "no valid version"},
		{stored, `{"version":2,"inputs":7}`, "has version 2"},
		{`"max":9`, `"max":9.5`, "damaged"},
		{`,{"name":"k"}`, "", "it lists 2 inputs, but the function has 3"},
		{`,{"name":"rgb"}`, "", "inputs.0.dims: 1 dimensions are given"},
		{`"name":"rgb"`, `"max":2`, "is fixed at 3, so it cannot be at most 2"},
		{`"name":"k"`, `"name":"x"`, `"x" is also the name`},
		{"unsigned", "positive", "inputs.0.sign"},
	} {
		wantError(t, sample().readInterface(strings.Replace(stored, c[0], c[1], 1)), c[2])
	}
}

func TestOverridesThatDoNotFitNameTheirKey(t *testing.T) {
	type values = map[string]Override
	one := new(int64(1))
	for want, o := range map[string]Overrides{
		"inputs.3: the function has 3":                      {Inputs: values{"3": {}}},
		"inputs.inpt0: the function has none of that name":  {Inputs: values{"inpt0": {}}},
		"inputs.input0: this is the same as inputs.0":       {Inputs: values{"0": {}, "input0": {}}},
		`inputs.1.name: "input0" is also the name`:          {Inputs: values{"1": {Name: "input0"}}},
		"inputs.1.max: only integers have bounds":           {Inputs: values{"1": {Max: one}}},
		"inputs.1.sign: only integers have a sign":          {Inputs: values{"1": {Sign: "signed"}}},
		"inputs.2.sign: only a tensor can be unsigned":      {Inputs: values{"2": {Sign: "unsigned"}}},
		"inputs.2.dims: only a tensor has dimensions":       {Inputs: values{"2": {Dims: []string{"n"}}}},
		"inputs.2.min: the min of 2 is above the max of 1":  {Inputs: values{"2": {Min: new(int64(2)), Max: one}}},
		"outputs.0: only inputs have bounds":                {Outputs: values{"0": {Max: one}}},
		`dims.m: no input has a dimension of that name; di`: {Inputs: values{"1": {Dims: []string{"n"}}}, Dims: map[string]Bounds{"m": {}}},
	} {
		wantError(t, sample().Override(o), want)
	}
	if err := sample().Override(Overrides{Inputs: values{"input0": {Name: "input1"}, "input1": {Name: "input0"}}}); err != nil {
		t.Errorf("names cannot be swapped: %v", err)
	}
}

// The scan works on bits, and the check of a number on its value, so each is the other's oracle.
func TestTheScanAgreesWithTheCheckOfANumber(t *testing.T) {
	limits := []*int64{nil, new(int64(math.MinInt64)), new(int64(-3)), new(int64(0)), new(int64(5)), new(int64(200)), new(int64(math.MaxInt64))}
	for _, name := range []string{"i4", "ui4", "i6", "i8", "si8", "ui8", "i16", "ui24", "i32", "ui32", "i64", "ui64"} {
		elementType, _ := element.Parse(name)
		for _, sign := range []element.Kind{0, element.Signed, element.Unsigned} {
			for _, least := range limits {
				for _, greatest := range limits {
					compareChecks(t, &Param{Sign: sign, Bounds: Bounds{least, greatest}}, elementType)
				}
			}
		}
	}
}

func compareChecks(t *testing.T, p *Param, elementType element.Type) {
	half := uint64(1) << (elementType.Bits() - 1)
	for _, bits := range []uint64{0, 4, 5, 6, 200, 201, half - 1, half, math.MaxUint64 - 3, math.MaxUint64 - 2, math.MaxUint64} {
		data := make([]byte, 8)
		hostvalue.Store(data, elementType.StorageBits(), 0, bits)
		n := hostvalue.DecodeInteger(elementType, bits)
		want := p.CheckInteger(n, elementType)
		got := p.CheckElements(t.Context(), elementType, nil, data)
		if (got == nil) != (want == nil) || want != nil && !p.LimitsElements(elementType) {
			t.Fatalf("%v as %v, %s and %v: the scan gives %v, and the check %v", n, elementType, p.SignName(), p.Bounds, got, want)
		}
	}
}

func FuzzInterface(f *testing.F) {
	f.Add(stored)
	f.Fuzz(func(t *testing.T, text string) {
		s := sample()
		if s.readInterface(text) != nil {
			return
		}
		shapes := [][]int{{2, 3}, {2}, nil}
		_ = s.String()
		_ = s.CheckLinks(func(input int) []int { return shapes[input] })
		_ = s.Inputs[0].CheckShape(shapes[0])
		_ = s.Inputs[0].CheckElements(t.Context(), element.I8, shapes[0], []byte{0, 1, 127, 128, 200, 255})
	})
}
