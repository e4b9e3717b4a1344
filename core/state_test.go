package core_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/systemtest"
)

func loadUpdate(t *testing.T, rt *core.Runtime, visit func(context.Context) error) *core.Module {
	return load(t, rt, "testdata/update.vmfb", core.WithHostModule("host", map[string]any{"visit": visit}))
}

func TestCallOutlastsWorkThatOnlyUpdatesAGlobal(t *testing.T) {
	rt := open(t)
	m := loadUpdate(t, rt, func(context.Context) error { return nil })
	pid := freeze(t, rt.Devices()[0]) // So that the work cannot be done by chance.
	time.AfterFunc(30*time.Millisecond, func() { _ = systemtest.Thaw(pid) })
	ctx, cancel := context.WithCancel(t.Context())
	must(m.Call(ctx, "update", []int32{1, 2}))(t)
	cancel()
	if rt.Devices()[0].Status().Queued != 0 {
		t.Error("the call returned before its work was done")
	}
	wantCall(t, m, "total", []int32{1, 2})
}

// Until a first update ends, the module looks unused, so that a crash lets another caller replace its globals.
func TestFirstUpdateThatACrashMayHaveDroppedIsNotAcknowledged(t *testing.T) {
	rt := open(t)
	var m *core.Module
	m = loadUpdate(t, rt, func(context.Context) error {
		killDriver(t, rt.Devices()[0])
		return m.Prepare(t.Context())
	})
	wantError(t, errorOf(m.Call(t.Context(), "count_and_visit")), core.ErrStateLost, systemtest.Killed)
	check(t, m.Reset(t.Context()))
	wantCall(t, m, "total", []int32{0, 0})
}

func TestHostFunctionCannotWedgeItsModule(t *testing.T) {
	rt := open(t)
	var visit func(context.Context) error
	m := loadUpdate(t, rt, func(ctx context.Context) error { return visit(ctx) })

	visit = func(ctx context.Context) error { return errorOf(m.Call(ctx, "total")) }
	wantError(t, errorOf(m.Call(t.Context(), "visit")), core.ErrDeadlock, "total is called from within visit")

	visit = func(context.Context) error { runtime.Goexit(); return nil }
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = m.Call(t.Context(), "visit")
	}()
	<-ended
	wantCall(t, m, "total", []int32{0, 0})

	entered, failures := make(chan struct{}), make(chan error)
	visit = func(ctx context.Context) error {
		close(entered)
		<-ctx.Done()
		return context.Cause(ctx)
	}
	go func() { failures <- errorOf(m.Call(context.Background(), "visit")) }()
	<-entered
	go func() { failures <- errorOf(m.Call(context.Background(), "total")) }()
	check(t, rt.Close())
	wantError(t, <-failures, core.ErrCancelled, "closed")
	wantError(t, <-failures, core.ErrCancelled, "closed")
}
