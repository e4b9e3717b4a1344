package core_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
)

func TestLongChainOnOneTimeline(t *testing.T) {
	const calls = 2500 // More than a plugin holds at once.
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		rt := open(t, device)
		increment := function(t, load(t, rt, fenced), "increment")
		for _, gated := range []bool{false, true} {
			timeline := rt.NewSemaphore("chain")
			if !gated {
				check(t, timeline.At(1).Signal())
			}
			x := must(rt.Devices()[0].NewTensor(t.Context(), core.I32, 2))(t)
			for i := range uint64(calls) {
				results := must(increment.Start(t.Context(), timeline.At(i+1), timeline.At(i+2), x))(t)
				x.Close()
				x = results.Tensor(0)
			}
			if gated {
				if value, _ := timeline.Value(); value != 0 {
					t.Fatalf("the timeline is at %d before its gate is open", value)
				}
				check(t, timeline.At(1).Signal())
			}
			wantTensor(t, x, int32(calls), calls)
		}
	})
}

func TestQueuedAllocationCopyAndFree(t *testing.T) {
	onEach(t, func(t *testing.T, config core.DeviceConfig) {
		ctx, rt := t.Context(), open(t, config)
		device, timeline := rt.Devices()[0], rt.NewSemaphore("transfers")
		source := must(device.Upload(ctx, core.ArrayOf(four)))(t)
		target := must(device.QueueAlloc(ctx, timeline.At(1), timeline.At(2), core.F32, 4))(t)
		check(t, device.QueueCopy(ctx, timeline.At(2), timeline.At(3), target, source))
		check(t, device.QueueFree(ctx, timeline.At(3), timeline.At(4), source))
		if must(timeline.At(2).Reached())(t) {
			t.Fatal("the allocation did not wait")
		}
		check(t, timeline.At(1).Signal())
		check(t, core.Join(timeline.At(4), nil, timeline.At(2)).Wait(ctx))
		wantTensor(t, target, four...)
		wantError(t, timeline.At(4).Signal(), core.ErrFailedPrecondition, "at 4 already")
	})
}

func TestFirstCauseTravelsAndSparesIndependentCalls(t *testing.T) {
	ctx, rt, cause := t.Context(), open(t), errors.New("the camera is unplugged")
	m := load(t, rt, fenced)
	increment, timeline := function(t, m, "increment"), rt.NewSemaphore("frames")
	early := must(increment.Start(ctx, nil, timeline.At(1), []int32{1}))(t)
	late := must(increment.Start(ctx, timeline.At(2), timeline.At(3), early.Tensor(0)))(t)
	check(t, timeline.At(2).Fail(cause))
	check(t, timeline.At(2).Fail(errors.New("a later failure")))

	wantError(t, timeline.At(3).Wait(ctx), cause)
	wantError(t, errorOf(core.Read[int32](ctx, late.Tensor(0))), cause)
	wantError(t, errorOf(m.Call(ctx, "increment", late.Tensor(0))), cause)
	wantError(t, errorOf(increment.Start(ctx, timeline.At(3), timeline.At(4), []int32{1})), cause)
	wantError(t, errorOf(timeline.Value()), cause)
	wantTensor(t, early.Tensor(0), int32(2))
	wantCall(t, m, "increment", []int32{2}, []int32{1})
}

func TestBadArgumentFailsTheSignalFence(t *testing.T) {
	rt := open(t)
	done := rt.NewSemaphore("done").At(1)
	wantError(t, errorOf(function(t, load(t, rt, fenced), "increment").Start(t.Context(), nil, done, four)), core.ErrInvalidArgument)
	wantError(t, done.Wait(t.Context()), core.ErrInvalidArgument, "expected ?xi32")
}

func TestStartOfASynchronousFunctionSignals(t *testing.T) {
	rt := open(t)
	done := rt.NewSemaphore("done").At(1)
	results := must(function(t, load(t, rt, cases+"double4.vmfb"), "main").Start(t.Context(), nil, done, four))(t)
	if !must(done.Reached())(t) {
		t.Error("the fence is not reached")
	}
	wantTensor(t, results.Tensor(0), float32(2), 4, 6, 8)
}

func TestStuckModulesFailAtOnce(t *testing.T) {
	rt := open(t)
	for name, fragment := range map[string]string{
		"fence_unsignalled":       "the fence made in main at fence_unsignalled.mlir:10",
		"async_awaits_own_signal": "only this same call could",
	} {
		_, err := load(t, rt, cases+name+".vmfb").Call(t.Context(), "main")
		wantError(t, err, core.ErrDeadlock, fragment, "hal.fence.await", detail[*core.DeadlockError](t, err).Chain[0])
	}
	wantError(t, errorOf(load(t, rt, cases+"async_forgets_signal.vmfb").Call(t.Context(), "main", four)), core.ErrDeadlock, "main returned, yet")
}

