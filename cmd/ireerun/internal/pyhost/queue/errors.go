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
	// model is that of the later call.
	model *Model
}

// IsInherited reports whether a call failed only because an earlier one did.
func IsInherited(err error) bool {
	_, ok := errors.AsType[*inherited](err)
	return ok
}

// LostState reports whether an error says that the state of the call's own model is lost.
func LostState(err error) bool {
	if e, ok := errors.AsType[*inherited](err); ok && (e.state || e.model != e.origin.model) {
		return e.state
	}
	return errors.Is(err, core.ErrStateLost)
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
