// Package sched orders all work of a runtime by timeline semaphores, carries failures along them, and proves which
// waits can never end.
//
// One lock guards everything. An operation whose waits are all owed by work already on its own queue is sent at once;
// any other stays here until its waits are reached. Operations with no work, such as barriers, never leave the host.
package sched

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/internal/status"
)

// Scheduler is shared by all devices of a runtime.
type Scheduler struct {
	sync.Mutex
	closed atomic.Pointer[error]
	life   context.Context
	end    context.CancelFunc
	queues []*Queue

	first, last  *Op   // Every unfinished operation, oldest first.
	count        int   // How many those are.
	due          []*Op // Operations to look at again, kept in a list so that a long chain does not recurse.
	sleepers     int
	epoch        uint64
	ended, spare []*Op
}

// NewScheduler returns a scheduler with no queues.
func NewScheduler() *Scheduler {
	s := &Scheduler{}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Err returns why the scheduler is closed, or nil.
func (s *Scheduler) Err() error {
	if err := s.closed.Load(); err != nil {
		return *err
	}
	return nil
}

// Close fails everything that is unfinished, and all that comes later.
func (s *Scheduler) Close() {
	s.Lock()
	defer s.Unlock()
	err := status.Errorf(status.Cancelled, "the runtime is closed")
	if !s.closed.CompareAndSwap(nil, &err) {
		return
	}
	s.end()
	for op := s.first; op != nil; op = op.next {
		s.failOp(op, err)
	}
	s.propagate()
	for _, q := range s.queues {
		q.announce()
	}
}

// NewSemaphore returns a timeline that the application holds.
func (s *Scheduler) NewSemaphore(name string) *Semaphore {
	semaphore := &Semaphore{name: name, held: true}
	semaphore.init()
	return semaphore
}

// Hold notes that the application has been given a fence, and so might signal it.
// It reports whether the hold is new, and so is the caller's to Abandon.
func (s *Scheduler) Hold(semaphore *Semaphore) bool {
	s.Lock()
	defer s.Unlock()
	fresh := !semaphore.held
	semaphore.held = true
	return fresh
}

// Abandon notes that the application will signal a timeline no more.
func (s *Scheduler) Abandon(semaphore *Semaphore) {
	s.Lock()
	defer s.Unlock()
	if semaphore.held = false; len(semaphore.waiters) > 0 {
		s.breakDeadlocks()
	}
}

// Value returns how far a timeline has come, and its first failure.
func (s *Scheduler) Value(semaphore *Semaphore) (uint64, error) {
	s.Lock()
	defer s.Unlock()
	s.poll()
	if len(semaphore.failures) > 0 {
		return semaphore.value, semaphore.failures[0].cause
	}
	return semaphore.value, nil
}

// Query reports whether a fence is reached, or the cause of its failure.
func (s *Scheduler) Query(points Points) (bool, error) {
	s.Lock()
	defer s.Unlock()
	s.poll()
	return points.state()
}

// Signal reaches a fence from the host. Nothing changes if any of its points is reached already or has failed.
func (s *Scheduler) Signal(points Points) error {
	s.Lock()
	defer s.Unlock()
	return s.signalChecked(points)
}

// Fail fails a fence from the host.
func (s *Scheduler) Fail(points Points, cause error) {
	s.Lock()
	defer s.Unlock()
	for _, p := range points {
		// A timeline stays good up to its value, so a point that is behind fails it from the next one.
		s.fail(Point{p.Semaphore, max(p.Value, p.Semaphore.value+1)}, cause)
	}
	s.propagate()
}

func (s *Scheduler) signalChecked(points Points) error {
	if err := points.checkUnreached(); err != nil {
		return err
	}
	if _, err := points.state(); err != nil {
		return err
	}
	s.settle(points, nil)
	s.propagate()
	return nil
}

func (p Points) checkUnreached() error {
	for _, point := range p {
		if point.Value <= point.Semaphore.value {
			return status.Errorf(status.FailedPrecondition, "%v is to be signalled, but the timeline is at %d already; values must rise",
				point, point.Semaphore.value)
		}
	}
	return nil
}

// settle signals points, or fails them if there is a cause.
func (s *Scheduler) settle(points Points, cause error) {
	for _, p := range points {
		if cause != nil {
			s.fail(p, cause)
		} else {
			s.signal(p)
		}
	}
}

func (s *Scheduler) signal(p Point) {
	semaphore := p.Semaphore
	if n := len(semaphore.failures); p.Value <= semaphore.value || n > 0 && p.Value >= semaphore.failures[n-1].from {
		return
	}
	semaphore.value = p.Value
	n := 0
	for ; n < len(semaphore.waiters) && semaphore.waiters[n].value <= p.Value; n++ {
		op := semaphore.waiters[n].op
		if op.pending--; op.pending == 0 {
			s.due = append(s.due, op)
		}
	}
	semaphore.waiters = dropClaims(semaphore.waiters, n)
}

func (s *Scheduler) fail(p Point, cause error) {
	semaphore := p.Semaphore
	if n := len(semaphore.failures); p.Value <= semaphore.value || n > 0 && p.Value >= semaphore.failures[n-1].from {
		return
	}
	semaphore.failures = append(semaphore.failures, failure{p.Value, cause})
	semaphore.waiters = slices.DeleteFunc(semaphore.waiters, func(waiter claim) bool {
		_, err := Point{semaphore, waiter.value}.state()
		if err != nil {
			s.failOp(waiter.op, err)
		}
		return err != nil
	})
}

// poll takes in whatever the devices have finished.
func (s *Scheduler) poll() {
	for _, q := range s.queues {
		if len(q.sent) > 0 {
			q.transport.Poll()
		}
	}
}

// watch makes sure that completions are taken in although no caller is polling.
func (s *Scheduler) watch() {
	for _, q := range s.queues {
		if len(q.sent) > 0 {
			q.transport.Watch()
		}
	}
}
