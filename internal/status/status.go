// Package status classifies errors with the codes that IREE modules use.
//
// An error's text never holds its code, so wrapping does not repeat it. The public API puts it in front once.
package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// Code is the kind of a failure. It is itself an error, to be the target of [errors.Is].
type Code uint32

// Codes up to Incompatible have IREE's numbers. The rest are ireerun's own.
const (
	OK Code = iota
	Cancelled
	Unknown
	InvalidArgument
	DeadlineExceeded
	NotFound
	AlreadyExists
	PermissionDenied
	ResourceExhausted
	FailedPrecondition
	Aborted
	OutOfRange
	Unimplemented
	Internal
	Unavailable
	DataLoss
	Unauthenticated
	Deferred
	Incompatible

	Deadlock   Code = 30
	DeviceLost Code = 31
	Forbidden  Code = 32
)

var names = map[Code]string{
	OK: "OK", Cancelled: "CANCELLED", Unknown: "UNKNOWN", InvalidArgument: "INVALID_ARGUMENT",
	DeadlineExceeded: "DEADLINE_EXCEEDED", NotFound: "NOT_FOUND", AlreadyExists: "ALREADY_EXISTS",
	PermissionDenied: "PERMISSION_DENIED", ResourceExhausted: "RESOURCE_EXHAUSTED",
	FailedPrecondition: "FAILED_PRECONDITION", Aborted: "ABORTED", OutOfRange: "OUT_OF_RANGE",
	Unimplemented: "UNIMPLEMENTED", Internal: "INTERNAL", Unavailable: "UNAVAILABLE", DataLoss: "DATA_LOSS",
	Unauthenticated: "UNAUTHENTICATED", Deferred: "DEFERRED", Incompatible: "INCOMPATIBLE",
	Deadlock: "DEADLOCK", DeviceLost: "DEVICE_LOST", Forbidden: "FORBIDDEN",
}

// Error returns the code's name, such as RESOURCE_EXHAUSTED.
func (c Code) Error() string {
	if name, ok := names[c]; ok {
		return name
	}
	return fmt.Sprintf("STATUS_%d", uint32(c))
}

// Coder is an error that knows its code.
type Coder interface {
	error
	StatusCode() Code
}

// StatusCode makes a bare code a [Coder].
func (c Code) StatusCode() Code { return c }

type coded struct {
	code Code
	err  error
}

func (e *coded) Error() string        { return e.err.Error() }
func (e *coded) Unwrap() error        { return e.err }
func (e *coded) StatusCode() Code     { return e.code }
func (e *coded) Is(target error) bool { return Matches(e.code, target) }

// Errorf formats an error as [fmt.Errorf] does and gives it a code.
func Errorf(code Code, format string, args ...any) error {
	return &coded{code, fmt.Errorf(format, args...)}
}

// Matches reports whether target stands for code. It is the Is method of every [Coder].
//
//nolint:errorlint // These are the comparisons that errors.Is delegates.
func Matches(code Code, target error) bool {
	switch target {
	case context.Canceled:
		return code == Cancelled
	case context.DeadlineExceeded:
		return code == DeadlineExceeded
	}
	return target == code
}

// Of returns the outermost code in err's chain: OK for nil, and Unknown if there is none.
func Of(err error) Code {
	if err == nil {
		return OK
	}
	if coder, ok := errors.AsType[Coder](err); ok {
		return cmp.Or(coder.StatusCode(), Unknown) // An error never has the code of success.
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return DeadlineExceeded
	case errors.Is(err, context.Canceled):
		return Cancelled
	}
	return Unknown
}

// FromContext returns why ctx ended, with its cause, as a Cancelled or DeadlineExceeded error. It is nil while ctx lives.
func FromContext(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	return &coded{Of(ctx.Err()), context.Cause(ctx)}
}
