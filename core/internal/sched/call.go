package sched

import (
	"context"
	"fmt"

	"github.com/ireerun/ireerun/core/internal/container"
	"github.com/ireerun/ireerun/core/internal/quota"
	"github.com/ireerun/ireerun/internal/status"
)

// Call is one goroutine's run of a function, together with the work that it queues.
// Only that goroutine calls its methods: [Domain.Begin], any others, and always End.
type Call struct {
	// Context governs the call and, after End, its unfinished work. Nothing may keep it once the call is Idle.
	Context context.Context
	// OnFailure, if set, hears of each operation of the call that fails. It runs with the domain locked.
	OnFailure func(error)
	// OpenEnded is set if the function was passed fences as plain arguments, so that its work may rightly outlast it.
	OpenEnded bool
	// Quota, if set, is charged for the call's work and fences. Set it before the call makes any.
	Quota *quota.Quota

	parent   context.Context
	name     string
	domain   *Domain
	detached bool
	worked   bool
	lent     bool
	idle     bool
	// entered means that the application may have kept a context that names the call, which so cannot be reused.
	entered bool

	// done is the call's own fence, and doneDebt its debt for that until work takes it over.
	done     Points
	doneDebt claim
	timeline Timeline
	// promised is the application's fence, until it has been tied to the work.
	promised     Points
	promiseDebts []claim
	// loose has the fences that the call has made, and has neither signalled nor given to work to signal.
	// Other goroutines read it only while the call is blocked.
	loose container.List[*Semaphore]

	// The domain's lock guards the rest.
	ops     container.List[*op] // Its unfinished work and barriers.
	blocked *op
	// A call has or wants at most one state lock.
	hasLock, wantsLock *StateLock
	ended, failed      bool
	stopWatching       func() bool
	// lastCause is the latest failure of its fences that the quota was charged for.
	lastCause error
}

// Timeline is a semaphore with the one point that a module's fence has. Embedding it saves allocations.
type Timeline struct {
	semaphore Semaphore
	point     [1]Point
}

// Request describes a call to [Domain.Begin].
type Request struct {
	Context context.Context
	Name    string
	// Signal is a fence that the call promises to signal once it has ended and its work is done.
	Signal Points
	// Fenced gives the call a fence of its own for its work to signal: see [Call.Done].
	Fenced bool
	// Detached means that the caller will not wait for the work before it goes on.
	Detached bool
}

// Begin starts a call, new or Idle. If it fails, so does the part of the request's Signal that nobody else owes,
// and there is nothing to End.
func (d *Domain) Begin(c *Call, request Request) error {
	*c = Call{Context: (*callContext)(c), parent: request.Context, name: request.Name, domain: d.root(), detached: request.Detached}
	if err := d.scheduler.Err(); err != nil {
		return err
	}
	if len(request.Signal) > 0 {
		if err := c.promise(request.Signal); err != nil {
			return err
		}
	}
	c.addRunning(1)
	if request.Fenced {
		c.done = c.MakeFence(&c.timeline, nil)
		c.owe(&c.doneDebt, c.done[0]) // Nobody else can see this fence yet, so that needs no lock.
	}
	return nil
}

// Name returns the name that errors use for the call.
func (c *Call) Name() string { return c.name }

// Done returns the call's own fence, if it is fenced. That says whether this very work is done, where the timeline of
// the promised fence could be raised past it by another call.
func (c *Call) Done() Points { return c.done }

// Detached returns that field of the request.
func (c *Call) Detached() bool { return c.detached }

// Worked reports whether the call has queued work for a device.
func (c *Call) Worked() bool { return c.worked }

// LentState reports whether other calls may have had the module's globals while this one waited.
func (c *Call) LentState() bool { return c.lent }

// Idle reports whether the scheduler keeps nothing of a call that has ended, so that it and its timelines may be reused.
func (c *Call) Idle() bool { return c.idle }

// addRunning changes the count of running calls. It does nothing for a nil call, which stands for the application.
func (c *Call) addRunning(change int32) {
	if c != nil {
		c.domain.running.Add(change)
	}
}

// lock merges the domains of two fences into the call's, and locks that.
func (c *Call) lock(wait, signal Points) *graph {
	c.domain.include(wait)
	c.domain.include(signal)
	return c.domain.lock()
}

// Import must be called for each fence that a module is given from outside, since the module may store it.
func (c *Call) Import(points Points) { c.domain.include(points) }

// MakeFence sets up t as a fence that only this call can signal, until it hands it to work or to a global.
// The site, which may be nil, says where it was made.
func (c *Call) MakeFence(t *Timeline, site fmt.Stringer) Points {
	t.semaphore = Semaphore{domain: c.domain, maker: c, site: site}
	t.point[0] = Point{&t.semaphore, 1}
	c.loose.PushBack(&t.semaphore.loose, &t.semaphore)
	return t.point[:]
}

// Made reports whether the call has made every timeline of a fence.
func (c *Call) Made(points Points) bool {
	for _, p := range points {
		if p.Semaphore.maker != c {
			return false
		}
	}
	return true
}

// HoldsState reports whether the call holds a state lock.
func (c *Call) HoldsState() bool { return c.hasLock != nil }

// Signal reaches a fence now.
func (c *Call) Signal(points Points) error {
	g := c.lock(nil, points)
	defer g.unlock()
	if err := points.checkSignal(); err != nil {
		return err
	}
	c.handOver(points)
	g.resolve(points, nil)
	return nil
}

// End closes the call. It returns err, or else why the call's promise cannot be kept. With either, the call's work is
// abandoned and its signal fence fails.
func (c *Call) End(err error) error {
	c.addRunning(-1)
	g := c.domain.lock()
	defer g.unlock()
	if err == nil && len(c.promised) > 0 {
		err = g.keepPromise(c, c.done.Join(g.trailingWork(c)))
	}
	c.ended = true
	if err != nil {
		unpaid := c.done.Join(c.promised)
		c.handOver(unpaid)
		g.resolve(unpaid, err)
		g.abort(c, err)
	}
	if lock := c.hasLock; lock != nil {
		if c.loose.Len() > 0 || len(lock.stored) > 0 {
			g.findStoredFences(lock)
		}
		lock.passLocked()
	}
	for s := range c.loose.All {
		g.suspectUnowedWaits(s)
	}
	g.settle()
	c.idle = c.ops.Len() == 0 && err == nil && !c.failed && !c.entered
	if c.ops.Len() > 0 {
		g.watch()
		if err == nil && c.parent.Done() != nil {
			c.stopWatching = context.AfterFunc(c.parent, c.abandon)
		}
	}
	return err
}

// abandon ends the work of a call whose context has ended after it returned.
func (c *Call) abandon() {
	g := c.domain.lock()
	defer g.unlock()
	g.poll()
	for o := range c.ops.All {
		if o.err == nil {
			g.abort(c, fmt.Errorf("%w while %s was waiting for %s", status.FromContext(c.Context), c.name, g.describeBlocker(o)))
			return
		}
	}
}

func (g *graph) abort(c *Call, cause error) {
	for o := range c.ops.All {
		g.failOp(o, cause)
	}
}

func (c *Call) noteFailure(cause error) {
	c.failed = true
	if c.OnFailure != nil {
		c.OnFailure(cause)
	}
}

func (c *Call) noteFinished(o *op) {
	c.ops.Remove(&o.inCall)
	if c.ops.Len() == 0 && c.stopWatching != nil {
		c.stopWatching()
	}
}
