//go:build amd64

package native

import "syscall"

// systemVMark is set in the address of a function that follows the System V convention. The assembly knows it too.
const systemVMark = 1 << 63

// The addresses of the functions with Windows' convention that the assembly defines.
var callSystemVAddress, windowsImportThunkAddress, windowsAllocatorControlAddress uintptr

// Function returns the form in which code at an address is called: by [Call], in a [Run], or as a kernel's import.
func (c Convention) Function(address uintptr) uintptr {
	if c == Embedded && address != 0 {
		return address | systemVMark
	}
	return address
}

// ImportThunk is the function through which a kernel calls its imports, whichever convention those have.
func (c Convention) ImportThunk() uintptr {
	if c == Embedded {
		return importThunkAddress
	}
	return windowsImportThunkAddress
}

func (c Convention) allocatorControl() uintptr {
	if c == Embedded {
		return allocatorControlAddress
	}
	return windowsAllocatorControlAddress
}

// Call runs a C function with up to four arguments on the operating system thread's own stack.
//
//go:uintptrescapes
func Call(function uintptr, arguments ...uintptr) uintptr {
	var a [4]uintptr
	copy(a[:], arguments)
	target, systemV := function, function&^systemVMark
	if systemV != function {
		target = callSystemVAddress
	}
	result, _, _ := syscall.SyscallN(target, a[0], a[1], a[2], a[3], systemV)
	return result
}
