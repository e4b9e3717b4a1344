package sched

import (
	"fmt"
	"slices"
	"time"

	"github.com/ireerun/ireerun/core/internal/container"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// maxUnfinished bounds the operations that wait on the host, which back-pressure cannot.
	maxUnfinished = 1 << 20
	// maxPredecessors bounds the submissions that one is sent after. Work with more waits on the host.
	maxPredecessors = 32
	maxSpare        = 256
)

// Work is what an operation holds until it has ended and no device can touch it. Both methods are called with the
// domain locked, and not at all if the operation is refused.
type Work interface {
	// Acquire is given the work's position. A barrier's work has none.
	Acquire(at Position)
	Release()
}

// Origin names the step of a module that made an operation. It is nil for a step of the runtime's own.
type Origin = fmt.Stringer

// op is an operation: work for a queue, a barrier, or a blocked caller.
type op struct {
	call   *Call // Nil for a wait of the application's.
	origin Origin
	state  opState
	err    error
	size   int64 // What its call's quota was charged.

	// A claim leaves its semaphore when the point is reached or signalled. pending counts the waits that are left.
	waits, debts []claim
	pending      int
	signalled    bool

	inGraph, inCall, inQueue container.Element[*op]

	// coveredBy is set if every pending wait is owed by submissions of that one queue. after has their ids.
	coveredBy *Queue
	after     []uint64

	lineage   lineage
	position  Position
	continued bool // Later work has taken the next position.

	// These are for work.
	work         Work
	queue        *Queue     // Nil if there is nothing to send.
	stateLock    *StateLock // That of a stateful module, whose submissions run in order.
	id           uint64     // Its number on its queue, once sent.
	overdueSince time.Time
	crowding     float64 // The most that the plugin has had since then.
	turn

	// These are for a blocked caller.
	blocking, timed bool
	sleeping        bool
	wake            chan struct{}

	// These are for searches.
	seenIn, stuckIn, tracedIn uint64
	// waitsLeft counts the waits that the search in progress has yet to account for.
	waitsLeft int
	rank      int64
}

type opState uint8

const (
	finished opState = iota // Also that of a spare operation.
	waiting
	ready // Its waits are reached, but its queue is full.
	sent
)

// cancelled reports whether a submission has failed on the host, while its plugin still holds it.
func (o *op) cancelled() bool { return o.state == sent && o.signalled }

// newOp returns a blank operation of a call, which may be nil.
func (g *graph) newOp(c *Call, origin Origin) *op {
	var o *op
	if last := len(g.spare) - 1; last >= 0 {
		o = g.spare[last]
		g.spare = g.spare[:last]
	} else {
		o = new(op)
	}
	o.call = c
	o.origin = origin
	return o
}

// recycle is for a finished operation that neither the due list nor a blocked caller still looks at.
func (g *graph) recycle(o *op) {
	if len(g.spare) == maxSpare {
		return
	}
	clear(o.waits)
	clear(o.debts)
	*o = op{waits: o.waits[:0], debts: o.debts[:0], after: o.after[:0], wake: o.wake}
	g.spare = append(g.spare, o)
}

// checkEnqueue says why an operation that signals these points is refused.
func (g *graph) checkEnqueue(s *Scheduler, signal Points) error {
	if err := s.Err(); err != nil {
		return err
	}
	if g.ops.Len() >= maxUnfinished {
		return status.Errorf(status.ResourceExhausted, "%d operations are waiting for their fences, which is the limit", g.ops.Len())
	}
	return signal.checkUnreached()
}

// enqueue starts work or a barrier. A failed wait is no error here: it travels on to the signals.
func (g *graph) enqueue(o *op, wait, signal Points) {
	o.call.ops.PushBack(&o.inCall, o)
	o.call.handOver(signal)
	g.admit(o, wait)
	o.debts = slices.Grow(o.debts, len(signal))[:len(signal)]
	for i, p := range signal {
		p.Semaphore.debts.Insert(&o.debts[i], container.Key{Major: p.Value, Minor: opDebt}, party{point: p, op: o})
	}
	if o.queue != nil {
		g.takePosition(o)
		o.queue.waiting.PushBack(&o.inQueue, o)
	}
	if o.work != nil {
		o.work.Acquire(o.position)
	}
	if o.call.domain.scheduler.hasLines.Load() {
		o.reserveTurn()
	}
	switch {
	case o.err != nil || o.pending == 0:
		// It is due.
	case o.coveredBy != nil && o.queue == nil:
		// The barrier ends with the submissions that cover it.
		if o.awaited() {
			o.coveredBy.watchLocked()
		}
	case o.coveredBy != nil && o.coveredBy == o.queue && o.queue.hasRoomLocked(false) && g.takeTurn(o):
		o.queue.sendLocked(g, o)
	default:
		o.coveredBy = nil
		g.watch()
		g.suspect(o)
	}
}

