package hal

import "github.com/ireerun/ireerun/internal/status"

// Code is the kind of a failure. It is an error itself, so errors.Is(err, ResourceExhausted) works.
type Code = status.Code

// The codes that a driver reports. Callers see the same code.
const (
	Cancelled          = status.Cancelled
	InvalidArgument    = status.InvalidArgument
	NotFound           = status.NotFound
	ResourceExhausted  = status.ResourceExhausted
	FailedPrecondition = status.FailedPrecondition
	OutOfRange         = status.OutOfRange
	Unimplemented      = status.Unimplemented
	Internal           = status.Internal
	Unavailable        = status.Unavailable
	// Incompatible is for code that was built for another device.
	Incompatible = status.Incompatible
	// DeviceLost is for a fault that only a new process can clear.
	DeviceLost = status.DeviceLost
)

// Errorf formats an error as [fmt.Errorf] does and gives it a code. An error without one arrives as UNKNOWN.
func Errorf(code Code, format string, args ...any) error { return status.Errorf(code, format, args...) }

// CommandError says where in a submission an error arose. Core adds the names of the device, executable and export.
type CommandError struct {
	// Command is an index into [Submission.Commands].
	Command int
	// Workgroup is nil if it is not known.
	Workgroup *[3]uint32
	Err       error
}

func (e *CommandError) Error() string {
	if e.Unwrap() == nil {
		return "a command failed"
	}
	return e.Err.Error()
}

func (e *CommandError) Unwrap() error {
	if e == nil {
		return nil
	}
	return e.Err
}
