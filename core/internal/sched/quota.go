package sched

import (
	"errors"
	"unsafe"

	"github.com/ireerun/ireerun/core/internal/quota"
	"github.com/ireerun/ireerun/internal/status"
)

// This file counts what the scheduler holds for a call that has a quota.

const (
	// opSize includes an operation's origin, its submission, and a timeline that only it and its neighbour may have.
	opSize    = int64(unsafe.Sizeof(op{})+unsafe.Sizeof(Timeline{})) + 256
	claimSize = int64(unsafe.Sizeof(claim{}))
	// causeSize is about the longest text of a failure: a plugin's message, a stack or the chain of a deadlock.
	causeSize = 32 << 10
)

var errNoRoomForCause = status.Errorf(status.ResourceExhausted,
	"a fence has failed, and the module is past its limit on the host's memory, so the cause was not kept")

// count charges o's call for it, until it finishes.
func (o *op) count(s Step) {
	if q := o.call.Quota; q != nil {
		o.size = opSize + claimSize*int64(len(s.Wait)+len(s.Signal)) + s.WorkSize
		q.Add(o.size)
	}
}

// keepCause returns what a fence that c has made is to keep as its cause. Work that is queued already may fail with a
// long text for each operation, and no native runs in between that could refuse it.
func (c *Call) keepCause(cause error) error {
	if c == nil || c.Quota == nil || errors.Is(cause, c.lastCause) {
		return cause
	}
	if c.Quota.Full() && c.lastCause != nil {
		return errNoRoomForCause
	}
	c.lastCause = cause
	c.failed = true // The charge ends only once the call is collected, so it must not be reused.
	quota.AddUntilCollected(c.Quota, c, causeSize)
	return cause
}
