package sched

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ireerun/ireerun/internal/status"
)

// Forever is the timeout of a wait that has none.
const Forever time.Duration = -1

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
	lock := c.hasLock // Only this goroutine changes it while the call is not waiting for a state lock.
	w := waiter{domain: c.domain, ctx: c.Context, call: c, timeout: timeout, origin: origin}
	err := w.wait(points)
	if c.hasLock != lock && (err == nil || errors.Is(err, ErrTimedOut)) {
		c.lent = true
		if err := c.Acquire(lock); err != nil {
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
	q := points.awaitedQueue()
	g.unlock()
	if q == nil {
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
	if q := points.awaitedQueue(); q != nil && w.timeout != 0 {
		p := poller{queue: q, points: points, seen: q.completed.Load()}
		alone := g.sleepers == 0
		g.unlock()
		if w.call != nil && w.domain.running.Load() >= crowd {
			alone = false
			p.takeTurns(w.ctx)
		}
		if !p.settled {
			p.spin(alone && w.timeout == Forever)
		}
		if p.settled {
			return p.err
		}
		g = w.domain.lock()
	}
	g.poll()
	if reached, err := points.state(); reached || err != nil {
		g.unlock()
		return err
	}
	o := g.newOp(w.call, w.origin)
	o.blocking = true
	o.timed = w.timeout >= 0
	g.admit(o, points)
	g = w.sleep(g, o)
	err := o.err
	g.settle()
	g.recycle(o)
	g.unlock()
	return err
}

// awaitedQueue returns the queue whose submissions will reach the fence, or nil if there is no one such queue.
func (p Points) awaitedQueue() (awaited *Queue) {
	for _, point := range p {
		if point.reached() {
			continue
		}
		q, _ := point.coveringQueue()
		if q == nil || awaited != nil && awaited != q {
			return nil
		}
		awaited = q
	}
	return awaited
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
	w.call.addRunning(-1)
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
		w.call.addRunning(1)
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
	g.findStoredFences(c.hasLock)
	if c.hasLock != nil && len(c.hasLock.stored) > 0 {
		c.hasLock.passLocked() // The fence may be one that only another call of this module can signal.
	}
}

func (o *op) wakeCaller() {
	if o.call != nil {
		o.call.blocked = nil
	}
	if o.sleeping {
		o.call.addRunning(1) // From now, so that a caller who never blocks lets it run.
		o.wake <- struct{}{}
	}
}
