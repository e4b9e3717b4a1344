package fault

import (
	"errors"
	"fmt"
	"strings"
)

// This file is the one place that gives a call its role.

// Role is what a call had to do with a crash.
type Role int

// The roles.
const (
	// Unrelated is for a device's status, and for data that was lost in an earlier crash.
	Unrelated Role = iota
	Bystander
	Culprit
	// Dependent waited on work that was lost.
	Dependent
)

func (c *Crash) blames(call any) bool { return c.Culprit != nil && c.Culprit == call }

// SeenBy returns the crash as a call sees it that was using the device.
func (c *Crash) SeenBy(call any) error {
	switch {
	case !c.blames(call):
		return &Loss{Crash: c, Role: Bystander}
	case c.BadWeights != nil:
		return c.BadWeights
	default:
		return &Loss{Crash: c, Role: Culprit}
	}
}

// Interrupted returns the end of a device as a call sees it that was using the device.
func Interrupted(loss error, call any) error {
	if crashed, ok := errors.AsType[*Loss](loss); ok {
		return crashed.SeenBy(call)
	}
	return loss
}

// Assign returns an error as a call should report it, whichever way the crash in it has reached the call: from its own
// work, through a fence, or in memory that was lost. usedDevice tells whether the call was using a device when that
// crashed, and may be nil if it has used none.
func Assign(err error, call any, usedDevice func(*Crash) bool) error {
	loss, ok := errors.AsType[*Loss](err)
	if !ok || errors.Is(err, ErrStateLost) {
		return err
	}
	guilty := loss.blames(call)
	switch {
	case guilty && loss.BadWeights != nil:
		return loss.BadWeights
	case guilty && loss.Role != Culprit:
		return recast(err, loss, Culprit)
	case !guilty && loss.Role == Culprit:
		return recast(err, loss, Dependent)
	case loss.Role == Unrelated && usedDevice != nil && usedDevice(loss.Crash):
		return recast(err, loss, Bystander)
	}
	return err
}

// LostTensor is the error of using a tensor whose device has crashed since it was made.
func LostTensor(loss error) error { return fmt.Errorf("%s%w", lostTensorAdvice, loss) }

const lostTensorAdvice = "the tensor was lost with its device's process; make it again: "

// recastError is an error whose loss has another role. It keeps what had been wrapped around that, such as the
// module's stack or an error of the application's.
type recastError struct {
	text     string
	loss     *Loss
	original error
}

func recast(err error, old *Loss, role Role) error {
	loss := &Loss{Crash: old.Crash, Role: role}
	text := strings.NewReplacer(lostTensorAdvice, "", old.Error(), loss.Error()).Replace(err.Error())
	return &recastError{text, loss, err}
}

func (e *recastError) Error() string   { return e.text }
func (e *recastError) Unwrap() []error { return []error{e.loss, e.original} }
