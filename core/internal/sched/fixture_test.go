package sched_test

import (
	"context"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/internal/sched/schedtest"
)

const window = 16

// world is a scheduler with one device.
type world struct {
	*testing.T
	scheduler *sched.Scheduler
	domain    *sched.Domain
	plugin    *schedtest.Plugin
}

func newWorld(t *testing.T) *world { return newWorldWithWatchdog(t, time.Hour) }

func newWorldWithWatchdog(t *testing.T, killTimeout time.Duration) *world {
	w := &world{T: t, scheduler: sched.New()}
	w.domain = w.scheduler.NewDomain()
	w.plugin = schedtest.New(w.domain, window, killTimeout)
	return w
}

type work struct{ released bool }

func (*work) Acquire(sched.Position) {}
func (w *work) Release()             { w.released = true }

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func at(s *sched.Semaphore, value int) sched.Points {
	return sched.Points{{Semaphore: s, Value: uint64(value)}}
}

// gate returns a fence on a new timeline of the application's.
func (w *world) gate() sched.Points { return at(w.scheduler.NewSemaphore("gate"), 1) }

func (w *world) gates(count int) []sched.Points {
	all := make([]sched.Points, count)
	for i := range all {
		all[i] = w.gate()
	}
	return all
}

func (w *world) begin(ctx context.Context, signal sched.Points) *sched.Call {
	w.Helper()
	call := new(sched.Call)
	w.check(w.domain.Begin(call, sched.Request{Context: ctx, Name: "call", Signal: signal, Fenced: true}))
	return call
}

// start is an asynchronous call with one submission.
func (w *world) start(ctx context.Context, wait, signal sched.Points) *sched.Call {
	w.Helper()
	call := w.begin(ctx, signal)
	w.check(call.End(sched.Step{Call: call, Wait: wait, Signal: call.Done()}.Submit(w.plugin.Queue, new(work))))
	return call
}

// await is for what happens on other goroutines. Its limit only keeps a failure from hanging.
func (w *world) await(what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			w.Fatal("never happened: " + what)
		}
	}
}

func (w *world) awaitSleepers(count int) {
	w.Helper()
	w.await("the callers sleep", func() bool { return w.domain.Counts().Sleepers == count })
}
