// Package trust adds protections to devices, and keeps the command from running, on the way to a sandbox, what that sandbox is meant for.
package trust

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/status"
)

// Protections are those that a user has asked for, beyond the devices' own settings.
type Protections struct{ Sandbox, ZeroMemory, GuardBuffers bool }

// Apply adds them to the devices and their fallbacks.
func (p Protections) Apply(devices []core.DeviceConfig) {
	for i := range devices {
		d := &devices[i]
		d.Sandbox = d.Sandbox || p.Sandbox
		d.ZeroMemory = d.ZeroMemory || p.ZeroMemory
		d.GuardBuffers = d.GuardBuffers || p.GuardBuffers
		d.InProcess = d.InProcess && !p.Sandbox && !p.GuardBuffers
		p.Apply(d.Fallback)
	}
}

// Sandboxed reports whether any of the devices or their fallbacks is.
func Sandboxed(devices []core.DeviceConfig) bool {
	return slices.ContainsFunc(devices, func(d core.DeviceConfig) bool { return d.Sandbox || Sandboxed(d.Fallback) })
}

// CheckModel refuses to compile a file for sandboxed devices if merely reading it can run its code.
func CheckModel(path string, devices []core.DeviceConfig) error {
	if !Sandboxed(devices) || !strings.EqualFold(filepath.Ext(path), ".pt2") {
		return nil
	}
	return status.Errorf(status.FailedPrecondition, "reading %s can run any code, and the sandbox does not cover compiling; "+
		"if you trust the file, make a module of it with ireerun compile, and give that instead", path)
}
