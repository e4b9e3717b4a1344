package ukernels_test

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/plugins/ukernels"
)

func loadOffers(t *testing.T, device core.DeviceConfig) *core.Module {
	runtime, err := core.Open(t.Context(), core.Config{Devices: []core.DeviceConfig{device}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { runtime.Close() })
	module, err := runtime.Load(t.Context(), "testdata/version1/offers.vmfb")
	if err != nil {
		t.Fatal(err)
	}
	return module
}

func allResults(t *testing.T, module *core.Module, args []any) (all [][]float32) {
	results, err := module.Call(t.Context(), "main", args...)
	if err != nil {
		t.Fatal(err)
	}
	defer results.Close()
	for i := range results {
		values, err := core.Read[float32](t.Context(), results.Tensor(i))
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, values)
	}
	return all
}

// The sample's own code says what each name meant when it was stored.
func TestKernelsAgreeWithAStoredModule(t *testing.T) {
	if len(ukernels.Offers()) == 0 {
		t.Skip("the kernels need AVX2")
	}
	own := loadOffers(t, core.DeviceConfig{Driver: "local-task", Providers: []string{}})
	random := rand.New(rand.NewPCG(1, 2))
	normal := func(shape ...int) any {
		count := 1
		for _, size := range shape {
			count *= size
		}
		values := make([]float32, count)
		for i := range values {
			values[i] = float32(random.NormFloat64())
		}
		return core.ArrayOf(values, shape...)
	}
	for _, driver := range []string{"local-sync", "local-task"} {
		taken := loadOffers(t, core.DeviceConfig{Driver: driver})
		checkEveryKernelIsUsed(t, taken)
		sizes := []struct{ batch, height, width, length int }{{1, 1, 1, 1}, {2, 9, 14, 37}, {2, 9, 14, 37}, {1, 33, 6, 130}, {0, 4, 4, 3}}
		for _, s := range sizes {
			args := []any{normal(s.batch, 16, s.height, s.width), normal(1, 16, 14, 14), normal(s.batch, s.length, 32), normal(s.length, s.length)}
			got := allResults(t, taken, args)
			for i, want := range allResults(t, own, args) {
				if !slices.EqualFunc(got[i], want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 5e-5 }) {
					t.Errorf("%s, %+v: result %d differs from that of the module's own code", driver, s, i)
				}
			}
		}
	}
}

func checkEveryKernelIsUsed(t *testing.T, module *core.Module) {
	dispatches := slices.Collect(maps.Keys(module.TakenOver()))
	for _, kernel := range ukernels.Offers() {
		if !slices.ContainsFunc(dispatches, func(name string) bool { return strings.HasPrefix(name, "offer_"+kernel.Name+"__") }) {
			t.Errorf("%s takes over no dispatch of the sample", kernel.Name)
		}
	}
}
