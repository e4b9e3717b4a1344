package sched_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/sched/schedtest"
	"github.com/ireerun/ireerun/internal/status"
)

func TestWorkIsSentAheadOfWhatItWaitsFor(t *testing.T) {
	w := newWorld(t)
	between := w.gate()
	w.start(t.Context(), nil, between)
	second := w.start(t.Context(), between, nil)
	jobs := w.plugin.Jobs()
	if len(jobs) != 2 || !slices.Equal(jobs[1].After, []uint64{jobs[0].ID}) {
		t.Fatalf("the plugin holds %+v", jobs)
	}
	w.plugin.End(jobs[0], errBroken)
	if _, err := second.Done().Query(); err != errBroken { //nolint:errorlint // It must be the very cause.
		t.Errorf("got %v", err)
	}
}

func TestWorkIsWatchedOnceASleeperDependsOnIt(t *testing.T) {
	w := newWorld(t)
	awaited := w.gate()
	call := w.begin(t.Context(), nil)
	call.Import(awaited)
	ended := make(chan error)
	go func() { ended <- w.scheduler.Wait(t.Context(), awaited) }()
	w.awaitSleepers(1)
	// The call neither waits nor ends, as when it is inside a function of the application's.
	w.check(sched.Step{Call: call, Signal: call.Done()}.Submit(w.plugin.Queue, new(work)))
	w.check(sched.Step{Call: call, Wait: call.Done(), Signal: awaited}.Barrier())
	w.await("the queue is watched", func() bool { return w.plugin.Receives() > 0 })
	w.plugin.Drain()
	w.check(<-ended)
}

func TestEndlessWorkDoesNotFillTheWindow(t *testing.T) {
	w := newWorld(t)
	w.start(t.Context(), nil, nil)
	endless := w.plugin.Jobs()[0]
	for range 5 * window {
		w.start(t.Context(), nil, nil)
		job := w.plugin.Jobs()[1]
		if job.ID%window == endless.ID%window {
			t.Fatalf("submission %d shares its cancel word with %d", job.ID, endless.ID)
		}
		w.plugin.End(job, nil)
	}
}

func TestLongChainLeavesRoomForOtherCallers(t *testing.T) {
	w := newWorld(t)
	ctx, cancel := context.WithCancel(t.Context())
	var last sched.Points
	for range window - window/8 {
		last = w.start(t.Context(), last, nil).Done()
	}
	cancel()
	chained := w.begin(ctx, nil)
	if err := (sched.Step{Call: chained, Wait: last}).Submit(w.plugin.Queue, new(work)); status.Of(err) != status.Cancelled {
		t.Errorf("the chain did not have to wait: %v", err)
	}
	w.start(t.Context(), nil, nil)
}

func TestStatefulWorkKeepsItsOrder(t *testing.T) {
	w := newWorld(t)
	lock := w.domain.NewStateLock(func(func(sched.Points)) {})
	for range 2 {
		call := w.begin(t.Context(), nil)
		w.check(call.Acquire(lock))
		w.check(call.End(sched.Step{Call: call, Signal: call.Done()}.Submit(w.plugin.Queue, new(work))))
		w.start(t.Context(), nil, nil)
	}
	jobs := w.plugin.Jobs()
	if jobs[2].Behind != jobs[0].ID || jobs[1].Behind != 0 || jobs[3].Behind != 0 {
		t.Errorf("they are behind %d, %d and %d", jobs[1].Behind, jobs[2].Behind, jobs[3].Behind)
	}
}

func TestWatchdogBlamesOnlyCancelledWorkThatCouldHaveEnded(t *testing.T) {
	w := newWorldWithWatchdog(t, time.Millisecond)
	slow := w.start(t.Context(), nil, nil)
	queued := w.start(t.Context(), slow.Done(), nil)
	stubborn := w.start(t.Context(), nil, nil)
	jobs := w.plugin.Jobs()
	w.plugin.Start(jobs[0])
	w.plugin.Start(jobs[2])

	queued.Abandon()
	w.check(w.plugin.Queue.AwaitCalm(t.Context()))
	select {
	case id := <-w.plugin.Killed:
		t.Fatalf("the plugin was killed for submission %d", id)
	case <-time.After(20 * time.Millisecond):
	}
	stubborn.Abandon()
	if id := <-w.plugin.Killed; id != jobs[2].ID {
		t.Errorf("submission %d was blamed, not %d", id, jobs[2].ID)
	}
}

func TestDevicesShareALockOnlyOnceTheyShareAFence(t *testing.T) {
	first := newWorld(t)
	second := &world{T: t, scheduler: first.scheduler, domain: first.scheduler.NewDomain()}
	second.plugin = schedtest.New(second.domain, window, time.Hour)
	produced := first.gate()
	first.start(t.Context(), first.gate(), produced)
	second.start(t.Context(), second.gate(), second.gate())
	if first.domain.SharesLockWith(second.domain) {
		t.Fatal("independent devices share a lock")
	}
	second.start(t.Context(), produced, nil)
	if !first.domain.SharesLockWith(second.domain) {
		t.Error("linked devices have two locks")
	}
}

func TestCloseReachesDomainsWithNoDevice(t *testing.T) {
	w := newWorld(t)
	w.domain = w.scheduler.NewDomain()
	call := w.begin(t.Context(), nil)
	w.check(call.End(sched.Step{Call: call, Wait: w.gate(), Signal: call.Done()}.Barrier()))
	ended := make(chan error)
	go func() { ended <- w.scheduler.Wait(t.Context(), call.Done()) }()
	w.awaitSleepers(1)
	w.scheduler.Close()
	if err := <-ended; status.Of(err) != status.Cancelled {
		t.Errorf("got %v", err)
	}
}

func TestCompactKeepsTheHighestPointOfEachTimeline(t *testing.T) {
	for _, count := range []int{2, 50} {
		var points, want sched.Points
		for _, gate := range newWorld(t).gates(count) {
			points = append(points, gate...)
			want = append(want, at(gate[0].Semaphore, 7)...)
		}
		if got := slices.Concat(points, want, points).Compact(); !slices.Equal(got, want) {
			t.Errorf("got %v", got)
		}
	}
}
