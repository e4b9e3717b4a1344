package queue

import (
	"context"
	"errors"
	"fmt"

	"github.com/ireerun/ireerun/internal/status"
)

var (
	errCancelled   = errors.New("the call was cancelled")
	errInterrupted = errors.New("a wait for the call was interrupted")
)

// Call is one that has been started.
type Call struct {
	model    *Model
	function string
	cancel   context.CancelCauseFunc

	// done is closed once err, or else the items of the results, are set.
	done chan struct{}
	err  error
	// cleared is closed once the call and all that it follows are done. One that is cancelled is done before those are.
	cleared chan struct{}
	// stateLost, once the call is cleared, is why the state before it lacked a step.
	stateLost error

	// The rest is guarded.
	follows []*Call
	// holds counts the owner, and each result that is still held.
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

// Wait returns the call's error. If ctx is cancelled, so are the call and those that it is waiting for.
// A deadline ends only the wait.
func (c *Call) Wait(ctx context.Context) error {
	if err := c.await(ctx, c.done); err != nil {
		return err
	}
	c.report()
	return c.err
}

// Cancel returns once the call is done. It does nothing to one that is done already.
func (c *Call) Cancel(ctx context.Context) error {
	c.cancel(errCancelled)
	if err := await(ctx, c.done); err != nil {
		return err
	}
	if errors.Is(c.err, context.Canceled) {
		c.report()
	}
	return nil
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

// await waits for one of the call's signals on behalf of Python, whose interruption stops the work.
func (c *Call) await(ctx context.Context, signal <-chan struct{}) error {
	err := await(ctx, signal)
	if err == nil {
		return nil
	}
	if status.Of(err) == status.Cancelled {
		c.interrupt()
	}
	return fmt.Errorf("%w while waiting for a started call of %s", err, c.function)
}

// interrupt cancels the call and all that it follows, and waits for them, so that the next call finds none of them.
func (c *Call) interrupt() {
	c.model.queue.mu.Lock()
	c.interruptLocked(map[*Call]bool{})
	c.model.queue.mu.Unlock()
	<-c.cleared
}

func (c *Call) interruptLocked(visited map[*Call]bool) {
	if visited[c] {
		return
	}
	visited[c] = true
	c.cancel(errInterrupted)
	for _, earlier := range c.follows {
		earlier.interruptLocked(visited)
	}
}

func (c *Call) report() {
	c.model.queue.mu.Lock()
	defer c.model.queue.mu.Unlock()
	c.origin().seen = true
	c.excused = c.excused || c.model.last == c
}

// passOn returns the failure of a call that is done, as a later call's own.
func (c *Call) passOn() error {
	if c.err == nil {
		return nil
	}
	c.model.queue.mu.Lock()
	defer c.model.queue.mu.Unlock()
	c.passedOn = true
	return &inherited{origin: c.origin()}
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
	return &inherited{origin: c.origin(), state: true}
}
