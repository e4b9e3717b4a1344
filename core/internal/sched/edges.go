package sched

import "github.com/ireerun/ireerun/core/internal/container"

// This file defines the graph that the searches walk. Each pending wait has at most one edge: to the operation that
// must end before the point's payer can signal it. All of it needs the domain's lock.

// moving reports whether o will end whatever any other operation on the host does. One that has ended counts too,
// so a list of suspects may safely keep an operation that has since become a spare.
func (o *op) moving() bool {
	return o.state != waiting || o.err != nil || o.coveredBy != nil || o.timed
}

// blocker returns the wait that holds the call up: its own, or that of the call whose state lock it wants.
func (c *Call) blocker() *op {
	if c.wantsLock != nil {
		return c.wantsLock.holder.blocked
	}
	return c.blocked
}

// blocker returns what must end before a debt is paid, or nil if its call is running.
func (p *party) blocker() *op {
	if p.op != nil {
		return p.op
	}
	return p.call.blocker()
}

// payer is who is expected to signal a point.
type payer struct {
	// exists is false if nobody can.
	exists bool
	// call is nil for the application, and for any later call of a module.
	call *Call
	// blocker is the edge. It is nil if the payer can act now.
	blocker *op
}

func (p Point) payer() payer {
	s := p.Semaphore
	if s.storedIn != nil {
		return payer{exists: true}
	}
	debt := p.nextDebt()
	owed := debt != nil && debt.Value.point.Value == p.Value
	if !owed && len(s.failures) == 0 {
		if s.exposed {
			return payer{exists: true}
		}
		if s.loose.Linked() && !s.maker.ended {
			return payer{exists: true, call: s.maker, blocker: s.maker.blocker()}
		}
	}
	if debt == nil {
		return payer{}
	}
	return payer{exists: true, call: debt.Value.debtor(), blocker: debt.Value.blocker()}
}

// pendingWaits yields the waits of o that are not reached.
func (o *op) pendingWaits(yield func(*party) bool) {
	for i := range o.waits {
		if o.waits[i].Linked() && !yield(&o.waits[i].Value) {
			return
		}
	}
}

// dependents yields the waits whose edge leads to o. It also yields nil for each step that finds none, so that a
// caller can bound its work.
func (o *op) dependents(yield func(*party) bool) {
	for i := range o.debts {
		if !o.yieldWaitsOnDebt(&o.debts[i], yield) {
			return
		}
	}
	c := o.call
	if c == nil || c.blocked != o || !o.yieldWaitsOnCall(c, yield) || c.hasLock == nil {
		return
	}
	for waiter := range c.hasLock.waiters.All {
		if !o.yieldWaitsOnCall(waiter.call, yield) {
			return
		}
	}
}

// yieldWaitsOnCall is the part of dependents that waits for what a call has to signal itself.
func (o *op) yieldWaitsOnCall(c *Call, yield func(*party) bool) bool {
	for i := range c.promiseDebts {
		if !o.yieldWaitsOnDebt(&c.promiseDebts[i], yield) {
			return false
		}
	}
	for s := range c.loose.All {
		if !o.yieldWaits(s, 1, 1, yield) {
			return false
		}
	}
	return yield(nil)
}

// yieldWaitsOnDebt is the part of dependents for which debt is the next one.
func (o *op) yieldWaitsOnDebt(debt *claim, yield func(*party) bool) bool {
	if !debt.Linked() {
		return yield(nil)
	}
	p := debt.Value.point
	var lowest uint64
	if previous := debt.Previous(); previous != nil {
		if previous.Value.point.Value == p.Value {
			return yield(nil)
		}
		lowest = previous.Value.point.Value + 1
	}
	if p.Semaphore.exposed && len(p.Semaphore.failures) == 0 {
		lowest = p.Value // The application is the payer of those in between.
	}
	return o.yieldWaits(p.Semaphore, lowest, p.Value, yield)
}

func (o *op) yieldWaits(s *Semaphore, lowest, highest uint64, yield func(*party) bool) bool {
	wait := s.waits.Ceiling(container.Key{Major: lowest})
	for ; wait != nil && wait.Value.point.Value <= highest; wait = wait.Next() {
		dependent := &wait.Value
		if dependent.point.payer().blocker != o {
			dependent = nil
		}
		if !yield(dependent) {
			return false
		}
	}
	return yield(nil)
}
