package sched

import (
	"context"
	"fmt"
	"slices"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/internal/status"
)

// Turn admits one call at a time to a module's globals, in order of arrival.
// It is the scheduler's own, so that waiting for it is part of the deadlock search.
type Turn struct {
	// VisitFences shows the fences in the globals. Only the call that holds the turn makes it run.
	VisitFences func(func(Points))

	holder  *Call
	line    []place
	kept    []*Semaphore
	retired bool
}

type place struct {
	call    *Call
	granted chan struct{}
}

// Enter returns the context for code that runs inside the call. It also ends when the scheduler closes.
func (c *Call) Enter() (context.Context, context.CancelFunc) {
	s := c.scheduler
	ctx, cancel := context.WithCancelCause(context.WithValue(c.Context, c, true))
	stop := context.AfterFunc(s.life, func() { cancel(s.Err()) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Take waits for a turn, which the call then holds until End.
func (c *Call) Take(t *Turn) error {
	c.scheduler.Lock()
	defer c.scheduler.Unlock()
	return c.take(t)
}

func (c *Call) take(t *Turn) error {
	s := c.scheduler
	if t.holder == nil {
		t.holder, c.turn = c, t
		return nil
	}
	if c.Context.Value(t.holder) != nil {
		return &fault.Deadlock{Chain: []string{fmt.Sprintf(
			"%s is called from within %s, but a stateful module takes one call at a time", c.Name, t.holder.Name)}}
	}
	mine := place{c, make(chan struct{})}
	t.line, c.wants = append(t.line, mine), t
	if len(c.promised) > 0 || c.unclaimed > 0 {
		s.breakDeadlocks()
	}
	s.Unlock()
	select {
	case <-s.life.Done():
	case <-mine.granted:
	case <-c.Context.Done():
	}
	s.Lock()
	if c.turn == t {
		return nil
	}
	t.line, c.wants = slices.DeleteFunc(t.line, func(p place) bool { return p == mine }), nil
	if err := s.Err(); err != nil {
		return err
	}
	return fmt.Errorf("%w while waiting for the call to %s to end; a stateful module takes one call at a time",
		status.FromContext(c.Context), t.holder.Name)
}

func (t *Turn) pass() {
	t.holder.turn, t.holder = nil, nil
	if len(t.line) > 0 {
		next := t.line[0]
		t.line = t.line[1:]
		t.holder, next.call.turn, next.call.wants = next.call, t, nil
		close(next.granted)
	}
}

// findKept marks the unreached fences in the globals, which any later call might signal. A nil turn has none.
func (t *Turn) findKept() {
	if t == nil || t.retired {
		return
	}
	t.forgetKept()
	t.VisitFences(func(points Points) {
		for _, p := range points {
			_, owed := p.debtor()
			if reached, err := p.state(); !reached && err == nil && (!owed || p.debts()[0].call != nil) {
				p.Semaphore.keeper, t.kept = t, append(t.kept, p.Semaphore)
			}
		}
	})
}

func (t *Turn) forgetKept() {
	for _, semaphore := range t.kept {
		semaphore.keeper = nil
	}
	t.kept = nil
}

// Retire notes that no new call will see a turn's globals.
func (s *Scheduler) Retire(t *Turn) {
	s.Lock()
	defer s.Unlock()
	if t.retired = true; len(t.kept) > 0 {
		t.forgetKept()
		s.breakDeadlocks()
	}
}
