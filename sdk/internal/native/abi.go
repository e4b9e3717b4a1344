// Package native runs machine code without cgo: on guarded stacks, in mapped memory and from system libraries.
// It holds all that is particular to the operating system, and the assembly of the calling convention.
// The ends of its files' names mean what they do in internal/platform.
package native

import (
	"errors"
	"structs"
	"unsafe"
)

// ErrUnsupported is what everything here returns on a platform that cannot run kernels.
var ErrUnsupported = errors.New("CPU kernels run only on Linux and macOS, on x86-64 and arm64, and on Windows, on x86-64")

// Convention is how a library's functions are called. The two differ only on Windows.
type Convention int

const (
	// System is that of the libraries which the system's loader loads.
	System Convention = iota
	// Embedded is that of IREE's embedded ELF libraries, which is Linux's on every system.
	Embedded
)

// Environment is a kernel's first argument.
type Environment struct {
	_              structs.HostLayout
	Constants      *uint32
	ImportThunk    uintptr
	Imports        *uintptr
	ImportContexts *uintptr
	Processor      [8]uint64
}

// DispatchState is a kernel's second argument. The third is the start of a lane.
// Its addresses are not pointers, because a stale one outlives the mapping that it was in.
type DispatchState struct {
	_              structs.HostLayout
	SizeX, SizeY   uint32
	SizeZ          uint16
	ConstantCount  uint16
	CountX, CountY uint32
	CountZ         uint16
	MaxConcurrency uint8
	BindingCount   uint8
	Constants      uintptr
	Bindings       uintptr
	BindingLengths uintptr
}

// Run is consecutive workgroups of one dispatch, with X the fastest axis.
type Run struct {
	_           structs.HostLayout
	Entry       uintptr
	Environment uintptr
	// Count is at least 1.
	Count uint64
	// X, Y and Z are the first workgroup. Command goes to the lane with them.
	X, Y, Z, Command uint32
	State            DispatchState
}

// Allocator is the memory allocator that an executable plugin is given.
type Allocator struct {
	_       structs.HostLayout
	heap    *heap
	control uintptr
}

// heap is the C library's allocator.
type heap struct {
	_                     structs.HostLayout
	calloc, realloc, free uintptr
}

// NewAllocator returns an allocator over the C library's heap, for code of that convention to call.
func (c Convention) NewAllocator() (*Allocator, error) {
	var functions heap
	for name, address := range map[string]*uintptr{"calloc": &functions.calloc, "realloc": &functions.realloc, "free": &functions.free} {
		var err error
		*address, err = heapFunction(name)
		if err != nil {
			return nil, err
		}
	}
	return &Allocator{heap: &functions, control: c.allocatorControl()}, nil
}

// Constants for the assembly.
//
//nolint:unused
const (
	// The offsets in hal.Lane that it writes.
	laneX, laneY, laneZ, laneCommand = 0, 4, 8, 32
	// An allocator's commands other than allocating, and its one failure.
	commandResize, commandFree, statusExhausted = 2, 3, 8
)

// Address is where a slice's elements start. The slice must be on the heap or mapped, and outlive the address's use.
func Address[T any](elements []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(elements))) }

// View returns memory that native code owns. Nothing checks that it exists.
func View(address uintptr, size int) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), size)
}

// Access is what may be done with a page.
type Access uint8

// The bits of an [Access], with the values that mprotect gives them.
const (
	Read Access = 1 << iota
	Write
	Execute
)
