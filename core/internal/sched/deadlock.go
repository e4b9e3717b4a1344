package sched

import (
	"slices"

	"github.com/ireerun/ireerun/core/internal/fault"
)

// Whenever a domain is unlocked, every operation in it is live: it can still end. So a new deadlock must pass through
// an operation whose edges have changed, and the search starts only from those suspects.
//
// A suspect is live if each of its waits has a payer and it is on no cycle. That is nearly always so, and is shown at
// the cost of the smaller of what it waits for and what waits for it. Otherwise findStuck decides exactly.

// fewSuspects is how many are worth checking one by one.
const fewSuspects = 8

func (g *graph) suspect(o *op) {
	if !o.moving() {
		g.suspects = append(g.suspects, o)
	}
}

func (g *graph) suspectWaits(s *Semaphore) {
	for wait := s.waits.First(); wait != nil; wait = wait.Next() {
		g.steps++
		g.suspect(wait.Value.op)
	}
}

// suspectUnowedWaits is for a semaphore on which a value that nobody owes has lost its payer.
func (g *graph) suspectUnowedWaits(s *Semaphore) {
	for wait := s.waits.First(); wait != nil && s.storedIn == nil; wait = wait.Next() {
		g.steps++
		if wait.Value.point.exactDebt() == nil {
			g.suspect(wait.Value.op)
		}
	}
}

// breakDeadlocks fails the point at the root of every wait that nothing can end. That cause then travels as any other.
func (g *graph) breakDeadlocks() {
	for {
		if len(g.rescued) == 0 && len(g.suspects) <= fewSuspects && !slices.ContainsFunc(g.suspects, g.mayBeStuck) {
			g.suspects = g.suspects[:0]
			return
		}
		// What a rescued operation relies on has no edge, so any change may have been to that.
		suspects := slices.Concat(g.suspects, g.rescued)
		g.suspects = nil
		g.rescued = nil
		stuck := g.findStuck(suspects)
		if len(stuck) == 0 {
			return
		}
		g.failRoots(stuck)
		for _, o := range stuck {
			g.suspect(o)
		}
	}
}

// mayBeStuck reports whether o has a wait with no payer, or is on a cycle.
func (g *graph) mayBeStuck(o *op) bool {
	if o.moving() {
		return false
	}
	for wait := range o.pendingWaits {
		g.steps++
		if !wait.point.payer().exists {
			return true
		}
	}
	// Either direction settles it. Trying both with a growing budget costs a small multiple of the cheaper one.
	for budget := 8; ; budget *= 2 {
		for _, neighbours := range [...]neighbourFunc{waitingFor, awaitedBy} {
			if cycle, settled := g.searchCycle(o, neighbours, budget); settled {
				return cycle
			}
		}
	}
}

// neighbourFunc yields an operation's neighbours in one direction, and nil for each step that finds none.
type neighbourFunc func(o *op, yield func(*op) bool)

func waitingFor(o *op, yield func(*op) bool) {
	for wait := range o.dependents {
		var next *op
		if wait != nil {
			next = wait.op
		}
		if !yield(next) {
			return
		}
	}
}

func awaitedBy(o *op, yield func(*op) bool) {
	for i := range o.waits {
		var next *op
		if wait := &o.waits[i]; wait.Linked() {
			next = wait.Value.point.payer().blocker
		}
		if !yield(next) {
			return
		}
	}
}

// searchCycle looks for a way from start back to itself, for at most budget steps.
func (g *graph) searchCycle(start *op, neighbours neighbourFunc, budget int) (cycle, settled bool) {
	g.mark++
	stack := []*op{start}
	visit := func(next *op) bool {
		g.steps++
		budget--
		cycle = next == start
		if next != nil && next.seenIn != g.mark && !next.moving() {
			next.seenIn = g.mark
			stack = append(stack, next)
		}
		return !cycle && budget > 0
	}
	for len(stack) > 0 && !cycle && budget > 0 {
		o := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		neighbours(o, visit)
	}
	return cycle, cycle || budget > 0
}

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
	var cleared []*op
	for _, o := range candidates {
		o.stuckWaits = 0
		for wait := range o.pendingWaits {
			g.steps++
			if s.waitIsStuck(wait) {
				o.stuckWaits++
			}
		}
		if o.stuckWaits == 0 {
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
			wait.op.stuckWaits--
			if wait.op.stuckWaits == 0 {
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
			o.stuckWaits--
			if o.stuckWaits == 0 {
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
