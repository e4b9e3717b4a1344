package sched

import (
	"fmt"
	"sort"

	"github.com/ireerun/ireerun/core/internal/container"
	"github.com/ireerun/ireerun/internal/status"
)

// Semaphore is a timeline. Its domain's lock guards all of it, and every unexported method of a point needs that lock.
type Semaphore struct {
	domain *Domain
	value  uint64
	// failures fall in value and rise in time, so the first that covers a point is its first cause.
	failures []failure
	// debts say who is to signal which value, and waits who waits for which.
	debts, waits container.Tree[party]

	// These say who may signal a value that nobody owes.
	exposed  bool       // The application.
	maker    *Call      // The call that made it, while it is among that call's loose fences.
	storedIn *StateLock // Any call of the module that has it in a global.

	loose container.Element[*Semaphore]
	name  string
	site  fmt.Stringer
}

type failure struct {
	from  uint64
	cause error
}

// claim is a debt or a wait, in the order of values.
type claim = container.Node[party]

// party ties a point to an operation or, for a debt that no operation has taken over yet, to a call.
type party struct {
	point Point
	op    *op
	call  *Call
	// rescuedIn is the search that last found this wait to be live through a later debt.
	rescuedIn uint64
}

// Of two debts for one value, a call's comes first.
const callDebt, opDebt = 0, 1

// NewSemaphore returns a timeline that the application holds.
func (s *Scheduler) NewSemaphore(name string) *Semaphore {
	return &Semaphore{domain: s.NewDomain(), name: name, exposed: true}
}

// Expose notes that the application has been given the semaphore, and so might signal it.
// It reports whether that is new, and so is the caller's to Abandon.
func (s *Semaphore) Expose() bool {
	g := s.domain.lock()
	defer g.unlock()
	fresh := !s.exposed
	s.exposed = true
	return fresh
}

// Abandon notes that the application will signal the timeline no more.
func (s *Semaphore) Abandon() {
	g := s.domain.lock()
	defer g.unlock()
	if s.exposed {
		s.exposed = false
		g.suspectUnowedWaits(s)
	}
}

// Value returns how far the timeline has come, and its first failure.
func (s *Semaphore) Value() (uint64, error) {
	g := s.domain.lock()
	defer g.unlock()
	g.poll()
	if len(s.failures) > 0 {
		return s.value, s.failures[0].cause
	}
	return s.value, nil
}

// failedAt reports whether a failure covers value.
func (s *Semaphore) failedAt(value uint64) bool {
	return len(s.failures) > 0 && value >= s.failures[len(s.failures)-1].from
}

func (p Point) reached() bool { return p.Value <= p.Semaphore.value }

// state returns whether a point is reached, or else the cause if it never will be.
// A point below a failure may still be reached, by work that owes it.
func (p Point) state() (bool, error) {
	failures := p.Semaphore.failures
	switch {
	case p.reached():
		return true, nil
	case len(failures) == 0:
		return false, nil
	case p.Semaphore.failedAt(p.Value):
		first := sort.Search(len(failures), func(i int) bool { return failures[i].from <= p.Value })
		return false, failures[first].cause
	case p.nextDebt() != nil:
		return false, nil
	default:
		return false, failures[len(failures)-1].cause
	}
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

// nextDebt returns the lowest debt whose payment would reach p, or nil.
func (p Point) nextDebt() *claim {
	debt := p.Semaphore.debts.Ceiling(container.Key{Major: p.Value})
	if debt == nil || p.Semaphore.failedAt(debt.Value.point.Value) {
		return nil
	}
	return debt
}

// exactDebt returns a debt for exactly p, or nil.
func (p Point) exactDebt() *claim {
	debt := p.Semaphore.debts.Ceiling(container.Key{Major: p.Value})
	if debt == nil || debt.Value.point.Value != p.Value {
		return nil
	}
	return debt
}

func (p Points) checkUnreached() error {
	for _, point := range p {
		if point.reached() {
			return status.Errorf(status.FailedPrecondition,
				"%v is to be signalled, but the timeline is at %d already; values must rise", point, point.Semaphore.value)
		}
	}
	return nil
}

// checkSignal refuses points that are reached already, or that have failed.
func (p Points) checkSignal() error {
	if err := p.checkUnreached(); err != nil {
		return err
	}
	_, err := p.state()
	return err
}

// resolve signals points, or fails them if there is a cause.
func (g *graph) resolve(points Points, cause error) {
	for _, p := range points {
		if cause != nil {
			g.fail(p, cause)
		} else {
			g.signal(p)
		}
	}
}

func (g *graph) signal(p Point) {
	s := p.Semaphore
	if p.reached() || s.failedAt(p.Value) {
		return
	}
	s.value = p.Value
	for wait := s.waits.First(); wait != nil && wait.Value.point.reached(); wait = s.waits.First() {
		g.steps++
		s.waits.Remove(wait)
		waiter := wait.Value.op
		waiter.pending--
		if waiter.pending == 0 {
			g.due = append(g.due, waiter)
		}
	}
}

func (g *graph) fail(p Point, cause error) {
	s := p.Semaphore
	if p.reached() || s.failedAt(p.Value) {
		return
	}
	s.failures = append(s.failures, failure{p.Value, s.maker.keepCause(cause)})
	// If a point has failed so have all above it, so the failed waits are the last ones.
	for wait := s.waits.Last(); wait != nil; wait = s.waits.Last() {
		g.steps++
		_, err := wait.Value.point.state()
		if err == nil {
			break
		}
		s.waits.Remove(wait)
		g.failOp(wait.Value.op, err)
	}
	if len(s.failures) == 1 {
		g.suspectUnowedWaits(s) // Only a debt can reach them now.
	}
}
