package loader

import (
	"runtime"
	"unsafe"
)

// arguments is the Go memory that one call gives to the library. It is pinned until release.
type arguments struct{ pinner runtime.Pinner }

func (a *arguments) release() { a.pinner.Unpin() }

// text returns the address of a C string.
func (a *arguments) text(text string) uintptr { return pinSlice(a, append([]byte(text), 0)) }

func pin[T any](a *arguments, value *T) uintptr {
	a.pinner.Pin(value)
	return addressOf(value)
}

func pinSlice[T any](a *arguments, items []T) uintptr {
	if len(items) == 0 {
		return 0
	}
	return pin(a, &items[0])
}

// addressOf is for memory that is pinned, outside Go's heap, or in the heap and kept alive. Only stacks move.
func addressOf[T any](value *T) uintptr { return uintptr(unsafe.Pointer(value)) }

// addressOfSlice is addressOf for a slice's items. It is 0 if there are none.
func addressOfSlice[T any](items []T) uintptr {
	if len(items) == 0 {
		return 0
	}
	return addressOf(&items[0])
}

func sizeOf[T any]() uint32 { return uint32(unsafe.Sizeof(*new(T))) }

func flag(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}
