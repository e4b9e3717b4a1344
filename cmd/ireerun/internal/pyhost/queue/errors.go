package queue

import (
	"errors"

	"github.com/ireerun/ireerun/core"
)

// inherited is the failure of an earlier call, as a later one reports it.
type inherited struct {
	// origin is the call that failed first, so a chain of any length gives a short error.
	origin *Call
	// state is set if the later call would have run on the state that an earlier one should have left.
	state bool
}

// IsInherited reports whether a call failed only because an earlier one did.
func IsInherited(err error) bool {
	_, ok := errors.AsType[*inherited](err)
	return ok
}

// origin returns the call whose own failure is that of c.
func (c *Call) origin() *Call {
	if e, ok := errors.AsType[*inherited](c.err); ok {
		return e.origin
	}
	return c
}

func (e *inherited) Error() string {
	text := e.origin.err.Error() + "\n  all that was in an earlier call of " + e.origin.function
	if e.state {
		return text + ", so the model's state lacks a step; reset the model"
	}
	return text + ", on which this one depends"
}

func (e *inherited) Unwrap() error { return e.origin.err }

func (e *inherited) Is(target error) bool { return e.state && target == core.ErrStateLost }
