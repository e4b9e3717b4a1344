package ukernels_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core"
)

// shape is M by K times K by N.
type shape struct{ m, k, n int }

func (s shape) String() string { return fmt.Sprintf("%dx%dx%d", s.m, s.k, s.n) }

func shapes() []shape {
	return []shape{
		{1, 1, 1}, {2, 2, 2}, {6, 13, 3}, {8, 8, 8}, {9, 9, 9}, {1, 10, 10}, {10, 1, 10}, {10, 10, 1},
		{15, 37, 7}, {16, 16, 16}, {17, 33, 31}, {81, 19, 41}, {130, 70, 257}, {300, 101, 3},
		{1100, 3, 5}, {3, 1100, 5}, {3, 5, 1100}, // More than one workgroup of tiles.
	}
}

// forEachDriver runs a test with a function that loads a module onto the driver.
func forEachDriver(t *testing.T, test func(t *testing.T, load func(path string) *core.Module)) {
	for _, driver := range []string{"local-sync", "local-task"} {
		t.Run(driver, func(t *testing.T) {
			runtime, err := core.Open(t.Context(), core.Config{Devices: []core.DeviceConfig{{Driver: driver, Providers: []string{"stock"}}}})
			if err != nil {
				t.Fatal(err)
			}
			defer runtime.Close()
			test(t, func(path string) *core.Module {
				module, err := runtime.Load(t.Context(), path)
				if err != nil {
					t.Fatal(err)
				}
				return module
			})
		})
	}
}

// integers returns the values of an i8. As floats their sums of products are exact, in any order.
func integers[T int8 | int32 | float32](random *rand.Rand, count int) []T {
	values := make([]T, count)
	for i := range values {
		values[i] = T(random.IntN(256) - 128)
	}
	return values
}

func checkMatmul[In int8 | float32, Out int32 | float32](t *testing.T, module *core.Module, function string, s shape) {
	t.Helper()
	random := rand.New(rand.NewPCG(uint64(s.m), uint64(s.n)))
	lhs := integers[In](random, s.m*s.k)
	rhs := integers[In](random, s.k*s.n)
	start := make([]Out, s.m*s.n)
	args := []any{core.ArrayOf(lhs, s.m, s.k), core.ArrayOf(rhs, s.k, s.n)}
	if strings.Contains(function, "accumulate") {
		start = integers[Out](random, s.m*s.n)
		args = append(args, core.ArrayOf(start, s.m, s.n))
	}
	results, err := module.Call(t.Context(), function, args...)
	if err != nil {
		t.Fatalf("%s %v: %v", function, s, err)
	}
	defer results.Close()
	got, err := core.Read[Out](t.Context(), results.Tensor(0))
	if err != nil || len(got) != len(start) {
		t.Fatalf("%s %v: %d elements, %v", function, s, len(got), err)
	}
	for i, want := range start {
		for d := range s.k {
			want += Out(lhs[i/s.n*s.k+d]) * Out(rhs[d*s.n+i%s.n])
		}
		if got[i] != want {
			t.Fatalf("%s %v: row %d, column %d is %v, want %v", function, s, i/s.n, i%s.n, got[i], want)
		}
	}
}

func checkEveryKind(t *testing.T, module *core.Module, suffix string, s shape) {
	t.Helper()
	for _, kind := range []string{"", "_accumulate"} {
		checkMatmul[float32, float32](t, module, "f32"+kind+suffix, s)
		checkMatmul[int8, int32](t, module, "i8"+kind+suffix, s)
	}
}

func TestMatmulsOfDynamicShape(t *testing.T) {
	forEachDriver(t, func(t *testing.T, load func(string) *core.Module) {
		for _, name := range []string{"plain", "tiled"} {
			module := load("testdata/matmul_" + name + ".vmfb")
			for _, s := range shapes() {
				checkEveryKind(t, module, "", s)
			}
		}
	})
}

func TestAKernelsErrorIsTheSameOnEveryDriver(t *testing.T) {
	texts := map[string]bool{}
	forEachDriver(t, func(t *testing.T, load func(string) *core.Module) {
		_, err := load("../../testdata/cases/vmvx_kernel_error.vmfb").Call(t.Context(), "main", []int32{10, 20, 30, 40, 50}, []int64{1, 40})
		failure, ok := errors.AsType[*core.DispatchError](err)
		if !ok || !errors.Is(err, core.ErrOutOfRange) || failure.Workgroup == nil ||
			!strings.Contains(err.Error(), "offset 160, but the buffer length is 20") {
			t.Fatalf("got %v", err)
		}
		texts[strings.ReplaceAll(err.Error(), failure.Device, "")] = true
	})
	if len(texts) != 1 {
		t.Errorf("got %v", texts)
	}
}
