package loader

import (
	"cmp"
	"slices"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/dylib"
)

// errorCodes are those of the header, which gives them hal's numbers.
var errorCodes = []hal.Code{
	hal.Cancelled, hal.InvalidArgument, hal.NotFound, hal.ResourceExhausted, hal.FailedPrecondition, hal.OutOfRange,
	hal.Unimplemented, hal.Internal, hal.Unavailable, hal.Incompatible, hal.DeviceLost,
}

// call calls a function whose last argument is an error, and which returns a code. It adds that argument.
func call(name string, function dylib.Function, args ...uintptr) error {
	code, failure := callForCode(function, args...)
	return failure.result(name, code)
}

// callForCode is call for a function that may decline.
func callForCode(function dylib.Function, args ...uintptr) (uint32, *cError) {
	var a arguments
	defer a.release()
	failure := &cError{size: sizeOf[cError]()}
	code := uint32(function.Call(append(args, pin(&a, failure))...))
	return code, failure
}

// result returns the error of the named function, or nil if its code is that of success.
func (e *cError) result(name string, code uint32) error {
	if code == codeOK {
		return nil
	}
	message := cmp.Or(dylib.Text(e.message[:]), "the driver's "+name+" failed, and gave no message")
	if !slices.Contains(errorCodes, hal.Code(code)) {
		return hal.Errorf(hal.Internal, "%s (%s returned %d, which is none of its codes in ireerun_driver.h)", message, name, int32(code))
	}
	return hal.Errorf(hal.Code(code), "%s", message)
}

// resultOfWork is result with the command that failed, if the library names one that the submission has.
func (e *cError) resultOfWork(name string, code uint32, work *hal.Submission) error {
	err := e.result(name, code)
	if err == nil || e.command == 0 || int(e.command) > len(work.Commands) {
		return err
	}
	located := &hal.CommandError{Command: int(e.command) - 1, Err: err}
	if e.hasWorkgroup != 0 {
		located.Workgroup = new(e.workgroup)
	}
	return located
}