func TestTwoCallsThatWaitOnEachOtherFail(t *testing.T) {
	ctx, rt := t.Context(), open(t)
	t.Run("queued", func(t *testing.T) {
		a, b := rt.NewSemaphore("a").At(1), rt.NewSemaphore("b").At(1)
		increment := function(t, load(t, rt, fenced), "increment")
		must(increment.Start(ctx, a, b, []int32{1}))(t)
		_, _ = increment.Start(ctx, b, a, []int32{1}) // The failure may come now or through the fence.
		wantError(t, a.Wait(ctx), core.ErrDeadlock, `semaphore "a"`, `semaphore "b"`)
		wantError(t, b.Wait(ctx), core.ErrDeadlock)
	})
	for name, same := range map[string]bool{"blocked": false, "blocked in one stateful module": true} {
		t.Run(name, func(t *testing.T) {
			a, b := rt.NewSemaphore("a").At(1), rt.NewSemaphore("b").At(1)
			first := function(t, load(t, rt, "testdata/gate.vmfb"), "relay")
			second := first
			if !same {
				second = function(t, load(t, rt, "testdata/gate.vmfb"), "relay")
			}
			other := make(chan error)
			go func() { other <- errorOf(first.Start(ctx, a, b)) }()
			wantError(t, errorOf(second.Start(ctx, b, a)), core.ErrDeadlock)
			wantError(t, <-other, core.ErrDeadlock)
		})
	}
}

func TestWaitLastsWhileTheApplicationCouldSignal(t *testing.T) {
	timeline := open(t).NewSemaphore("slow")
	wantError(t, timeline.At(1).Wait(within(t, 20*time.Millisecond)), context.DeadlineExceeded, "the application has not signalled")
	time.AfterFunc(20*time.Millisecond, func() { _ = timeline.At(1).Signal() })
	check(t, timeline.At(1).Wait(t.Context()))
	time.AfterFunc(20*time.Millisecond, timeline.Close)
	wantError(t, timeline.At(2).Wait(t.Context()), core.ErrDeadlock, "can no longer signal")
}

func TestFenceInAGlobalIsLive(t *testing.T) {
	ctx, m := t.Context(), load(t, open(t), "testdata/gate.vmfb")
	must(m.Call(ctx, "close"))(t)
	if status := must(m.Call(ctx, "pass", 1))(t)[0]; status != int32(4) {
		t.Fatalf("a timed wait gave %v", status)
	}
	time.AfterFunc(20*time.Millisecond, func() { _, _ = m.Call(ctx, "open") })
	if status := must(m.Call(ctx, "pass", -1))(t)[0]; status != int32(0) {
		t.Fatalf("the wait gave %v", status)
	}
}

func TestCancellingQueuedWorkHarmsNoOther(t *testing.T) {
	rt := open(t)
	increment, gate := function(t, load(t, rt, fenced), "increment"), rt.NewSemaphore("gate").At(1)
	ctx, cancel := context.WithCancel(t.Context())
	doomed := must(increment.Start(ctx, gate, nil, []int32{1}))(t)
	kept := must(increment.Start(t.Context(), gate, nil, []int32{1}))(t)
	cancel()
	wantError(t, errorOf(core.Read[int32](t.Context(), doomed.Tensor(0))), core.ErrCancelled)
	check(t, gate.Signal())
	wantTensor(t, kept.Tensor(0), int32(2))
	if restarts := rt.Devices()[0].Status().Restarts; restarts != 0 {
		t.Errorf("the driver restarted %d times", restarts)
	}
}

func TestResultIsNotReadyJustBecauseItsTimelineMovedOn(t *testing.T) {
	ctx, rt := t.Context(), open(t)
	increment, gate, line := function(t, load(t, rt, fenced), "increment"), rt.NewSemaphore("gate").At(1), rt.NewSemaphore("line")
	overtaken := must(increment.Start(ctx, gate, line.At(1), []int32{1}))(t).Tensor(0)
	must(increment.Start(ctx, nil, line.At(2), []int32{5}))(t)
	check(t, line.At(2).Wait(ctx))
	wantError(t, errorOf(core.Read[int32](within(t, 10*time.Millisecond), overtaken)), core.ErrDeadlineExceeded, `"gate"`)
	check(t, gate.Signal())
	wantTensor(t, overtaken, int32(2))
}

func TestRefusedStartFailsItsSignalFence(t *testing.T) {
	ctx, rt, cause := t.Context(), open(t), errors.New("broken")
	increment, bad := function(t, load(t, rt, fenced), "increment"), rt.NewSemaphore("bad").At(1)
	first, second := rt.NewSemaphore("first").At(1), rt.NewSemaphore("second").At(1)
	check(t, bad.Fail(cause))
	wantError(t, errorOf(increment.Start(ctx, nil, core.Join(bad, first), []int32{1})), cause)
	wantError(t, first.Wait(ctx), cause)
	wantError(t, errorOf(increment.Start(ctx, open(t).NewSemaphore("foreign").At(1), second, []int32{1})), core.ErrInvalidArgument)
	wantError(t, second.Wait(ctx), core.ErrInvalidArgument, "does not belong")
}
