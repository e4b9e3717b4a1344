package sched_test

import (
	"context"
	"testing"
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
