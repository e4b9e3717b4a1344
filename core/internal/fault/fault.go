// Package fault has the errors that carry details, and their wording.
package fault

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ireerun/ireerun/internal/status"
)

// ErrStateLost marks the refusal to call a module whose state may be half updated.
var ErrStateLost = errors.New("the module's state is lost")

// Place is where in its work a device was. Any part may be unknown.
type Place struct {
	Executable, Dispatch string
	Workgroup            *[3]uint32
	// Transfer is "fill" or "copy", if the command was no dispatch.
	Transfer string
}

// Describe is empty if nothing is known.
func (p Place) Describe() string {
	if p.Dispatch == "" {
		if p.Transfer == "" {
			return ""
		}
		return "a " + p.Transfer
	}
	text := "dispatch " + p.Dispatch
	if p.Executable != "" {
		text += " of executable " + p.Executable
	}
	if w := p.Workgroup; w != nil {
		text += fmt.Sprintf(", workgroup (%d, %d, %d)", w[0], w[1], w[2])
	}
	return text
}

// Command is work that a living device failed, or was not given.
type Command struct {
	Device string
	Place
	Err error
}

func (e *Command) Error() string {
	if place := e.Describe(); place != "" {
		return fmt.Sprintf("%s: %v\n  on device %s", place, e.Err, e.Device)
	}
	return fmt.Sprintf("device %s: %v", e.Device, e.Err)
}

func (e *Command) Unwrap() error { return e.Err }

// OutOfMemory is an allocation or a mapping that failed.
type OutOfMemory struct {
	Device                  string
	Requested, InUse, Limit int64
	// Err is nil if the limit refused it.
	Err error
}

func (e *OutOfMemory) Error() string {
	text := "device " + e.Device + " is out of memory: "
	if e.Requested > 0 {
		text += Bytes(e.Requested) + " asked for, "
	}
	text += fmt.Sprintf("%s in use, limit %s", Bytes(e.InUse), Bytes(e.Limit))
	if e.Err != nil {
		return fmt.Sprintf("%s: %v", text, e.Err)
	}
	return text + "; use smaller inputs, close tensors, or raise the device's memory_limit"
}

func (e *OutOfMemory) Unwrap() error { return e.Err }

// StatusCode implements [status.Coder].
func (e *OutOfMemory) StatusCode() status.Code { return status.ResourceExhausted }

// Bytes spells a size exactly, and also roundly if it is large.
func Bytes(size int64) string {
	if size < 1024 {
		return fmt.Sprintf("%d bytes", size)
	}
	return fmt.Sprintf("%d bytes (%s)", size, humanize.IBytes(uint64(size)))
}

// Deadlock is a wait that nothing can end.
type Deadlock struct{ Chain []string }

func (e *Deadlock) Error() string { return "a wait can never end: " + strings.Join(e.Chain, ";\n  ") }

// StatusCode implements [status.Coder].
func (e *Deadlock) StatusCode() status.Code { return status.Deadlock }

// Crash is the end of a plugin process.
type Crash struct {
	Device string
	// Cause is a clause such as "driver local-task died of SIGSEGV at address 0x8".
	Cause   string
	Signal  string
	Address uint64
	// Code is what the culprit is told in place of a lost device, or is 0. SystemCall is the one that was forbidden.
	Code       status.Code
	SystemCall string
	Place
	// Request is the control request that caused it, or is empty.
	Request      string
	Hint, Stderr string
	// Culprit identifies the call whose work or request caused it, or is nil.
	Culprit any
	// BadWeights is set if a file that the culprit's work was reading has changed. That is then the first cause.
	BadWeights error
}

// Activity returns a phrase such as "while running a copy", or is empty if nothing is known.
func (c *Crash) Activity() string {
	if c.Request != "" {
		return "while serving " + c.Request
	}
	if place := c.Describe(); place != "" {
		return "while running " + place
	}
	return ""
}

// Loss is a crash as one call saw it.
type Loss struct {
	*Crash
	Role Role
}

func (e *Loss) Error() string {
	lines := []string{fmt.Sprintf("device %s: %s", e.Device, e.Cause)}
	if activity := e.Activity(); activity != "" {
		lines = append(lines, activity)
	}
	if e.Hint != "" && e.Role != Bystander {
		lines = append(lines, e.Hint)
	}
	switch e.Role {
	case Culprit:
		lines = append(lines, "this call caused the crash")
	case Bystander:
		lines = append(lines, "this call was a bystander")
	case Dependent:
		lines = append(lines, "this call waited on work that was lost in the crash")
	case Unrelated:
	}
	if e.Stderr != "" {
		lines = append(lines, "its stderr: "+strings.ReplaceAll(e.Stderr, "\n", "\n    "))
	}
	return strings.Join(lines, "\n  ")
}

// StatusCode implements [status.Coder].
func (e *Loss) StatusCode() status.Code {
	if e.Code != status.OK && (e.Role == Culprit || e.Role == Dependent) {
		return e.Code
	}
	return status.DeviceLost
}

// Is holds for a lost device, whatever the code.
func (e *Loss) Is(target error) bool { return status.Matches(status.DeviceLost, target) }
