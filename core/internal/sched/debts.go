package sched

import (
	"fmt"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/internal/status"
)

// promise makes signal the call's debt, or else fails as much of it as nobody owes.
func (s *Scheduler) promise(c *Call, signal Points) error {
	s.Lock()
	defer s.Unlock()
	err := signal.checkUnreached()
	if err == nil {
		_, err = signal.state()
	}
	for _, p := range signal {
		if debt, owed := p.debtor(); owed && err == nil {
			err = status.Errorf(status.FailedPrecondition, "%v is already to be signalled by %s; give each call a value of its own",
				p, debt.owner().Name)
		}
	}
	for _, p := range signal {
		if _, owed := p.debtor(); err == nil {
			p.Semaphore.debts = insertClaim(p.Semaphore.debts, claim{value: p.Value, call: c})
		} else if !owed {
			s.fail(p, err)
		}
	}
	s.propagate()
	c.promised = signal
	return err
}

// keepPromise makes the promised fence follow wait.
func (c *Call) keepPromise(wait Points) error {
	promised := c.promised
	err := c.hold(wait, promised, nil, Origin{})
	if err == nil {
		c.promised = nil
	} else if reached, _ := promised.state(); reached {
		c.handOver(promised) // Another call has raised the timeline past it meanwhile.
		c.promised, err = nil, nil
	}
	return err
}

// trailing returns the points that mark the end of work which only a module's globals wait for.
// There are none if that work may depend on a later call, or on a fence that the application passed in.
func (c *Call) trailing() (all Points) {
	if c.outstanding == 0 || c.turn == nil || c.OpenEnded {
		return nil
	}
	if c.turn.findKept(); len(c.turn.kept) > 0 {
		return nil
	}
	for op := range c.unfinished {
		all = all.Merge(op.signals)
	}
	return all
}

func (c claim) owner() *Call {
	if c.op != nil {
		return c.op.Call
	}
	return c.call
}

// handOver notes that the call has seen to the signalling of points.
func (c *Call) handOver(points Points) {
	for _, p := range points {
		semaphore := p.Semaphore
		if len(semaphore.debts) > 0 {
			semaphore.debts = removeClaim(semaphore.debts, claim{value: p.Value, call: c})
		}
		if semaphore.maker == c && !semaphore.claimed {
			semaphore.claimed = true
			c.unclaimed--
		}
	}
}

// Return checks that a function which has returned has seen to its signal fence.
func (c *Call) Return() error {
	if len(c.owes) == 0 {
		return nil
	}
	c.scheduler.Lock()
	defer c.scheduler.Unlock()
	for _, p := range c.owes {
		if debt, _ := p.debtor(); debt.call != c {
			continue
		}
		if reached, err := p.state(); !reached && err == nil {
			if c.turn.findKept(); p.Semaphore.keeper == nil {
				return &fault.Deadlock{Chain: []string{fmt.Sprintf(
					"%s returned, yet its signal fence is neither signalled nor owed by any queued work", c.Name)}}
			}
		}
		c.handOver(Points{p})
	}
	return nil
}
