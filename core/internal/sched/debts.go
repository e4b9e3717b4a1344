package sched

import (
	"fmt"

	"github.com/ireerun/ireerun/core/internal/container"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/internal/status"
)

// debtor returns the call that owes a debt, itself or through its work.
func (p *party) debtor() *Call {
	if p.op != nil {
		return p.op.call
	}
	return p.call
}

// owe makes the call itself the debtor for p.
func (c *Call) owe(debt *claim, p Point) {
	p.Semaphore.debts.Insert(debt, container.Key{Major: p.Value, Minor: callDebt}, party{point: p, call: c})
}

// handOver notes that the call has seen to the signalling of points, and so no longer owes them itself.
func (c *Call) handOver(points Points) {
	for _, p := range points {
		s := p.Semaphore
		if debt := p.exactDebt(); debt != nil && debt.Value.call == c {
			s.debts.Remove(debt)
		}
		if s.maker == c {
			c.loose.Remove(&s.loose)
		}
	}
}

// promise makes the call the debtor for signal, or else fails as much of signal as nobody owes.
func (c *Call) promise(signal Points) error {
	g := c.lock(nil, signal)
	defer g.unlock()
	if err := signal.checkPromise(); err != nil {
		for _, p := range signal {
			if p.exactDebt() == nil {
				g.fail(p, err)
			}
		}
		return err
	}
	c.promised = signal
	c.promiseDebts = make([]claim, len(signal))
	for i, p := range signal {
		c.owe(&c.promiseDebts[i], p)
	}
	return nil
}

func (p Points) checkPromise() error {
	if err := p.checkSignal(); err != nil {
		return err
	}
	for _, point := range p {
		if debt := point.exactDebt(); debt != nil {
			return status.Errorf(status.FailedPrecondition, "%v is already to be signalled by %s; give each call a value of its own",
				point, debt.Value.debtor().name)
		}
	}
	return nil
}

// keepPromise makes the promised fence follow wait.
func (g *graph) keepPromise(c *Call, wait Points) error {
	err := g.barrier(Step{Call: c, Wait: wait, Signal: c.promised}, nil)
	if err != nil {
		if overtaken, _ := c.promised.state(); !overtaken {
			return err
		}
		c.handOver(c.promised) // Another call has raised the timeline past it meanwhile.
	}
	c.promised = nil
	return nil
}

// trailingWork returns the points that mark the end of work which only a module's globals wait for.
// There are none if that work may depend on a later call, or on a fence that the application passed in.
func (g *graph) trailingWork(c *Call) Points {
	if c.ops.Len() == 0 || c.hasLock == nil || c.OpenEnded {
		return nil
	}
	g.findStoredFences(c.hasLock)
	if len(c.hasLock.stored) > 0 {
		return nil
	}
	var all Points
	for o := range c.ops.All {
		g.steps++
		for i := range o.debts {
			all = append(all, o.debts[i].Value.point)
		}
	}
	return all.Compact()
}

// Return checks that a function which has returned has seen to its signal fence.
func (c *Call) Return() error {
	if len(c.done) == 0 {
		return nil
	}
	g := c.domain.lock()
	defer g.unlock()
	if !c.doneDebt.Linked() {
		return nil
	}
	if reached, err := c.done.state(); !reached && err == nil {
		g.findStoredFences(c.hasLock)
		if c.timeline.semaphore.storedIn == nil {
			return &fault.Deadlock{Chain: []string{fmt.Sprintf(
				"%s returned, yet its signal fence is neither signalled nor owed by any queued work", c.name)}}
		}
	}
	c.handOver(c.done)
	return nil
}
