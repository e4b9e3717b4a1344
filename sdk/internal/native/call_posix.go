//go:build (linux || darwin) && (amd64 || arm64)

package native

import "github.com/ebitengine/purego"

// Function returns the form in which code at an address is called. Here the conventions are the same, so that is the address.
func (Convention) Function(address uintptr) uintptr { return address }

// ImportThunk is the function through which a kernel calls its imports.
func (Convention) ImportThunk() uintptr { return importThunkAddress }

func (Convention) allocatorControl() uintptr { return allocatorControlAddress }

// Call runs a C function on the operating system thread's own stack.
//
//go:uintptrescapes
func Call(function uintptr, arguments ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, arguments...)
	return result
}
