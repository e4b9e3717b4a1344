package sched

import (
	"fmt"
	"slices"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/vm"
)

const longestChain = 6

// awaited reports whether anything waits for exactly one of the points.
func (p Points) awaited() bool {
	return slices.ContainsFunc(p, func(point Point) bool {
		waiters := point.Semaphore.waiters
		i := firstFrom(waiters, point.Value)
		return i < len(waiters) && waiters[i].value == point.Value
	})
}

// couldCloseCycle reports whether a new debt for the points could be all that an existing wait depends on.
func (p Points) couldCloseCycle() bool {
	return p.awaited() || slices.ContainsFunc(p, func(point Point) bool {
		return !point.Semaphore.held && len(point.Semaphore.waiters) > 0
	})
}

// breakDeadlocks fails every wait that nothing can end. Each round fails the point at the root of one such wait,
// and that cause then travels as any other does.
func (s *Scheduler) breakDeadlocks() {
	for {
		s.propagate()
		stuck := s.findStuck()
		if stuck == nil {
			return
		}
		root, chain := s.trace(stuck)
		s.fail(root, &fault.Deadlock{Chain: chain})
	}
}

// findStuck marks all operations that can end, and returns one of the rest: a blocked caller if there is one.
func (s *Scheduler) findStuck() *Op {
	s.epoch++
	for changed := true; changed; {
		changed = false
		for op := s.first; op != nil; op = op.next {
			if op.liveIn != s.epoch && (op.state != waiting || op.covered || op.timed || s.stuckPoint(op) == nil) {
				op.liveIn, changed = s.epoch, true
			}
		}
	}
	var stuck *Op
	for op := s.first; op != nil; op = op.next {
		if op.liveIn != s.epoch && (stuck == nil || op.blocking && !stuck.blocking) {
			stuck = op
		}
	}
	return stuck
}

func (s *Scheduler) stuckPoint(op *Op) *Point {
	for i, p := range op.waits {
		if !s.pointLive(p) {
			return &op.waits[i]
		}
	}
	return nil
}

func (s *Scheduler) pointLive(p Point) bool {
	semaphore := p.Semaphore
	if p.Value <= semaphore.value || semaphore.keeper != nil {
		return true
	}
	if _, owed := p.debtor(); !owed && len(semaphore.failures) == 0 && (semaphore.held || s.callLive(semaphore.maker)) {
		return true
	}
	for _, debt := range p.debts() {
		if _, err := (Point{semaphore, debt.value}).state(); err != nil {
			break
		}
		if debt.op != nil && debt.op.liveIn == s.epoch || s.callLive(debt.call) {
			return true
		}
	}
	return false
}

func (s *Scheduler) callLive(c *Call) bool {
	if c == nil || c.ended {
		return false
	}
	op := c.blocker()
	return op == nil || op.state == finished || op.liveIn == s.epoch
}

// blocker returns the wait that holds the call up, its own or that of the call whose turn it is.
func (c *Call) blocker() *Op {
	if c.wants != nil {
		return c.wants.holder.blocked
	}
	return c.blocked
}

// payer returns who is to signal p, and the operation that this waits on in its turn. Either may be nil.
func (p Point) payer() (*Call, *Op) {
	call := p.Semaphore.maker
	if debts := p.debts(); len(debts) > 0 {
		if call = debts[0].call; call == nil {
			return debts[0].op.Call, debts[0].op
		}
	}
	if call == nil || call.ended {
		return call, nil
	}
	return call, call.blocker()
}

// trace follows a stuck operation until it finds a point that nobody owes, or comes round in a circle.
func (s *Scheduler) trace(op *Op) (Point, []string) {
	var chain []string
	for {
		op.visited = s.epoch
		p := *s.stuckPoint(op)
		payer, next := p.payer()
		chain = append(chain, fmt.Sprintf("%s waits for %v, %s", op.describe(), p, explain(op, payer, next, s.epoch)))
		if next == nil || next.visited == s.epoch || next.liveIn == s.epoch || next.state == finished {
			if skipped := len(chain) - longestChain; skipped > 1 {
				chain = slices.Replace(chain, longestChain/2, longestChain/2+skipped, fmt.Sprintf("(%d more such waits)", skipped))
			}
			return p, chain
		}
		op = next
	}
}

func explain(op *Op, payer *Call, next *Op, epoch uint64) string {
	switch {
	case payer == nil:
		return "which no call owes, and which the application can no longer signal"
	case next == nil:
		return fmt.Sprintf("which no queued work can signal, and %s has returned without doing so", payer.Name)
	case next == op && op.blocking && payer == op.Call:
		return "which no queued work can signal; only this same call could"
	case payer.wants != nil && next.blocking:
		return fmt.Sprintf("which %s is to signal, but that cannot begin until %s ends", payer.Name, payer.wants.holder.Name)
	case next.visited == epoch:
		return fmt.Sprintf("which %s is to signal only after the waits above", payer.Name)
	default:
		return fmt.Sprintf("which %s is to signal", payer.Name)
	}
}

func (op *Op) describe() string {
	switch {
	case op.Call == nil:
		return "the application"
	case op.origin.Site == vm.Site{}:
		return op.Call.Name
	default:
		return fmt.Sprintf("%s in %v", op.origin.Import, op.origin.Site)
	}
}

// describeBlocker says what op is waiting for in the end: a device, or a point that no work is on its way to.
func (s *Scheduler) describeBlocker(op *Op) string {
	description := "its fences"
	for range s.count {
		if op.state == sent || op.state == ready {
			return op.queue.transport.Describe()
		}
		i := slices.IndexFunc(op.waits, func(p Point) bool { return p.Value > p.Semaphore.value })
		if i < 0 {
			break
		}
		p := op.waits[i]
		payer, next := p.payer()
		if description = p.String() + ", which the application has not signalled"; payer != nil {
			description = fmt.Sprintf("%v, which %s has not signalled", p, payer.Name)
		}
		if op = next; op == nil {
			break
		}
	}
	return description
}
