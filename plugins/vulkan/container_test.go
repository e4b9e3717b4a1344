package vulkan

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
)

func suiteKernels(t *testing.T, format string) []byte {
	t.Helper()
	data, err := os.ReadFile("../../sdk/conformance/kernels/" + format + ".bin")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestBothConventionsAreRead(t *testing.T) {
	want := []hal.Export{
		{Name: "scale_add", Bindings: 3, Constants: 2, Block: [3]uint32{1, 1, 1}},
		{Name: "reverse", Bindings: 2, Block: [3]uint32{1, 1, 1}},
	}
	for _, format := range []string{descriptorFormat, addressFormat} {
		kernels, err := parseExecutable(suiteKernels(t, format))
		if err != nil || len(kernels) != 6 {
			t.Fatalf("%s: got %d kernels, %v", format, len(kernels), err)
		}
		for i, export := range want {
			if k := kernels[i]; k.Export != export || k.byAddress != (format == addressFormat) {
				t.Errorf("%s: got %+v, by address: %t; want %+v", format, k.Export, k.byAddress, export)
			}
		}
	}
}

// Whatever is read without an error must also survive all else that the driver does with it.
func TestDamageGivesAnErrorAndNeverAPanic(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	refused := 0
	for _, format := range []string{descriptorFormat, addressFormat} {
		whole := suiteKernels(t, format)
		for range 3000 {
			data := bytes.Clone(whole)
			for range 1 + random.IntN(8) {
				data[random.IntN(len(data))] = []byte{0, 1, 0xff, byte(random.Uint32())}[random.IntN(4)]
			}
			kernels, err := parseExecutable(data)
			if err != nil && !errors.Is(err, hal.InvalidArgument) && !errors.Is(err, hal.Incompatible) {
				t.Fatalf("an error has the wrong code: %v", err)
			}
			if err != nil {
				refused++
			}
			for _, k := range kernels {
				if code, err := k.code.InPieces(1); err == nil {
					code.Words()
				}
				if code, err := k.code.ByAddress([]uint32{0, 1, 2}); err == nil {
					code.Words()
				}
			}
		}
		for length := range len(whole) {
			if _, err := parseExecutable(whole[:length]); err == nil {
				t.Fatalf("the first %d bytes were accepted", length)
			}
		}
	}
	if refused < 500 {
		t.Errorf("only %d were refused", refused)
	}
}

func TestMissingFeaturesAreNamedOnce(t *testing.T) {
	const shader, float16, int64s, shuffle, dotInputs, dot, unknown = 1, 9, 11, 65, 6017, 6019, 99999
	has := featureSet{"shaderInt64": true}
	got := has.missing([]uint32{shader, float16, int64s, shuffle, dotInputs, dot, unknown})
	if want := []string{"shaderFloat16", "subgroupShuffle", "shaderIntegerDotProduct"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A misspelt name would make every device lack the feature.
func TestEveryNamedFeatureIsOneThatIsAskedFor(t *testing.T) {
	known := new(featureChain).byName()
	for _, name := range featureFor {
		if known[name] == nil {
			t.Errorf("a capability needs %s", name)
		}
	}
	for _, name := range featureQueries {
		if known[name] == nil {
			t.Errorf("a query asks about %s", name)
		}
	}
}
