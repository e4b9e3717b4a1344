package core

import (
	"errors"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// The kinds of error, for [errors.Is].
const (
	// ErrInvalidArgument is for bad input: an argument, a setting or a damaged file.
	ErrInvalidArgument = status.InvalidArgument
	// ErrNotFound is for an unknown file, function, driver or parameter.
	ErrNotFound = status.NotFound
	// ErrIncompatible is for a module that was built for another device or runtime.
	ErrIncompatible = status.Incompatible
	// ErrOutOfMemory is RESOURCE_EXHAUSTED. A failed allocation carries a [*MemoryError].
	ErrOutOfMemory = status.ResourceExhausted
	// ErrOutOfRange is for an access or a dispatch past a bound.
	ErrOutOfRange = status.OutOfRange
	// ErrDeviceLost is for a plugin that died, and for what was lost with it. It carries a [*CrashError].
	ErrDeviceLost = status.DeviceLost
	// ErrForbidden is for a call whose kernel tried what its sandbox forbids. The plugin is killed for that, so the error
	// also matches [ErrDeviceLost], and carries a [*CrashError]. So does the [ErrOutOfRange] of a guarded buffer.
	ErrForbidden = status.Forbidden
	// ErrUnavailable is for a device that cannot be started.
	ErrUnavailable = status.Unavailable
	// ErrDeadlock is for a wait that nothing can end. It carries a [*DeadlockError].
	ErrDeadlock = status.Deadlock
	// ErrDeadlineExceeded and ErrCancelled also match the errors of package context.
	ErrDeadlineExceeded = status.DeadlineExceeded
	ErrCancelled        = status.Cancelled
	// ErrFailedPrecondition is for the use of something closed, and for a missed expectation of the check module.
	ErrFailedPrecondition = status.FailedPrecondition
	// ErrDataLoss is for a file of a module or its weights that has been changed in place, or cannot be read or written.
	ErrDataLoss = status.DataLoss
	// ErrPermissionDenied is for a file that may not be opened, a write to a constant, or a plugin that fails its pin.
	ErrPermissionDenied = status.PermissionDenied
	// ErrUnimplemented is for something that ireerun or a driver does not do, or not on this platform.
	ErrUnimplemented = status.Unimplemented
	// ErrInternal is for a failure inside a driver or a kernel, and for a panic in a host function.
	ErrInternal = status.Internal
	// ErrAborted is for a fence that was failed with no cause, and for a call whose goroutine has ended.
	ErrAborted = status.Aborted
	// ErrUnknown is for an error of a host function, a driver or the application that has no code.
	ErrUnknown = status.Unknown
	// These three come only from a module, a driver or the application.
	ErrAlreadyExists   = status.AlreadyExists
	ErrUnauthenticated = status.Unauthenticated
	ErrDeferred        = status.Deferred
)

// ErrStateLost marks the refusal to call a module whose state a failed call may have left half updated.
// The error also wraps that first failure, and has its code. [Module.Reset] starts afresh.
var ErrStateLost = fault.ErrStateLost

// Error is every error that this package returns. An application may make one with only a Code, to fail a fence or a
// host function with that code.
type Error struct {
	// Code is the kind of failure. Its number is IREE's, where IREE has one.
	Code hal.Code
	// Stack is where the module's code was, innermost first, if it was running.
	Stack []vm.Frame

	cause  error
	detail error
}

// Error returns the code's name and the first cause, then any further lines that locate it.
func (e *Error) Error() string { return e.code().Error() + ": " + e.text() }

func (e *Error) code() hal.Code {
	if e == nil || e.Code == status.OK {
		return status.Unknown
	}
	return e.Code
}

func (e *Error) text() string {
	switch {
	case e == nil:
		return "the application gave a nil *core.Error as an error"
	case e.cause == nil:
		return "the application gave no cause"
	}
	return e.cause.Error()
}

// Unwrap gives [errors.Is] and [errors.As] the cause and its details.
func (e *Error) Unwrap() []error {
	if e == nil || e.cause == nil {
		return []error{e.code()}
	}
	if e.detail == nil {
		return []error{e.cause}
	}
	return []error{e.detail, e.cause}
}

// Is reports whether target stands for e's code.
func (e *Error) Is(target error) bool { return status.Matches(e.code(), target) }

// CrashError describes the death of a plugin process, as one call saw it.
type CrashError struct {
	Device string
	// Signal is a name such as "SIGSEGV", or empty. Address is that of a bad access, or 0.
	Signal  string
	Address uint64
	// SystemCall is the name of the one that a sandbox forbade, such as "openat", or empty.
	SystemCall string
	// Executable, Dispatch and Workgroup say what was running, as far as is known.
	Executable, Dispatch string
	Workgroup            *[3]uint32
	// Stderr is the last of what the plugin wrote there, without any stack dump.
	Stderr string
	// Culprit is true if this call's work caused the crash. [Fence.Wait] speaks for the work that failed first.
	Culprit bool
	// Retryable is true for a bystander that left no state half updated. Repeat it with arguments from host memory:
	// a [Tensor] is lost with its device's process. A fence's error does not know of state: for a stateful module, also
	// ask [Module.Prepare], which returns [ErrStateLost] if it must be reset.
	Retryable bool

	text string
}

func (e *CrashError) Error() string {
	if e == nil || e.text == "" {
		return "a plugin crashed"
	}
	return e.text
}

// DispatchError describes a kernel that failed, or a dispatch that was refused, on a device that lives on.
type DispatchError struct {
	Device, Executable, Dispatch string
	// Workgroup is nil if it is not known.
	Workgroup *[3]uint32

	text string
}

func (e *DispatchError) Error() string {
	if e == nil || e.text == "" {
		return "a dispatch failed"
	}
	return e.text
}

// MemoryError describes an allocation or mapping that failed. Sizes are in bytes.
type MemoryError struct {
	Device                  string
	Requested, InUse, Limit int64

	text string
}

func (e *MemoryError) Error() string {
	if e == nil || e.text == "" {
		return "a device is out of memory"
	}
	return e.text
}

// DeadlockError describes a wait that nothing can end.
type DeadlockError struct {
	// Chain has a sentence for each fence on the way: who waits for it, where it was made, and who was to signal it.
	Chain []string

	text string
}

func (e *DeadlockError) Error() string {
	if e == nil || e.text == "" {
		return "a wait can never end"
	}
	return e.text
}

// public gives an internal error the form that applications see.
func public(err error) error {
	if err == nil {
		return nil
	}
	result := &Error{Code: status.Of(err), cause: err, detail: detailOf(err)}
	if guest, ok := errors.AsType[*vm.Error](err); ok && guest != nil {
		result.Stack = guest.Stack
	}
	return result
}

// private is the inverse of public, for an error that the application hands back.
func private(err error) error {
	if e, ok := err.(*Error); ok { //nolint:errorlint // A wrapped one keeps its text.
		return handedBack{e}
	}
	return err
}

// handedBack is an [Error] whose text leaves out its code, which public will put in front again.
type handedBack struct{ err *Error }

func (h handedBack) Error() string        { return h.err.text() }
func (h handedBack) Unwrap() error        { return h.err }
func (h handedBack) StatusCode() hal.Code { return h.err.code() }

func detailOf(err error) error {
	if e, ok := errors.AsType[*fault.Loss](err); ok {
		blameless := e.Role == fault.Bystander || e.Role == fault.Unrelated
		return &CrashError{
			Device:     e.Device,
			Signal:     e.Signal,
			Address:    e.Address,
			SystemCall: e.SystemCall,
			Executable: e.Executable,
			Dispatch:   e.Dispatch,
			Workgroup:  e.Workgroup,
			Stderr:     e.Stderr,
			Culprit:    e.Role == fault.Culprit,
			Retryable:  blameless && !errors.Is(err, ErrStateLost),
			text:       e.Error(),
		}
	}
	if e, ok := errors.AsType[*fault.OutOfMemory](err); ok {
		return &MemoryError{Device: e.Device, Requested: e.Requested, InUse: e.InUse, Limit: e.Limit, text: e.Error()}
	}
	if e, ok := errors.AsType[*fault.Deadlock](err); ok {
		return &DeadlockError{Chain: e.Chain, text: e.Error()}
	}
	if e, ok := errors.AsType[*fault.Command](err); ok && e.Dispatch != "" {
		return &DispatchError{
			Device: e.Device, Executable: e.Executable, Dispatch: e.Dispatch, Workgroup: e.Workgroup, text: e.Error(),
		}
	}
	return nil
}

func invalid(format string, args ...any) error {
	return status.Errorf(status.InvalidArgument, format, args...)
}
