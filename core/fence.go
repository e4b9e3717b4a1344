package core

import (
	"context"
	"runtime"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/status"
)

// Semaphore is a timeline: a value that starts at 0 and only rises. A failure is permanent, and keeps its first cause;
// values reached before it stay reached. To go on after one, make a new semaphore.
//
// While a semaphore is open the application might still signal it, so a wait for a value that no call owes is
// allowed to block. After Close, such a wait fails with [ErrDeadlock].
type Semaphore struct {
	runtime   *Runtime
	semaphore *sched.Semaphore
}

// NewSemaphore returns a timeline at 0. Errors refer to it by name.
func (r *Runtime) NewSemaphore(name string) *Semaphore {
	if r.unset() {
		return nil
	}
	return r.adopt(r.set.Scheduler.NewSemaphore(name))
}

// adopt wraps a semaphore on which the application has just been given a hold.
func (r *Runtime) adopt(semaphore *sched.Semaphore) *Semaphore {
	s := &Semaphore{runtime: r, semaphore: semaphore}
	runtime.AddCleanup(s, (*sched.Semaphore).Abandon, semaphore)
	return s
}

// At returns a fence that is reached when the timeline is at value or later.
func (s *Semaphore) At(value uint64) *Fence {
	if s.unset() {
		return new(Fence) // It gives errors, where a nil fence would count as reached.
	}
	return &Fence{runtime: s.runtime, points: sched.Points{{Semaphore: s.semaphore, Value: value}}, holds: []*Semaphore{s}}
}

// Value returns the value reached so far, and the first cause if the timeline has failed.
func (s *Semaphore) Value() (uint64, error) {
	if s.unset() {
		return 0, errUnset("semaphore", "Runtime.NewSemaphore")
	}
	value, err := s.semaphore.Value()
	return value, public(err)
}

// Close promises that the application will signal s no more. Calls that owe a value still deliver it.
func (s *Semaphore) Close() {
	if !s.unset() {
		s.semaphore.Abandon()
	}
}

// Fence is a set of points on timelines. It is reached when all are, and failed when any is. A nil fence is reached.
type Fence struct {
	runtime *Runtime
	points  sched.Points
	holds   []*Semaphore // A semaphore that the collector takes counts as closed.
	mixed   bool         // It joins fences of several runtimes, and so cannot be used.
}

// Join returns a fence that is reached when all the given ones are. They must belong to one runtime.
func Join(fences ...*Fence) *Fence {
	var joined *Fence
	held := map[*Semaphore]bool{}
	for _, f := range fences {
		if f == nil {
			continue
		}
		if joined == nil {
			joined = &Fence{runtime: f.runtime}
		}
		joined.mixed = joined.mixed || f.mixed || f.runtime != joined.runtime
		joined.points = append(joined.points, f.points...)
		for _, s := range f.holds {
			if !held[s] {
				held[s] = true
				joined.holds = append(joined.holds, s)
			}
		}
	}
	if joined != nil {
		joined.points = joined.points.Compact()
	}
	return joined
}

// Wait blocks until the fence is reached, and returns the first cause if it fails.
// The end of the context ends only the wait: work is governed by the context that it was started with.
func (f *Fence) Wait(ctx context.Context) error {
	if err := checkContext(ctx); err != nil {
		return err
	}
	return f.use(func() error { return f.runtime.set.Scheduler.Wait(ctx, f.points) })
}

// Reached reports whether the fence is reached, without waiting. The error is the first cause if it has failed.
func (f *Fence) Reached() (bool, error) {
	reached := f == nil
	err := f.use(func() (err error) {
		reached, err = f.points.Query()
		return err
	})
	return reached, err
}

// Signal raises each timeline to the fence's value. It is an error if one has failed, or is there already.
func (f *Fence) Signal() error {
	return f.use(func() error { return f.points.Signal() })
}

// Fail fails the fence's timelines from its values on. Everything that depends on them reports cause.
func (f *Fence) Fail(cause error) error {
	if cause == nil {
		cause = status.Errorf(status.Aborted, "the application failed a fence and gave no cause")
	}
	return f.use(func() error {
		f.points.Fail(private(cause))
		return nil
	})
}

// failWith fails the signal fence of a call that cannot even begin, and returns cause.
func (f *Fence) failWith(cause error) error {
	_ = f.Fail(cause) // A fence that cannot be used has nobody waiting for it.
	return cause
}

// use runs action on a fence that is not nil, and keeps its semaphores from the collector meanwhile.
func (f *Fence) use(action func() error) error {
	if f == nil {
		return nil
	}
	defer runtime.KeepAlive(f)
	if err := f.runtime.checkFence(f); err != nil {
		return public(err)
	}
	return public(action())
}

func (f *Fence) pointsOrNil() sched.Points {
	if f == nil {
		return nil
	}
	return f.points
}

func (r *Runtime) checkFence(f *Fence) error {
	if f != nil && (r == nil || f.mixed || f.runtime != r) {
		return invalid("a fence does not belong to this runtime; make fences from its own semaphores")
	}
	return nil
}

// checkPair also fails signal if wait is foreign, as any other error of the call would.
func (r *Runtime) checkPair(wait, signal *Fence) error {
	if err := r.checkFence(signal); err != nil {
		return err
	}
	err := r.checkFence(wait)
	if err != nil {
		signal.pointsOrNil().Fail(err)
	}
	return err
}
