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

// directSleep is how long a lone caller sleeps on the plugin's bell itself, where its context cannot reach it.
// That spares a short call the two thread wake-ups of being told through a channel.
const directSleep = 2 * time.Millisecond

// ErrTimedOut is the end of a wait's own timeout, as opposed to its context.
var ErrTimedOut = errors.New("the wait timed out")

// waiter is the arguments of one wait.
type waiter struct {
	domain  *Domain
	ctx     context.Context
	call    *Call // Nil for the application.
	timeout time.Duration
	origin  Origin
}

// Wait blocks the application until a fence is reached, and returns the first cause if it fails.
func (s *Scheduler) Wait(ctx context.Context, points Points) error {
	if err := s.Err(); err != nil || len(points) == 0 {
		return err
	}
	w := waiter{domain: points[0].Semaphore.domain, ctx: ctx, timeout: Forever}
	return w.wait(points)
}

// Wait blocks the call until a fence is reached, and returns the first cause if it fails.
func (c *Call) Wait(points Points, timeout time.Duration, origin Origin) error {
	if err := c.domain.scheduler.Err(); err != nil || len(points) == 0 {
		return err
	}
	held := c.holds // Only this goroutine changes it while the call is not waiting for a state lock.
	w := waiter{domain: c.domain, ctx: c.Context, call: c, timeout: timeout, origin: origin}
	err := w.wait(points)
	if c.holds != held && (err == nil || errors.Is(err, ErrTimedOut)) {
		if err := c.Acquire(held); err != nil {
			return err
		}
	}
	return err
}

// Drain waits for the work that only the module's globals wait for. The call must hold their state lock.
func (c *Call) Drain() error {
	g := c.domain.lock()
	trailing := g.trailingWork(c)
	g.unlock()
	return c.Wait(trailing, Forever, nil)
}

// CatchUp waits for a fence only if it depends on nothing but work that one plugin holds.
func (c *Call) CatchUp(points Points, origin Origin) error {
	g := c.lock(points, nil)
	var probe op
	covered := true
	for _, p := range points {
		covered = covered && (p.reached() || probe.cover(p))
	}
	g.unlock()
	if !covered {
		return nil
	}
	return c.Wait(points, Forever, origin)
}

func (w *waiter) wait(points Points) error {
	w.domain.include(points)
	g := w.domain.lock()
	if reached, err := points.state(); reached || err != nil {
		g.unlock()
		return err
	}
	o := g.newOp(w.call, w.origin)
	o.blocking = true
	o.timed = w.timeout >= 0
	g.admit(o, points)
	if q := o.coveredBy; q != nil && w.timeout != 0 {
		alone := g.sleepers == 0
		g.unlock()
		q.pollFor(o, alone)
		g = w.domain.lock()
	}
	if o.state != finished {
		g.poll()
	}
	if o.state != finished {
		g = w.sleep(g, o)
	}
	err := o.err
	g.settle()
	g.recycle(o)
	g.unlock()
	return err
}

// pollFor polls the queue on behalf of everyone, for a moment or until o has finished. One goroutine does at a time.
func (q *Queue) pollFor(o *op, alone bool) {
	if !alone {
		runtime.Gosched() // A caller that never blocks would keep those that it has woken from running.
	}
	if !q.polling.CompareAndSwap(false, true) {
		return
	}
	defer q.polling.Store(false)
	q.polledFor = o
	if !q.transport.Spin(q.pollOnce) && alone && !o.timed {
		q.transport.Sleep(directSleep)
	}
	q.polledFor = nil
}

// pollOnceForWaiter reports whether the operation that is being polled for has finished.
func (q *Queue) pollOnceForWaiter() bool {
	if q.transport.HasNews() {
		q.Poll()
	}
	return q.polledFor.done.Load()
}

// sleep unlocks the domain until o has finished, and returns the graph, locked again.
func (w *waiter) sleep(g *graph, o *op) *graph {
	scheduler := w.domain.scheduler
	if err := scheduler.Err(); err != nil {
		g.failOp(o, err)
	}
	if w.call != nil {
		g.block(w.call, o)
	}
	g.suspect(o)
	g.settle()
	if o.state == finished {
		return g
	}

	var expired <-chan time.Time
	if o.timed {
		timer := time.NewTimer(w.timeout)
		defer timer.Stop()
		expired = timer.C
	}
	var closed <-chan struct{}
	if len(g.queues) == 0 {
		closed = scheduler.life.Done() // Close visits only the domains of devices.
	}
	if o.wake == nil {
		o.wake = make(chan struct{}, 1)
	}
	o.sleeping = true
	g.sleepers++
	g.watch()
	g.unlock()
	select {
	case <-o.wake:
	case <-expired:
	case <-closed:
	case <-w.ctx.Done():
	}
	g = w.domain.lock()
	g.sleepers--
	o.sleeping = false
	if len(o.wake) > 0 {
		<-o.wake
	}

	if o.state != finished {
		cause := ErrTimedOut
		if err := status.FromContext(w.ctx); err != nil {
			cause = fmt.Errorf("%w while waiting for %s", err, g.describeBlocker(o))
		}
		g.failOp(o, cause)
		g.propagate()
	}
	return g
}

// block notes that a call is about to sleep, and lets go of what others may need in order to wake it.
func (g *graph) block(c *Call, o *op) {
	c.blocked = o
	if o.coveredBy != nil {
		return
	}
	// A function that has signalled may now be waiting for the application to act on that.
	if signalled, _ := c.done.state(); signalled && len(c.done) > 0 {
		_ = g.keepPromise(c, nil) // End tries again, and reports it.
	}
	g.findStoredFences(c.holds)
	if c.holds != nil && len(c.holds.stored) > 0 {
		c.holds.passLocked() // The fence may be one that only another call of this module can signal.
	}
}

func (o *op) wakeCaller() {
	if o.call != nil {
		o.call.blocked = nil
	}
	o.done.Store(true)
	if o.sleeping {
		o.wake <- struct{}{}
	}
}
