package sched

import (
	"fmt"
	"slices"

	"github.com/ireerun/ireerun/core/vm"
)

// Origin is the step of a module that made something. It is zero for the application.
type Origin struct {
	Import string
	Site   vm.Site
}

// Semaphore is a timeline. All of it is guarded by its scheduler's lock.
type Semaphore struct {
	value uint64
	// failures fall in value and rise in time, so the first that covers a point is its first cause.
	failures []failure
	// debts say who is to signal which value, and waiters who waits for which. Both are sorted by value.
	debts, waiters []claim

	// Who may signal a value that nobody owes: the application, the call that made it, or any call of a module that
	// keeps it in a global.
	held   bool
	maker  *Call
	keeper *Turn

	claimed bool // Its maker has signalled it, or has queued work that will.
	name    string
	site    vm.Site
	inline  [2]claim
}

type failure struct {
	from  uint64
	cause error
}

// claim ties an operation, or else a call, to a value.
type claim struct {
	value uint64
	op    *Op
	call  *Call
}

// Point is a value on a timeline.
type Point struct {
	Semaphore *Semaphore
	Value     uint64
}

// Points is a fence: at most one point of each timeline. It is never changed once made.
type Points []Point

// Join returns the fence that is reached when both are.
func (p Points) Join(other Points) Points {
	if len(p) == 0 {
		return other
	}
	if len(other) == 0 {
		return p
	}
	return append(make(Points, 0, len(p)+len(other)), p...).Merge(other)
}

// Merge is Join in place, for a fence that is still being made.
func (p Points) Merge(other Points) Points {
	for _, point := range other {
		if i := slices.IndexFunc(p, func(q Point) bool { return q.Semaphore == point.Semaphore }); i >= 0 {
			p[i].Value = max(p[i].Value, point.Value)
		} else {
			p = append(p, point)
		}
	}
	return p
}

func (p Point) String() string {
	switch s := p.Semaphore; {
	case s.site != vm.Site{}:
		return "the fence made in " + s.site.String()
	case s.maker != nil:
		return "the signal fence of " + s.maker.Name
	default:
		return fmt.Sprintf("value %d of semaphore %q", p.Value, s.name)
	}
}

func (s *Semaphore) init() {
	s.debts, s.waiters = s.inline[0:0:1], s.inline[1:1:2]
}

// state returns whether a point is reached, or else the cause if it never will be.
// A point below a failure may still be reached, by work that owes it.
func (p Point) state() (bool, error) {
	s := p.Semaphore
	if p.Value <= s.value {
		return true, nil
	}
	if len(s.failures) == 0 {
		return false, nil
	}
	for _, f := range s.failures {
		if f.from <= p.Value {
			return false, f.cause
		}
	}
	lowest := s.failures[len(s.failures)-1]
	if debts := p.debts(); len(debts) > 0 && debts[0].value < lowest.from {
		return false, nil
	}
	return false, lowest.cause
}

func (p Points) state() (bool, error) {
	all := true
	for _, point := range p {
		reached, err := point.state()
		if err != nil {
			return false, err
		}
		all = all && reached
	}
	return all, nil
}

// debts returns the debts whose payment would reach p.
func (p Point) debts() []claim { return p.Semaphore.debts[firstFrom(p.Semaphore.debts, p.Value):] }

// debtor returns who owes exactly p.
func (p Point) debtor() (claim, bool) {
	if debts := p.debts(); len(debts) > 0 && debts[0].value == p.Value {
		return debts[0], true
	}
	return claim{}, false
}

func firstFrom(claims []claim, value uint64) int {
	low, high := 0, len(claims)
	for low < high {
		if middle := (low + high) / 2; claims[middle].value < value {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

func insertClaim(claims []claim, c claim) []claim {
	if len(claims) == 0 || claims[len(claims)-1].value <= c.value {
		return append(claims, c)
	}
	return slices.Insert(claims, firstFrom(claims, c.value+1), c)
}

func removeClaim(claims []claim, c claim) []claim {
	for i := firstFrom(claims, c.value); i < len(claims) && claims[i].value == c.value; i++ {
		if claims[i] == c {
			if i == 0 {
				return dropClaims(claims, 1)
			}
			return slices.Delete(claims, i, i+1)
		}
	}
	return claims
}

// dropClaims removes the first n without moving the rest, which keeps a long chain on one timeline linear.
func dropClaims(claims []claim, n int) []claim {
	clear(claims[:n])
	if n == len(claims) {
		return claims[:0]
	}
	return claims[n:]
}
