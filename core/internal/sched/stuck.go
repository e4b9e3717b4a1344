package sched

import (
	"slices"

	"github.com/ireerun/ireerun/core/internal/fault"
)

// This file decides exactly which operations can never end, and fails the points at their roots.

// stuckSearch is one run of findStuck. An operation counts as stuck while its stuckIn is the search's mark.
type stuckSearch struct {
	*graph
	search uint64
}

// findStuck returns the operations that can never end. Only the suspects and what waits for them can be among those.
// It takes them all for stuck, and then clears each whose waits all have a payer that is not.
func (g *graph) findStuck(suspects []*op) []*op {
	g.mark++
	s := stuckSearch{g, g.mark}
	candidates := s.markDependents(suspects)
	g.rankLast(candidates)
	var cleared []*op
	for _, o := range candidates {
		o.waitsLeft = 0
		for wait := range o.pendingWaits {
			g.steps++
			if s.waitIsStuck(wait) {
				o.waitsLeft++
			}
		}
		if o.waitsLeft == 0 {
			cleared = append(cleared, o)
		}
	}
	for {
		s.clear(cleared)
		candidates = slices.DeleteFunc(candidates, func(o *op) bool { return o.stuckIn != s.search })
		cleared = s.rescue(candidates)
		if len(cleared) == 0 {
			return candidates
		}
	}
}

// markDependents marks as stuck, and returns, the suspects and all that waits for them.
func (s stuckSearch) markDependents(suspects []*op) []*op {
	var marked []*op
	mark := func(o *op) bool {
		s.steps++
		if o != nil && o.stuckIn != s.search && !o.moving() {
			o.stuckIn = s.search
			marked = append(marked, o)
		}
		return true
	}
	for _, o := range suspects {
		mark(o)
	}
	for i := 0; i < len(marked); i++ {
		waitingFor(marked[i], mark)
	}
	return marked
}

func (s stuckSearch) isStuck(o *op) bool { return o != nil && o.stuckIn == s.search && !o.moving() }

func (s stuckSearch) waitIsStuck(wait *party) bool {
	if wait.rescuedIn == s.search {
		return false
	}
	payer := wait.point.payer()
	return !payer.exists || s.isStuck(payer.blocker)
}

// clear takes the mark off operations that have no stuck wait, and off those for which that then holds.
func (s stuckSearch) clear(live []*op) {
	for i := 0; i < len(live); i++ {
		live[i].stuckIn = 0
		for wait := range live[i].dependents {
			s.steps++
			if wait == nil || wait.rescuedIn == s.search || !s.isStuck(wait.op) {
				continue
			}
			wait.op.waitsLeft--
			if wait.op.waitsLeft == 0 {
				live = append(live, wait.op)
			}
		}
	}
}

// rescue excuses each stuck wait whose timeline a live debtor will raise past it.
// It returns the operations that have no stuck wait left.
func (s stuckSearch) rescue(stuck []*op) (live []*op) {
	highest := map[*Semaphore]uint64{}
	for _, o := range stuck {
		for wait := range o.pendingWaits {
			s.steps++
			semaphore := wait.point.Semaphore
			if _, known := highest[semaphore]; !known {
				highest[semaphore] = s.highestLiveDebt(semaphore)
			}
			if wait.point.Value > highest[semaphore] || !s.waitIsStuck(wait) {
				continue
			}
			wait.rescuedIn = s.search
			s.rescued = append(s.rescued, o)
			o.waitsLeft--
			if o.waitsLeft == 0 {
				live = append(live, o)
			}
		}
	}
	return live
}

func (s stuckSearch) highestLiveDebt(semaphore *Semaphore) uint64 {
	for debt := semaphore.debts.Last(); debt != nil; debt = debt.Previous() {
		s.steps++
		value := debt.Value.point.Value
		if !semaphore.failedAt(value) && !s.isStuck(debt.Value.blocker()) {
			return value
		}
	}
	return 0
}

// failRoots follows the stuck operations that findStuck has just returned to their roots, and fails those.
// It starts from blocked callers, whose own wait then leads the message.
func (g *graph) failRoots(stuck []*op) {
	s := stuckSearch{g, g.mark}
	for _, blocking := range [...]bool{true, false} {
		for _, o := range stuck {
			if o.blocking != blocking || !s.isStuck(o) {
				continue
			}
			if path := s.trace(o); path != nil {
				g.fail(path[len(path)-1].point, &fault.Deadlock{Chain: describeDeadlock(path)})
				g.propagate()
			}
		}
	}
}

// trace follows stuck waits until one has no payer or closes a cycle. It returns nil if an earlier root's failure has
// got there first.
func (s stuckSearch) trace(o *op) (path []*party) {
	s.mark++
	for s.isStuck(o) && o.tracedIn < s.search {
		o.tracedIn = s.mark
		wait := s.firstStuckWait(o)
		if wait == nil {
			return nil
		}
		path = append(path, wait)
		o = wait.point.payer().blocker
		if o == nil || o.tracedIn == s.mark {
			return path
		}
	}
	return nil
}

func (s stuckSearch) firstStuckWait(o *op) *party {
	for wait := range o.pendingWaits {
		s.steps++
		if s.waitIsStuck(wait) {
			return wait
		}
	}
	return nil
}
