package sched

import (
	"context"
	"fmt"

	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// Call is one goroutine's run of a function, together with the work that it queues. Only that goroutine uses it.
type Call struct {
	Name string
	// Context governs the call and, after End, its unfinished work.
	Context context.Context
	// OnFailure, if set, hears of each operation of the call that fails. It runs under the scheduler's lock.
	OnFailure func(error)
	// Worked is set once the call has queued work for a device.
	Worked bool
	// OpenEnded is set if the function was passed fences as plain arguments, so that its work may rightly outlast it.
	OpenEnded bool

	scheduler    *Scheduler
	promised     Points // The application's fence, until it has been tied to the work.
	owes         Points
	unclaimed    int // Fences that it made and has not yet seen to.
	outstanding  int
	ended        bool
	blocked      *Op
	turn, wants  *Turn // The turn that it holds, and the one that it waits for.
	stopWatch    func() bool
	failed, idle bool
	own          Timeline
}

// Idle reports whether the scheduler keeps nothing of a call that has ended, so that it and its timelines may be reused.
func (c *Call) Idle() bool { return c.idle }

// Timeline is a semaphore with the one point that a module's fence has. Embedding it saves allocations.
type Timeline struct {
	semaphore Semaphore
	point     [1]Point
}

// Begin starts a call, new or Idle, that promises to signal signal once it has ended and its work is done.
// If it fails, so does the part of signal that nobody else owes, and there is nothing to End.
//
// With fenced, it returns a fence of the call's own for its work to signal. That one says whether this very work is
// done, where a timeline could be raised past it by another call.
func (s *Scheduler) Begin(c *Call, signal Points, fenced bool) (Points, error) {
	c.scheduler, c.Worked, c.OpenEnded, c.OnFailure = s, false, false, nil
	c.owes, c.promised, c.unclaimed, c.ended, c.idle = nil, nil, 0, false, false
	if err := s.Err(); err != nil {
		return nil, err
	}
	if len(signal) > 0 {
		if err := s.promise(c, signal); err != nil {
			return nil, err
		}
	}
	if fenced {
		c.owes = c.MakeFence(&c.own, vm.Site{}) // Nobody else can see it yet.
		c.own.semaphore.debts = append(c.own.semaphore.debts, claim{value: 1, call: c})
	}
	return c.owes, nil
}

// unfinished yields the call's operations, newest first.
func (c *Call) unfinished(yield func(*Op) bool) {
	for op, left := c.scheduler.last, c.outstanding; left > 0; op = op.previous {
		if op.Call == c && !op.blocking {
			if left--; !yield(op) {
				return
			}
		}
	}
}

// MakeFence sets up t as a fence that only this call can signal, until it hands it to work or to a global.
func (c *Call) MakeFence(t *Timeline, site vm.Site) Points {
	t.semaphore = Semaphore{maker: c, site: site}
	t.semaphore.init()
	t.point[0] = Point{&t.semaphore, 1}
	c.unclaimed++
	return t.point[:]
}

// Submit queues work, which it takes over whatever it returns. It blocks while the queue is full.
func (c *Call) Submit(q *Queue, wait, signal Points, work Work, origin Origin) error {
	s := c.scheduler
	s.Lock()
	defer s.Unlock()
	if !q.hasRoom() {
		if err := q.await(c.Context, q.hasRoom); err != nil {
			work.Release()
			return err
		}
	}
	c.Worked = true
	op := s.newOp(c, wait, signal, origin)
	op.Work, op.queue = work, q
	return s.enqueue(op)
}

// Barrier signals signal once wait is reached.
func (c *Call) Barrier(wait, signal Points, origin Origin) error {
	return c.Hold(wait, signal, nil, origin)
}

// Hold is a Barrier that releases work, which may be nil, when it ends.
func (c *Call) Hold(wait, signal Points, work Work, origin Origin) error {
	c.scheduler.Lock()
	defer c.scheduler.Unlock()
	return c.hold(wait, signal, work, origin)
}

func (c *Call) hold(wait, signal Points, work Work, origin Origin) error {
	s := c.scheduler
	if reached, _ := wait.state(); !reached || work != nil {
		op := s.newOp(c, wait, signal, origin)
		op.Work = work
		return s.enqueue(op)
	}
	if err := signal.checkUnreached(); err != nil {
		return err
	}
	c.handOver(signal)
	s.settle(signal, nil)
	s.propagate()
	return nil
}

// Signal reaches a fence now.
func (c *Call) Signal(points Points) error {
	s := c.scheduler
	s.Lock()
	defer s.Unlock()
	err := s.signalChecked(points)
	if err == nil {
		c.handOver(points)
	}
	return err
}

// End closes the call, and returns err, or why its promise cannot be kept. With either, its work is abandoned and its signal fence fails with it.
func (c *Call) End(err error) error {
	s := c.scheduler
	s.Lock()
	defer s.Unlock()
	if err == nil && len(c.promised) > 0 {
		err = c.keepPromise(c.owes.Join(c.trailing()))
	}
	c.ended = true
	if err != nil {
		unpaid := c.owes.Join(c.promised)
		c.handOver(unpaid)
		s.settle(unpaid, err)
		c.abort(err)
	}
	suspect := c.unclaimed > 0
	if turn := c.turn; turn != nil {
		if suspect = suspect || len(turn.kept) > 0; suspect {
			turn.findKept()
		}
		turn.pass()
	}
	if suspect {
		s.breakDeadlocks()
	}
	if c.idle = c.outstanding == 0 && err == nil && !c.failed; c.outstanding > 0 {
		s.watch()
		if err == nil && c.Context.Done() != nil {
			c.stopWatch = context.AfterFunc(c.Context, c.abandon)
		}
	}
	return err
}

// abandon ends the work of a call whose context has ended after it returned.
func (c *Call) abandon() {
	s := c.scheduler
	s.Lock()
	defer s.Unlock()
	s.poll()
	for op := range c.unfinished {
		if op.err == nil {
			c.abort(fmt.Errorf("%w while %s was waiting for %s", status.FromContext(c.Context), c.Name, s.describeBlocker(op)))
			return
		}
	}
}

func (c *Call) abort(cause error) {
	s := c.scheduler
	for op := range c.unfinished {
		s.failOp(op, cause)
	}
	s.propagate()
}

func (c *Call) noteFailure(cause error) {
	if c.failed = true; c.OnFailure != nil {
		c.OnFailure(cause)
	}
}

func (c *Call) noteFinished() {
	if c.outstanding--; c.outstanding == 0 && c.stopWatch != nil {
		c.stopWatch()
	}
}
