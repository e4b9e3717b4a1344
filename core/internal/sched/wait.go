package sched

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/ireerun/ireerun/internal/status"
)

// Forever is the timeout of a wait that has none.
const Forever time.Duration = -1

// napTime is how long a caller sleeps on the plugin's bell itself, where its context cannot reach it. That spares a short
// call the two thread wake-ups of being told through a channel.
const napTime = 2 * time.Millisecond

// ErrTimedOut is the end of a wait's own timeout, as opposed to its context.
var ErrTimedOut = errors.New("the wait timed out")

// Wait blocks the application until a fence is reached, and returns the first cause if it fails.
func (s *Scheduler) Wait(ctx context.Context, points Points) error {
	return s.wait(ctx, nil, points, Forever, Origin{})
}

// Wait blocks the call until a fence is reached, and returns the first cause if it fails.
func (c *Call) Wait(points Points, timeout time.Duration, origin Origin) error {
	return c.scheduler.wait(c.Context, c, points, timeout, origin)
}

// Drain waits for the work that only the module's globals wait for. The call must hold their turn.
func (c *Call) Drain() error {
	c.scheduler.Lock()
	all := c.trailing()
	c.scheduler.Unlock()
	return c.Wait(all, Forever, Origin{})
}

func (s *Scheduler) wait(ctx context.Context, c *Call, points Points, timeout time.Duration, origin Origin) error {
	if err := s.Err(); err != nil || len(points) == 0 {
		return err
	}
	s.Lock()
	if reached, err := points.state(); reached || err != nil {
		s.Unlock()
		return err
	}
	op := s.newOp(c, points, nil, origin)
	op.blocking, op.timed = true, timeout >= 0
	s.admit(op)
	if q := op.on; op.covered && timeout != 0 {
		crowded := s.sleepers > 0
		s.Unlock()
		if crowded {
			runtime.Gosched() // A caller that never blocks would keep those that it has woken from running.
		}
		q.attend(op, !crowded && !op.timed)
		s.Lock()
	}
	defer s.Unlock()
	defer s.recycle(op)
	if op.state != finished {
		s.poll()
	}
	switch {
	case op.state == finished:
		return op.err
	case c == nil:
		return s.sleep(ctx, op, timeout)
	}
	return c.block(op, timeout)
}

// block is sleep for a call, which may hold a turn.
func (c *Call) block(op *Op, timeout time.Duration) error {
	turn := c.turn
	if !op.covered {
		// A function that has signalled may now be waiting for the application to act on that.
		if signalled, _ := c.owes.state(); signalled && len(c.owes) > 0 {
			_ = c.keepPromise(nil) // End tries again, and reports it.
		}
		if turn.findKept(); turn != nil && len(turn.kept) > 0 {
			turn.pass() // The fence may be one that only another call of this module can signal.
		}
	}
	c.blocked = op
	err := c.scheduler.sleep(c.Context, op, timeout)
	c.blocked = nil
	if c.turn != turn && (err == nil || errors.Is(err, ErrTimedOut)) {
		if err := c.take(turn); err != nil {
			return err
		}
	}
	return err
}

// attend polls the queue on behalf of everyone, for a moment or until op has finished. One goroutine does at a time.
func (q *Queue) attend(op *Op, alone bool) {
	if !q.attended.CompareAndSwap(false, true) {
		return
	}
	defer q.attended.Store(false)
	finished := func() bool {
		if q.transport.HasNews() {
			q.scheduler.Lock()
			q.transport.Poll()
			q.scheduler.Unlock()
		}
		return op.done.Load()
	}
	if !q.spinner.Spin(finished) && alone {
		q.transport.Nap(napTime)
	}
}

// sleep drops the lock until op has finished.
func (s *Scheduler) sleep(ctx context.Context, op *Op, timeout time.Duration) error {
	if err := s.Err(); err != nil {
		s.failOp(op, err)
		s.propagate()
	}
	if !op.covered && !op.timed {
		s.breakDeadlocks()
	}
	if op.state == finished {
		return op.err
	}
	var expired <-chan time.Time
	if op.timed {
		timer := time.NewTimer(timeout)
		defer timer.Stop()
		expired = timer.C
	}
	op.wake = make(chan struct{})
	s.sleepers++
	s.watch()
	s.Unlock()
	select {
	case <-op.wake:
	case <-expired:
	case <-ctx.Done():
	}
	s.Lock()
	s.sleepers--
	if op.state != finished {
		cause := ErrTimedOut
		if err := status.FromContext(ctx); err != nil {
			cause = fmt.Errorf("%w while waiting for %s", err, s.describeBlocker(op))
		}
		s.failOp(op, cause)
		s.propagate()
	}
	return op.err
}
