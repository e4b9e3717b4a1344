package cpu

import (
	"errors"

	"github.com/ireerun/ireerun/core/hal"
)

// memoryFault is the panic that debug.SetPanicOnFault makes of a bad access.
type memoryFault interface{ Addr() uintptr }

// faultError is an error that still tells the fault's address.
type faultError struct {
	error
	memoryFault
}

func (e faultError) Unwrap() error { return e.error }

// catchPanic, when deferred, turns a kernel's panic into an error. A kernel that faulted may have written anywhere
// first, so that error ends the process.
func catchPanic(kernel *Kernel, err *error) {
	switch panicked := recover().(type) {
	case nil:
	case memoryFault:
		lost := hal.Errorf(hal.DeviceLost, "the kernel %s had a memory fault at address %#x", kernel.Name, panicked.Addr())
		*err = faultError{lost, panicked}
	default:
		*err = hal.Errorf(hal.Internal, "panic in the kernel %s: %v", kernel.Name, panicked)
	}
}

// isFault reports whether an error ends the process. No other error may hide such a one.
func isFault(err error) bool { return errors.Is(err, hal.DeviceLost) }
