package queue

import (
	"context"
	"errors"
	"fmt"
)

// Call is one that has been started.
type Call struct {
	model    *Model
	function string
	cancel   context.CancelCauseFunc

	// done is closed once err, or else the items of the results, are set.
	done chan struct{}
	err  error
	// cleared is closed once the call is done, and its turn's previous and sharers are cleared. A cancelled call is done sooner.
	cleared chan struct{}
	// stateLost, once the call is cleared, is why the state before it lacked a step.
	stateLost error

	// The rest is guarded.

	// turn is kept until the call is cleared, and results until it has run.
	turn    turn
	results []*Value
	// holds counts the owner, the goroutine, and each result that is still held.
	holds int
	// passedOn is set once a later call has taken the failure on.
	passedOn bool
	// seen is set once a failure that began with this call has been reported or logged.
	seen bool
	// excused is set if the failure was reported while no call followed on the model. Its state is then left to core.
	excused bool
}

// Done is closed once Wait would not block.
func (c *Call) Done() <-chan struct{} { return c.done }

// Wait returns the call's error. If ctx is cancelled, so are the call and those that it needs.
// A deadline ends only the wait.
func (c *Call) Wait(ctx context.Context) error {
	if err := c.await(ctx, c.done); err != nil {
		c.model.queue.interrupt(ctx, c)
		return err
	}
	c.report()
	return c.err
}

// Release gives up a hold. The call runs on.
func (c *Call) Release() {
	q := c.model.queue
	q.mu.Lock()
	c.holds--
	unseen := c.holds == 0 && c.err != nil && !c.passedOn && !c.origin().seen
	if unseen {
		c.origin().seen = true
	}
	q.mu.Unlock()
	if unseen && !errors.Is(c.err, context.Canceled) {
		q.unseen(c.origin().function, c.origin().err)
	}
}

// await waits for one of the call's signals.
func (c *Call) await(ctx context.Context, signal <-chan struct{}) error {
	if err := await(ctx, signal); err != nil {
		return fmt.Errorf("%w while waiting for a started call of %s", err, c.function)
	}
	return nil
}

func (c *Call) report() {
	c.model.queue.mu.Lock()
	defer c.model.queue.mu.Unlock()
	c.origin().seen = true
	c.excused = c.excused || c.model.last == c && !c.passedOn
}

// passOn returns the failure of a call that is done, as that of a later call of a model.
func (c *Call) passOn(to *Model) error {
	if c.err == nil {
		return nil
	}
	c.model.queue.mu.Lock()
	defer c.model.queue.mu.Unlock()
	c.passedOn = true
	return &inherited{origin: c.origin(), model: to}
}

// stateAfter returns why the state that a cleared call has left lacks a step, or nil.
func (c *Call) stateAfter() error {
	if c.stateLost != nil {
		return c.stateLost
	}
	c.model.queue.mu.Lock()
	defer c.model.queue.mu.Unlock()
	if c.err == nil || c.excused {
		return nil
	}
	c.passedOn = true
	return &inherited{origin: c.origin(), state: true, model: c.model}
}
