package program

import (
	"errors"

	"github.com/ireerun/ireerun/core/internal/fault"
)

// assignRole says what the call had to do with the crash that err may be about, whichever way that reached it.
func (call *Invocation) assignRole(err error) error {
	loss, ok := errors.AsType[*fault.Loss](err)
	if !ok || errors.Is(err, fault.ErrStateLost) {
		return err
	}
	self := &call.host.Call
	switch {
	case loss.Role != fault.Culprit && loss.Culprit == any(self):
		return &fault.Loss{Crash: loss.Crash, Role: fault.Culprit, Call: self}
	case loss.Role == fault.Unrelated && call.ranDuring(loss.Crash):
		return &fault.Loss{Crash: loss.Crash, Role: fault.Bystander, Call: self}
	default:
		return fault.AsSeenBy(err, self)
	}
}

// ranDuring reports whether the crash ended a session that the call was using, as opposed to an earlier one.
func (call *Invocation) ranDuring(crash *fault.Crash) bool {
	if call.inst == nil {
		return false
	}
	for s := range call.inst.env.Sessions {
		if own, ok := errors.AsType[*fault.Loss](s.Err()); ok && own.Crash == crash {
			return true
		}
	}
	return false
}
