package program

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/sched"
)

// state says who may use the globals of an instance, and whether they can be trusted.
type state struct {
	// lock admits one call at a time to an initializer, and to every function of a stateful module.
	lock *sched.StateLock
	// changed is set once the globals may differ from what the initializers would make again.
	changed atomic.Bool
	// invalid has the first failure that may have left an update half done.
	invalid atomic.Pointer[error]
	// invalidate sets that. It is made once, so that giving it to a call allocates nothing.
	invalidate func(cause error)
}

func newState(lock *sched.StateLock) *state {
	s := &state{lock: lock}
	s.invalidate = func(cause error) { s.invalid.CompareAndSwap(nil, &cause) }
	return s
}

// err returns the failure that invalidated the state, or nil.
func (s *state) err() error {
	if cause := s.invalid.Load(); cause != nil {
		return *cause
	}
	return nil
}

// check refuses state that is not whole. lost is why a device that the globals refer to is gone, or nil.
func (s *state) check(lost error) error {
	cause := s.err()
	if cause == nil {
		if lost == nil || !s.changed.Load() {
			return lost // If there was a loss, running the initializers again makes up for it.
		}
		cause = lost
	}
	if loss, ok := errors.AsType[*fault.Loss](cause); ok {
		cause = &fault.Loss{Crash: loss.Crash} // The blame was an earlier call's.
	}
	return fmt.Errorf("%w, so it takes no calls until it is reset; the first cause was: %w", fault.ErrStateLost, cause)
}
