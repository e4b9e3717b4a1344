package sched

import (
	"context"
	"time"
)

// callContext is the context that a call was begun with, from which [CallOf] can also get the call.
// Being the call itself, it costs no allocation.
type callContext Call

type callKey struct{}

func (c *callContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *callContext) Done() <-chan struct{}       { return c.parent.Done() }
func (c *callContext) Err() error                  { return c.parent.Err() }

func (c *callContext) Value(key any) any {
	if key == (callKey{}) {
		return (*Call)(c)
	}
	return c.parent.Value(key)
}

// CallOf returns the call whose Context ctx is or derives from, or nil.
func CallOf(ctx context.Context) *Call {
	call, _ := ctx.Value(callKey{}).(*Call)
	return call
}

// Outermost returns the call that c is a step of, such as the one whose argument it copies, or else c.
func (c *Call) Outermost() *Call {
	if outer := CallOf(c.parent); outer != nil {
		return outer
	}
	return c
}

// Enter returns the context for the application's code that runs inside the call, which may keep it.
// It also ends when the scheduler closes.
func (c *Call) Enter() (context.Context, context.CancelFunc) {
	c.entered = true
	return c.domain.scheduler.UntilClosed(context.WithValue(c.parent, c, true))
}

// inside reports whether c was made with the context that outer's Enter returned.
func (c *Call) inside(outer *Call) bool { return c.parent.Value(outer) != nil }

// UntilClosed returns a context that also ends when the scheduler closes.
func (s *Scheduler) UntilClosed(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	stop := context.AfterFunc(s.life, func() { cancel(s.Err()) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Forget drops the context of an Idle call, so that keeping the call for reuse does not keep that.
func (c *Call) Forget() { c.parent = nil }
