package jit

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/sdk/internal/native"
)

// Compile gives machine code to m's functions, which must not be running. After free, they must not run again.
// On a CPU that lacks what the code needs it does nothing.
func Compile(m *bytecode.Module) (free func() error, err error) {
	if !Supported() {
		return nothingToFree, nil
	}
	code, functions := translate(m)
	if len(functions) == 0 {
		return nothingToFree, nil
	}
	mapping, err := native.Map(len(code))
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes for machine code: %w", len(code), err)
	}
	copy(mapping, code)
	if err := native.Protect(mapping, native.Read|native.Execute); err != nil {
		_ = native.Unmap(mapping)
		return nil, fmt.Errorf("making machine code executable: %w", err)
	}
	for _, function := range functions {
		entries := make([]uintptr, len(function.entries))
		for pc, offset := range function.entries {
			if offset != 0 {
				entries[pc] = uintptr(unsafe.Pointer(&mapping[offset]))
			}
		}
		function.f.Native = &bytecode.Native{Entries: entries, Accesses: function.accesses, Run: call}
	}
	return func() error { return native.Unmap(mapping) }, nil
}

// Supported reports whether Compile can do anything here.
func Supported() bool {
	return native.Supported && cpu.X86.HasAVX2 && cpu.X86.HasFMA && cpu.X86.HasBMI1 && cpu.X86.HasBMI2
}

func nothingToFree() error { return nil }

//go:noescape
func call(entry uintptr, slots unsafe.Pointer, views *bytecode.View) int
