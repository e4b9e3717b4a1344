package e2e

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
)

// These tests cover what takes more than one call, or values that the command line cannot spell.

func load(t *testing.T, driver, path string) *core.Module {
	t.Helper()
	runtime, err := core.Open(t.Context(), core.Config{Devices: []core.DeviceConfig{{Driver: driver, KillTimeout: 50 * time.Millisecond}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { runtime.Close() })
	module, err := runtime.Load(t.Context(), filepath.Join(inputs, path))
	if err != nil {
		t.Fatal(err)
	}
	return module
}

func call(t *testing.T, module *core.Module, name string, args ...any) core.Results {
	t.Helper()
	results, err := module.Call(t.Context(), name, args...)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func expectElements[T core.Element](t *testing.T, tensor *core.Tensor, want ...T) {
	t.Helper()
	if got, err := core.Read[T](t.Context(), tensor); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestTheNextCallWorks(t *testing.T) {
	parallel(t)
	table := []int32{10, 20, 30, 40, 50}
	onEachDriver(t, "lookup_far", func(t *testing.T, driver string) {
		module := load(t, driver, cases+"lookup_far.vmfb")
		if _, err := module.Call(t.Context(), "main", table, []int64{1, 1 << 40}); !errors.Is(err, core.ErrDeviceLost) {
			t.Errorf("got %v", err)
		}
		expectElements[int32](t, call(t, module, "main", table, []int64{1, 4}).Tensor(0), 20, 50)
	})
	onEachDriver(t, "kernel_loop_forever", func(t *testing.T, driver string) {
		module := load(t, driver, cases+"kernel_loop_forever.vmfb")
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if _, err := module.Call(ctx, "main", []int32{0}); !errors.Is(err, core.ErrDeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		expectElements[int32](t, call(t, module, "main", []int32{6}).Tensor(0), 8)
	})
	onEachDriver(t, "oom_result", func(t *testing.T, driver string) {
		module := load(t, driver, cases+"oom_result.vmfb")
		if _, err := module.Call(t.Context(), "main", 1<<40); !errors.Is(err, core.ErrOutOfMemory) {
			t.Errorf("got %v", err)
		}
		if shape := call(t, module, "main", 3).Tensor(0).Shape(); !slices.Equal(shape, []int{3}) {
			t.Errorf("got the shape %v", shape)
		}
	})
}

func TestStateLastsUntilReset(t *testing.T) {
	parallel(t)
	onEachDriver(t, "stateful", func(t *testing.T, driver string) {
		module, step := load(t, driver, features+"stateful.vmfb"), []int32{1, 2}
		call(t, module, "add", step)
		expectElements[int32](t, call(t, module, "add", step).Tensor(0), 102, 204)
		if err := module.Reset(t.Context()); err != nil {
			t.Fatal(err)
		}
		expectElements[int32](t, call(t, module, "add", step).Tensor(0), 101, 202)
	})
}

func TestListsAndBuffersAsArguments(t *testing.T) {
	parallel(t)
	onEachDriver(t, "values", func(t *testing.T, driver string) {
		module := load(t, driver, features+"values.vmfb")
		list := call(t, module, "wrap", 7, core.ArrayOf([]float32{1.5}))[0]
		results := call(t, module, "unwrap", list)
		if results[0] != int32(7) {
			t.Errorf("got %v", results[0])
		}
		expectElements[float32](t, results.Tensor(1), 1.5)

		storage, err := module.Device().NewTensor(t.Context(), core.F32, 4)
		if err != nil {
			t.Fatal(err)
		}
		call(t, module, "into", []float32{1, 2, 3, 4}, core.Buffer{Tensor: storage})
		expectElements[float32](t, storage, 2, 4, 6, 8)

		results = call(t, module, "bytes", core.Bytes("abc"))
		if results[0] != int64(3) || string(results[1].(core.Bytes)) != "abc" {
			t.Errorf("got %v", results)
		}
	})
}
