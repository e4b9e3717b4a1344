package program

import (
	"errors"

	"github.com/ireerun/ireerun/core/internal/fault"
)

// assignRole says what the call had to do with the crash that err may be about, whichever way that reached it.
func (call *Invocation) assignRole(err error) error {
	return fault.Assign(err, &call.host.Call, call.ranDuring)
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
