package sched

import "math"

// Each operation that is not moving has a rank, which is at least that of every operation that it waits for. So a cycle
// can only be among equal ranks, and a suspect that fits strictly between its neighbours is on none.
//
// Any other suspect costs a search of the smaller of what it waits for and what waits for it. That side then moves to one
// end of the ranks, so that the next suspect between the same two parts of the graph needs no search.

// mayBeStuck reports whether o has a wait with no payer, or is on a cycle. If not, it gives o its rank.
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
	// Trying all three with a growing budget costs a small multiple of the cheapest.
	for budget := 8; ; budget *= 2 {
		// The ranks can be trusted only if no other suspect has changed edges.
		if len(g.suspects) == 1 && g.rankBetweenNeighbours(o, budget) {
			return false
		}
		if found, cycle, settled := g.search(o, waitingFor, budget); settled {
			if !cycle {
				g.rankLast(found)
			}
			return cycle
		}
		if found, cycle, settled := g.search(o, awaitedBy, budget); settled {
			if !cycle {
				g.rankFirst(found)
			}
			return cycle
		}
	}
}

// rankBetweenNeighbours reports whether o fits between what it waits for and what waits for it.
func (g *graph) rankBetweenNeighbours(o *op, budget int) bool {
	before := int64(math.MinInt64)
	after := int64(math.MaxInt64)
	fits := true
	consider := func(neighbour *op) bool {
		g.steps++
		budget--
		fits = fits && budget > 0 && neighbour != o
		return neighbour != nil && !neighbour.moving()
	}
	awaitedBy(o, func(earlier *op) bool {
		if consider(earlier) {
			before = max(before, earlier.rank)
		}
		return fits
	})
	waitingFor(o, func(later *op) bool {
		if consider(later) {
			after = min(after, later.rank)
		}
		return fits
	})
	switch {
	case !fits || before >= after:
		return false
	case before == math.MinInt64 && after == math.MaxInt64:
		o.rank = 0
	case after == math.MaxInt64:
		o.rank = before + 1 // Staying close leaves room for what comes to wait for it.
	case before == math.MinInt64:
		o.rank = after - 1
	default:
		o.rank = before + (after-before)/2
	}
	g.lowestRank = min(g.lowestRank, o.rank)
	g.highestRank = max(g.highestRank, o.rank)
	return true
}

// rankGap is the room that is left beside operations which move to one end of the ranks.
const rankGap = 1 << 16

// rankLast is for operations that no other waits for.
func (g *graph) rankLast(ops []*op) {
	g.highestRank += rankGap
	for _, o := range ops {
		o.rank = g.highestRank
	}
}

// rankFirst is for operations that wait for no other.
func (g *graph) rankFirst(ops []*op) {
	g.lowestRank -= rankGap
	for _, o := range ops {
		o.rank = g.lowestRank
	}
}

// neighbourFunc yields an operation's neighbours in one direction, and nil for each step that finds none.
type neighbourFunc func(o *op, yield func(*op) bool)

// waitingFor yields what waits for o.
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

// awaitedBy yields what o waits for.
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

// search finds start and all that it leads to, in at most budget steps. It is settled if that was enough, or if it has
// come back to start.
func (g *graph) search(start *op, neighbours neighbourFunc, budget int) (found []*op, cycle, settled bool) {
	g.mark++
	found = []*op{start}
	visit := func(next *op) bool {
		g.steps++
		budget--
		cycle = next == start
		if next != nil && next.seenIn != g.mark && !next.moving() {
			next.seenIn = g.mark
			found = append(found, next)
		}
		return !cycle && budget > 0
	}
	for i := 0; i < len(found) && !cycle && budget > 0; i++ {
		neighbours(found[i], visit)
	}
	return found, cycle, cycle || budget > 0
}
