//go:build !amd64

package jit

import "github.com/ireerun/ireerun/internal/bytecode"

// Compile does nothing: on this platform every function is interpreted.
func Compile(*bytecode.Module) (free func() error, err error) {
	return func() error { return nil }, nil
}

// Supported reports whether Compile can do anything here.
func Supported() bool { return false }
