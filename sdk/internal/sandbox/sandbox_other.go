//go:build !linux || !(amd64 || arm64)

package sandbox

import (
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// Prepare always fails.
func (Process) Prepare(hal.Needs, *platform.Channel) error {
	return errUnavailable("it needs Linux on x86-64 or arm64")
}

// Enter always fails.
func (p Process) Enter(needs hal.Needs, _ wire.Bounds, _ int, host *platform.Channel) error {
	return p.Prepare(needs, host)
}
