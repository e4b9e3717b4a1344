package sched_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/status"
)

// barrier is an operation as the reference sees it.
type barrier struct {
	work
	wait   sched.Points
	signal sched.Point
}

// reference decides from scratch, and slowly, which barriers can still end.
type reference struct {
	barriers  []*barrier
	abandoned map[*sched.Semaphore]bool
}

func (r *reference) anyStuck() bool {
	unfinished := slices.DeleteFunc(slices.Clone(r.barriers), func(b *barrier) bool { return b.released })
	live := map[*barrier]bool{}
	stuckPoint := func(p sched.Point) bool {
		value, failure := p.Semaphore.Value()
		owed := slices.ContainsFunc(unfinished, func(b *barrier) bool { return b.signal == p })
		if p.Value <= value || !owed && failure == nil && !r.abandoned[p.Semaphore] {
			return false
		}
		return !slices.ContainsFunc(unfinished, func(b *barrier) bool {
			_, err := sched.Points{b.signal}.Query()
			return live[b] && err == nil && b.signal.Semaphore == p.Semaphore && b.signal.Value >= p.Value
		})
	}
	for range unfinished {
		for _, b := range unfinished {
			live[b] = !slices.ContainsFunc(b.wait, stuckPoint)
		}
	}
	return slices.ContainsFunc(unfinished, func(b *barrier) bool { return !live[b] })
}

// TestDeadlocksAreThoseOfTheReference builds random graphs on a few timelines, with gaps, cycles and values that are owed
// twice. After every change nothing may be stuck, and a new deadlock may be reported only if something would have been.
func TestDeadlocksAreThoseOfTheReference(t *testing.T) {
	deadlocks := 0
	for seed := range uint64(1500) {
		w, random := newWorld(t), rand.New(rand.NewPCG(seed, 0))
		r := reference{abandoned: map[*sched.Semaphore]bool{}}
		timelines := w.gates(2 + random.IntN(4))
		point := func() sched.Points { return at(timelines[random.IntN(len(timelines))][0].Semaphore, 1+random.IntN(6)) }
		reported := map[*fault.Deadlock]bool{}
		noteFailure := func(err error) {
			if deadlock, ok := errors.AsType[*fault.Deadlock](err); ok {
				reported[deadlock] = true
			}
		}
		for step := range 24 {
			before := len(reported)
			mayDeadlock := true // The reference does not follow failures, which can strand other waits.
			switch random.IntN(12) {
			case 0:
				_ = point().Signal() // It may be reached already.
				mayDeadlock = false
			case 1:
				point().Fail(errBroken)
			case 2:
				s := point()[0].Semaphore
				r.abandoned[s] = true
				mayDeadlock = r.anyStuck()
				s.Abandon()
			default:
				b := &barrier{wait: point().Join(point()), signal: point()[0]}
				waitReached, waitFailure := b.wait.Query()
				signalReached, _ := sched.Points{b.signal}.Query()
				if waitReached || signalReached {
					continue
				}
				r.barriers = append(r.barriers, b)
				mayDeadlock = waitFailure != nil || r.anyStuck()
				call := w.begin(t.Context(), nil)
				call.OnFailure = noteFailure
				w.check(call.End(sched.Step{Call: call, Wait: b.wait, Signal: sched.Points{b.signal}}.BarrierWith(b)))
			}
			if r.anyStuck() {
				t.Fatalf("seed %d, step %d: a deadlock was missed", seed, step)
			}
			if len(reported) > before && !mayDeadlock {
				t.Fatalf("seed %d, step %d: a false deadlock was reported", seed, step)
			}
		}
		deadlocks += len(reported)
		w.scheduler.Close()
	}
	if deadlocks < 500 {
		t.Errorf("the graphs had only %d deadlocks", deadlocks)
	}
}

func TestCycleFailsOnlyOnceItsWayOutIsGone(t *testing.T) {
	w := newWorld(t)
	timeline, other := w.scheduler.NewSemaphore("timeline"), w.gate()
	rescuer := w.begin(t.Context(), at(timeline, 5))
	w.start(t.Context(), at(timeline, 1), other)
	w.start(t.Context(), other, at(timeline, 1))
	if _, err := other.Query(); err != nil {
		t.Fatalf("a running call could still raise the timeline, yet: %v", err)
	}
	if err := rescuer.Wait(other, sched.Forever, nil); status.Of(err) != status.Deadlock {
		t.Errorf("got %v", err)
	}
}

func TestWaitingForAStateLockCanCloseACycle(t *testing.T) {
	w := newWorld(t)
	lock, promised := w.domain.NewStateLock(func(func(sched.Points)) {}), w.gate()
	holder, second := w.begin(t.Context(), nil), w.begin(t.Context(), promised)
	w.check(holder.Acquire(lock))
	ended := make(chan error)
	go func() { ended <- holder.End(holder.Wait(promised, sched.Forever, nil)) }()
	w.awaitSleepers(1)
	w.check(second.Acquire(lock))
	if err := <-ended; status.Of(err) != status.Deadlock || !strings.Contains(err.Error(), "cannot begin until call ends") {
		t.Errorf("got %v", err)
	}
}

func TestLongDeadlockIsToldShortly(t *testing.T) {
	w := newWorld(t)
	fences := w.gates(100)
	for i := range fences {
		w.start(context.Background(), fences[i], fences[(i+1)%len(fences)])
	}
	_, err := fences[50].Query()
	deadlock, ok := errors.AsType[*fault.Deadlock](err)
	if !ok || len(deadlock.Chain) != 7 || deadlock.Chain[3] != "(194 more such waits)" {
		t.Errorf("got %v", err)
	}
}

// A kept context would otherwise seem to be inside whichever call reused the struct.
func TestCallThatGaveOutItsContextIsNotReused(t *testing.T) {
	w := newWorld(t)
	plain, entered := w.begin(t.Context(), nil), w.begin(t.Context(), nil)
	_, leave := entered.Enter()
	leave()
	w.check(plain.End(nil))
	w.check(entered.End(nil))
	if !plain.Idle() || entered.Idle() {
		t.Errorf("the plain call is idle: %v; the entered one: %v", plain.Idle(), entered.Idle())
	}
}
