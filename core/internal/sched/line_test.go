package sched_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/sched/schedtest"
)

// workOn is work on one tensor.
type workOn struct {
	work
	tensor string
}

func (w *workOn) Shares(other sched.Work) bool { return w.tensor == other.(*workOn).tensor }

func (w *world) addProvider() *schedtest.Plugin {
	provider := schedtest.New(w.domain, window, time.Hour)
	provider.Queue.Join(w.plugin.Queue)
	return provider
}

// detach is a detached call with one submission. It returns the call's fence.
func (w *world) detach(ctx context.Context, plugin *schedtest.Plugin, tensor string, wait sched.Points) sched.Points {
	w.Helper()
	call := new(sched.Call)
	w.check(w.domain.Begin(call, sched.Request{Context: ctx, Name: "call", Fenced: true, Detached: true}))
	w.check(call.End(sched.Step{Call: call, Wait: wait, Signal: call.Done()}.Submit(plugin.Queue, &workOn{tensor: tensor})))
	return call.Done()
}

// wantJobs takes a letter for the tensor of each job.
func (w *world) wantJobs(plugin *schedtest.Plugin, want string) {
	w.Helper()
	got := ""
	for _, job := range plugin.Jobs() {
		got += job.Work.(*workOn).tensor
	}
	if got != want {
		w.Fatalf("the plugin has work on %q, want %q", got, want)
	}
}

func TestWorkFollowsDetachedWorkOfAnotherPluginHoweverThatEnds(t *testing.T) {
	w := newWorld(t)
	w.detach(t.Context(), w.plugin, "a", nil)
	provider := w.addProvider()
	w.detach(t.Context(), provider, "a", nil)
	w.detach(t.Context(), provider, "b", nil)
	w.detach(t.Context(), provider, "a", nil)
	w.detach(t.Context(), w.plugin, "a", nil)
	w.wantJobs(provider, "b")
	w.plugin.End(w.plugin.Jobs()[0], errBroken)
	w.wantJobs(provider, "baa")
	w.wantJobs(w.plugin, "")
	provider.Drain()
	w.wantJobs(w.plugin, "a")
}

func TestWorkThatWaitsForAnotherPluginKeepsItsPlace(t *testing.T) {
	w := newWorld(t)
	provider := w.addProvider()
	first := w.detach(t.Context(), w.plugin, "a", nil)
	w.detach(t.Context(), provider, "b", first)
	w.detach(t.Context(), w.plugin, "b", nil)
	w.wantJobs(w.plugin, "a")
	w.plugin.Drain()
	w.wantJobs(provider, "b")
	provider.Drain()
	w.wantJobs(w.plugin, "b")
}

func TestWorkThatWaitsForTheApplicationHoldsNothingUp(t *testing.T) {
	w := newWorld(t)
	provider := w.addProvider()
	w.detach(t.Context(), provider, "a", w.gate())
	w.detach(t.Context(), w.plugin, "a", nil)
	w.wantJobs(w.plugin, "a")
}

func TestHeldWorkCanBeCancelled(t *testing.T) {
	w := newWorld(t)
	provider := w.addProvider()
	w.detach(t.Context(), w.plugin, "a", nil)
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := w.detach(ctx, provider, "a", nil)
	w.detach(t.Context(), provider, "a", nil)
	cancel()
	if err := w.scheduler.Wait(t.Context(), cancelled); err == nil {
		t.Fatal("the cancelled call succeeded")
	}
	w.wantJobs(provider, "")
	w.plugin.Drain()
	w.wantJobs(provider, "a")
}

func TestAStatefulModulesWorkKeepsItsOrderAcrossPlugins(t *testing.T) {
	w := newWorld(t)
	provider := w.addProvider()
	lock := w.domain.NewStateLock(func(func(sched.Points)) {})
	for tensor, plugin := range []*schedtest.Plugin{w.plugin, provider} {
		call := w.begin(t.Context(), nil)
		w.check(call.Acquire(lock))
		w.check(call.End(sched.Step{Call: call, Signal: call.Done()}.Submit(plugin.Queue, &workOn{tensor: "ab"[tensor : tensor+1]})))
	}
	w.wantJobs(provider, "")
	w.plugin.Drain()
	w.wantJobs(provider, "b")
}

func TestHeldWorkCountsAsProgressAndNamesThePluginAheadOfIt(t *testing.T) {
	w := newWorld(t)
	provider := w.addProvider()
	first := w.detach(t.Context(), w.plugin, "a", nil)
	held := w.detach(t.Context(), provider, "a", nil)
	w.detach(t.Context(), provider, "b", held)

	shown := 0
	w.domain.VisitProgress(func(sched.Work, bool) bool {
		shown++
		return true
	})
	if shown != 3 {
		t.Errorf("%d of 3 submissions are shown", shown)
	}
	timedOut := func(fence sched.Points) string {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		return w.scheduler.Wait(ctx, fence).Error()
	}
	if got, want := timedOut(held), timedOut(first); got != want {
		t.Errorf("a wait for the held work ends with %q, want %q", got, want)
	}
}

func TestAChainThatChangesPluginDoesNotPileUp(t *testing.T) {
	for _, detached := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			provider := w.addProvider()
			fence := w.detach(t.Context(), w.plugin, "a", nil)
			call := new(sched.Call)
			w.check(w.domain.Begin(call, sched.Request{Context: t.Context(), Name: "loop", Detached: detached}))
			const steps = 10 * window
			var queued atomic.Int32
			go func() {
				for range steps {
					step := sched.Step{Call: call, Wait: fence, Signal: call.MakeFence(new(sched.Timeline), nil)}
					w.check(step.Submit(provider.Queue, &workOn{tensor: "b"}))
					fence = step.Signal
					queued.Add(1)
				}
			}()
			synctest.Wait()
			if got := queued.Load(); got > window || (got > 0) != detached {
				t.Errorf("with detached %v, %d steps are queued behind the first plugin", detached, got)
			}
			for queued.Load() < steps || len(provider.Jobs()) > 0 {
				w.plugin.Drain()
				provider.Drain()
				synctest.Wait()
			}
			w.check(call.End(nil))
		})
	}
}
