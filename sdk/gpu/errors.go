package gpu

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/gpu/internal/abi"
)

// callError is a failed call of the library.
type callError struct {
	result  Result
	message string
}

func (e *callError) Error() string { return e.message }

// resultOf returns the result of the call that err reports, or Success if it reports none.
func resultOf(err error) Result {
	if failed, ok := errors.AsType[*callError](err); ok {
		return failed.result
	}
	return abi.Success
}

// check turns a result into an error that has the call's name, and the result's name, number and description.
func (l *Library) check(symbol string, result Result) error {
	if result == abi.Success {
		return nil
	}
	var name, text string
	if l.vendor.ResultText != nil {
		name, text = l.vendor.ResultText(l, result)
	}
	message := fmt.Sprintf("%s failed with %s (%d)", symbol, name, result)
	if name == "" {
		message = fmt.Sprintf("%s failed with the unknown code %d", symbol, result)
	} else if text != "" && text != name {
		message += ": " + text
	}
	if hint := l.vendor.Hints[result]; hint != "" {
		message += "; " + hint
	}
	return hal.Errorf(l.classify(result, name != ""), "%w", &callError{result, message})
}

func (l *Library) classify(result Result, known bool) hal.Code {
	switch result {
	case abi.OutOfMemory:
		return hal.ResourceExhausted
	case abi.NotSupported:
		return hal.Unimplemented
	case abi.NoDevice:
		return hal.Unavailable
	case abi.NoBinaryForGPU:
		return hal.Incompatible
	case abi.InvalidValue, abi.InvalidImage, abi.InvalidKernelFile:
		return hal.InvalidArgument
	case abi.NotFound:
		return hal.NotFound
	}
	switch {
	case slices.Contains(l.vendor.Sticky, result):
		return hal.DeviceLost
	case known && result != abi.Unknown:
		return hal.Internal
	}
	return codeUnknown
}

// codeUnknown is UNKNOWN.
const codeUnknown hal.Code = 2

// bytesText gives a size exactly, and also for people.
func bytesText[T int | int64 | uint64](size T) string {
	if size < 1024 {
		return fmt.Sprintf("%d bytes", size)
	}
	return fmt.Sprintf("%d bytes (%s)", size, humanize.IBytes(uint64(size)))
}
