package core_test

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/ireerun/ireerun/core"
)

const (
	loops = "testdata/loops.vmfb"
	// mebibyte is that many bytes of i32 elements.
	mebibyte = 1 << 18
)

func wantPeak(t *testing.T, rt *core.Runtime, mostMiB int64) {
	t.Helper()
	if peak := rt.Devices()[0].Status().MemoryPeak; peak > mostMiB<<20 {
		t.Errorf("the peak is %d MiB", peak>>20)
	}
}

func TestLoopReusesItsMemoryBeforeAnyOfItHasRun(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		rt := open(t, device)
		gate := rt.NewSemaphore("gate").At(1)
		results := must(function(t, load(t, rt, loops), "sum").Start(t.Context(), gate, nil, slices.Repeat([]int32{3}, mebibyte), 400))(t)
		wantPeak(t, rt, 5)
		check(t, gate.Signal())
		wantTensor(t, results.Tensor(0), slices.Repeat([]int32{3 * 401}, mebibyte)...)
	})
}

func TestLoopThatCannotReuseItsMemoryWaitsForTheDevice(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		rt := open(t, device)
		start, more := slices.Repeat([]int32{1}, mebibyte), slices.Repeat([]int32{2}, 64)
		wantCall(t, load(t, rt, loops), "grow", append(slices.Repeat(more, 300), start...), start, more, 300)
		wantPeak(t, rt, 16)
	})
}

func TestCallersWithinATightLimitWaitInsteadOfFailing(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		device.MemoryLimit = 16 << 20
		rt := open(t, device)
		increment := function(t, load(t, rt, fenced), "increment")
		var group sync.WaitGroup
		for range 4 {
			input := must(rt.Devices()[0].NewTensor(t.Context(), core.I32, mebibyte))(t)
			group.Go(func() {
				for range 100 { // The calls are independent, so none can reuse another's result before that has run.
					results, err := increment.Start(t.Context(), nil, nil, input)
					if err != nil {
						t.Error(err)
						return
					}
					results.Close()
				}
			})
		}
		group.Wait()
	})
}

func TestAGroupHasOneLimitAcrossRuntimes(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		device.MemoryLimit = 16 << 20
		apart := open(t, device).Devices()[0]
		device.MemoryGroup = new(core.MemoryGroup)
		firstRuntime := open(t, device)
		first, second := firstRuntime.Devices()[0], open(t, device).Devices()[0]

		held := must(first.NewTensor(t.Context(), core.I32, 10*mebibyte))(t)
		defer held.Close()
		if inUse, limit := device.MemoryGroup.Usage(); inUse != 10<<20 || limit != 16<<20 {
			t.Errorf("the group uses %d of %d bytes", inUse, limit)
		}
		if _, err := second.NewTensor(t.Context(), core.I32, 10*mebibyte); !errors.Is(err, core.ErrOutOfMemory) {
			t.Errorf("past the group's limit: %v", err)
		}
		must(apart.NewTensor(t.Context(), core.I32, 10*mebibyte))(t).Close()

		firstRuntime.Close()
		must(second.NewTensor(t.Context(), core.I32, 15*mebibyte))(t).Close()
	})
}
