package core_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
)

// warmUp is a module whose initializer, after its first run, waits to be let through. It adds the number of that run.
type warmUp struct {
	*core.Module
	runs, abandoned atomic.Int32
	gate            chan struct{}
}

func loadWarmUp(t *testing.T, device core.DeviceConfig) *warmUp {
	w := &warmUp{gate: make(chan struct{})}
	w.Module = load(t, open(t, device), "testdata/warm_up.vmfb", core.WithHostModule("host", map[string]any{"warm_up": w.run}))
	return w
}

func (w *warmUp) run(ctx context.Context) (int32, error) {
	run := w.runs.Add(1)
	if run == 1 {
		return run, nil
	}
	select {
	case <-w.gate:
		return run, nil
	case <-ctx.Done():
		w.abandoned.Add(1)
		return 0, ctx.Err()
	}
}

func (w *warmUp) awaitRun(t *testing.T, run int32) {
	eventually(t, "the initializer runs", func() bool { return w.runs.Load() >= run })
}

func TestRecoveryOutlastsImpatientCallers(t *testing.T) {
	w := loadWarmUp(t, localTask)
	killDriver(t, w.Device())
	for calls := 0; calls < 5 || w.runs.Load() < 2; calls++ {
		wantError(t, errorOf(w.Call(within(t, 5*time.Millisecond), "shift", 0)), core.ErrDeadlineExceeded)
	}
	w.gate <- struct{}{}
	eventually(t, "it recovers with nobody waiting", w.Ready)
	wantCall(t, w.Module, "shift", []int32{2}, 0)
}

func TestResetThatIsGivenUpChangesNothing(t *testing.T) {
	w := loadWarmUp(t, localTask)
	inUse := func() int64 { return w.Device().Status().MemoryInUse }
	before := inUse()
	for w.runs.Load() < 2 {
		wantError(t, w.Reset(within(t, 5*time.Millisecond)), core.ErrDeadlineExceeded)
	}
	allocated := w.Device().Status().MemoryAllocated
	close(w.gate)
	eventually(t, "its globals are made and dropped", func() bool {
		return w.Device().Status().MemoryAllocated > allocated && inUse() == before
	})
	wantCall(t, w.Module, "shift", []int32{1}, 0)
	check(t, w.Reset(t.Context()))
	wantCall(t, w.Module, "shift", []int32{3}, 0)
}

func TestLostStateIsResetByImpatientCallers(t *testing.T) {
	m := load(t, open(t), "testdata/tally.vmfb")
	wantError(t, errorOf(m.Call(t.Context(), "add", table, []int64{0, farIndex})), core.ErrStateLost)
	// No process starts within this deadline, and the pause lets the initializers end while nobody waits.
	eventually(t, "a reset succeeds", func() bool {
		time.Sleep(20 * time.Millisecond)
		return m.Reset(within(t, time.Millisecond)) == nil
	})
	wantCall(t, m, "add", []int32{10, 20}, table, []int64{0, 1})
}

func TestWorkThatAnInitializerLeavesSurvivesItsSetup(t *testing.T) {
	m := load(t, open(t), "testdata/deferred_init.vmfb")
	for _, renew := range []func(context.Context) error{m.Reset, m.Prepare} {
		killDriver(t, m.Device())
		check(t, renew(t.Context()))
	}
	if got := must(m.Call(t.Context(), "finish"))(t); got[0] != int32(0x07070707) {
		t.Errorf("got %#x", got[0])
	}
}

func TestStuckInitializersAreRunAgain(t *testing.T) {
	t.Parallel()
	w := loadWarmUp(t, core.DeviceConfig{Driver: "local-sync", StartTimeout: 3 * time.Second})
	killDriver(t, w.Device())
	prepared := make(chan error)
	go func() { prepared <- w.Prepare(t.Context()) }()
	w.awaitRun(t, 3)
	close(w.gate)
	check(t, <-prepared)
	if w.abandoned.Load() == 0 || !w.Ready() {
		t.Error("the stuck run goes on, or the module is not ready")
	}
}

func TestCloseEndsAResetAndItsInitializers(t *testing.T) {
	w := loadWarmUp(t, localTask)
	reset := make(chan error)
	go func() { reset <- w.Reset(context.Background()) }()
	w.awaitRun(t, 2)
	check(t, w.Close())
	wantError(t, <-reset, core.ErrFailedPrecondition, "closed")
	eventually(t, "all is freed", func() bool { return w.abandoned.Load() == 1 && w.Device().Status().MemoryInUse == 0 })
}

func TestInitializerThatCallsItsOwnModuleFails(t *testing.T) {
	var loaded atomic.Pointer[core.Module]
	callBack := func(ctx context.Context) (int32, error) {
		if m := loaded.Load(); m != nil {
			return 0, errorOf(m.Call(ctx, "shift", 0))
		}
		return 0, nil
	}
	m := load(t, open(t), "testdata/warm_up.vmfb", core.WithHostModule("host", map[string]any{"warm_up": callBack}))
	loaded.Store(m)
	killDriver(t, m.Device())
	wantError(t, m.Prepare(within(t, 10*time.Second)), core.ErrDeadlock, "its own initializers")
	loaded.Store(nil)
	check(t, m.Prepare(t.Context()))
}

// A clone starts quickly because it shares copied weights, but after a crash it may have to copy them itself.
func TestCloneMayRecoverAsSlowlyAsItsOriginal(t *testing.T) {
	t.Parallel()
	durations := []time.Duration{time.Second, 0, 3200 * time.Millisecond} // The load, the clone, and its recovery.
	var runs atomic.Int32
	work := func(ctx context.Context) (int32, error) {
		run := min(int(runs.Add(1)), len(durations))
		select {
		case <-time.After(durations[run-1]):
			return 0, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	rt := open(t, core.DeviceConfig{Driver: "local-sync", StartTimeout: 3 * time.Second})
	original := load(t, rt, "testdata/warm_up.vmfb", core.WithHostModule("host", map[string]any{"warm_up": work}))
	clone := must(original.Clone(t.Context()))(t)
	killDriver(t, clone.Device())
	check(t, clone.Prepare(t.Context()))
	if int(runs.Load()) != len(durations) {
		t.Errorf("the initializer ran %d times, so a sound recovery was cancelled", runs.Load())
	}
}