// admit makes o wait.
func (g *graph) admit(o *op, wait Points) {
	o.state = waiting
	g.ops.PushBack(&o.inGraph, o)
	o.waits = slices.Grow(o.waits, len(wait)) // Claims must not move once they are in a tree.
	covered := true
	for _, p := range wait {
		g.steps++
		reached, err := p.state()
		if err != nil {
			g.failOp(o, err)
			covered = false
			break
		}
		if reached {
			continue
		}
		o.waits = o.waits[:len(o.waits)+1]
		p.Semaphore.waits.Insert(&o.waits[len(o.waits)-1], container.Key{Major: p.Value}, party{point: p, op: o})
		o.pending++
		covered = covered && o.cover(p)
		if !o.blocking {
			o.lineage.inherit(p)
		}
	}
	if !covered || len(o.after) == 0 {
		o.coveredBy = nil
	}
	if o.pending == 0 {
		g.due = append(g.due, o)
	}
}

// coveringQueue returns the queue whose submissions will reach p, and the operation that owes p: one of those, or a
// barrier that waits only for them. The queue is nil if p depends on anything else.
func (p Point) coveringQueue() (*Queue, *op) {
	debt := p.exactDebt()
	if debt == nil || debt.Value.op == nil {
		return nil, nil
	}
	debtor := debt.Value.op
	if debtor.state == sent {
		return debtor.queue, debtor
	}
	return debtor.coveredBy, debtor
}

// cover adds the submissions that will reach p. It reports false if there are none, or if they are not on the queue of
// those added before.
func (o *op) cover(p Point) bool {
	queue, debtor := p.coveringQueue()
	if queue == nil || o.coveredBy != nil && o.coveredBy != queue {
		return false
	}
	o.coveredBy = queue
	submissions := debtor.after
	if debtor.state == sent {
		submissions = []uint64{debtor.id}
	}
	for _, id := range submissions {
		if queue.findLocked(id) != nil && !slices.Contains(o.after, id) {
			o.after = append(o.after, id)
		}
	}
	return len(o.after) <= maxPredecessors
}

// failOp gives o its first cause. The effects follow in propagate.
func (g *graph) failOp(o *op, cause error) {
	g.steps++
	if o.err == nil && o.state != finished {
		o.err = cause
		g.due = append(g.due, o)
	}
}

// propagate moves on every operation that is due, and those that become due by that.
func (g *graph) propagate() {
	for i := 0; i < len(g.due); i++ {
		g.steps++
		o := g.due[i]
		switch {
		case o.state == finished:
		case o.state == sent:
			if o.err != nil && !o.signalled {
				g.payDebts(o) // Its waiters need not wait for the device to notice.
				o.queue.cancelLocked(o)
			}
		case o.err != nil || o.queue == nil:
			g.finish(o)
		case o.state == waiting && g.takeTurn(o):
			o.queue.offerLocked(g, o)
		}
	}
	clear(g.due)
	g.due = g.due[:0]
	for _, o := range g.finished {
		g.recycle(o)
	}
	clear(g.finished)
	g.finished = g.finished[:0]
}

// payDebts signals what o owes, or fails it with o's error.
func (g *graph) payDebts(o *op) {
	o.signalled = true
	if o.err != nil && !o.blocking {
		o.call.noteFailure(o.err)
	}
	for i := range o.debts {
		g.steps++
		p := o.debts[i].Value.point
		p.Semaphore.debts.Remove(&o.debts[i])
		g.resolve(Points{p}, o.err)
	}
}

// finish ends an operation that no plugin holds.
func (g *graph) finish(o *op) {
	if !o.signalled {
		g.payDebts(o)
	}
	for i := range o.waits {
		o.waits[i].Value.point.Semaphore.waits.Remove(&o.waits[i])
	}
	if o.queue != nil {
		o.queue.removeLocked(o)
	}
	g.leaveLine(o)
	g.ops.Remove(&o.inGraph)
	o.state = finished
	if o.work != nil {
		o.work.Release()
		o.work = nil
	}
	if o.blocking {
		o.wakeCaller()
		return
	}
	o.call.Quota.Refund(o.size)
	o.call.noteFinished(o)
	g.finished = append(g.finished, o)
}
