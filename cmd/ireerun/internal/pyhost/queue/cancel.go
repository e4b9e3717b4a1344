package queue

import (
	"context"
	"errors"
	"slices"
)

var (
	errCancelled   = errors.New("the call was cancelled")
	errInterrupted = errors.New("a wait for the call was interrupted")
)

// Cancel stops the call, and those that make its arguments if nothing else can have their results.
// It returns once they are done, and does nothing to one that is done already.
func (c *Call) Cancel() {
	q := c.model.queue
	q.mu.Lock()
	makers := c.turn.makers
	q.mu.Unlock()
	c.cancel(errCancelled)
	<-c.done
	if errors.Is(c.err, context.Canceled) {
		c.report()
	}
	for _, maker := range makers {
		if maker.isUnwanted() {
			maker.Cancel()
		}
	}
}

// isUnwanted reports whether a call still runs, although it changes no state and only its goroutine holds it and its results.
func (c *Call) isUnwanted() bool {
	c.model.queue.mu.Lock()
	defer c.model.queue.mu.Unlock()
	if len(c.results) == 0 || c.holds > 1+len(c.results) || c.model.module.Stateful() {
		return false
	}
	return !slices.ContainsFunc(c.results, func(result *Value) bool { return result.holds > 1 })
}

// interrupt is for a request that has stopped waiting for calls. If Python was interrupted, it cancels them and all that
// they need, and waits until they are done, so that Python's next call finds none of them.
func (q *Queue) interrupt(request context.Context, calls ...*Call) {
	if !errors.Is(request.Err(), context.Canceled) {
		return
	}
	found := map[*Call]bool{}
	calls = slices.Clone(calls)
	q.mu.Lock()
	for i := 0; i < len(calls); i++ {
		if !found[calls[i]] {
			found[calls[i]] = true
			calls[i].cancel(errInterrupted)
			calls = append(calls, calls[i].turn.needs()...)
		}
	}
	q.mu.Unlock()
	for c := range found {
		<-c.done
	}
}
