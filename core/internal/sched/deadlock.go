package sched

import (
	"slices"
)

// Whenever a domain is unlocked, every operation in it is live: it can still end. So a new deadlock must pass through
// an operation whose edges have changed, and the search starts only from those suspects.
//
// A suspect is live if each of its waits has a payer and it is on no cycle. That is nearly always so, and cycle.go
// shows it cheaply. Otherwise stuck.go decides exactly.

// A check of one suspect is costly if it takes over cheapSteps. After maxCostlyChecks, one exact search of all is cheaper.
const (
	cheapSteps      = 64
	maxCostlyChecks = 8
)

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
		if len(g.rescued) == 0 {
			if allLive := g.rankSuspects(); allLive {
				g.suspects = g.suspects[:0]
				return
			}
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

// rankSuspects checks and ranks the suspects one by one. It reports whether that showed all of them to be live.
func (g *graph) rankSuspects() bool {
	costly := 0
	for _, o := range g.suspects {
		before := g.steps
		if costly == maxCostlyChecks {
			return false
		}
		if g.mayBeStuck(o) {
			return false
		}
		if g.steps-before > cheapSteps {
			costly++
		}
	}
	return true
}
