//go:build !linux || ireerun_portable

package platform

import "errors"

// Discards is whether [Discard] and [UseHugePages] do anything. If not, shared memory is held whole until it is closed.
const Discards = false

// Discard does nothing here.
func Discard([]byte) {}

// UseHugePages does nothing here.
func UseHugePages([]byte) {}

// ForbidWrites serves only the sandbox.
func ForbidWrites(File) error { return errors.ErrUnsupported }

// ReadOnly serves only the sandbox.
func ReadOnly(File) (File, error) { return nil, errors.ErrUnsupported }

// Remap serves only the sandbox.
func Remap([]byte, File) error { return errors.ErrUnsupported }
