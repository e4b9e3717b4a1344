// Package dylib loads a C library into a plugin and calls its functions, without cgo.
//
// Arguments and results are integers or pointers. Load a library in Driver.Open or Driver.Devices, never at start-up.
package dylib

import (
	"bytes"
	"unsafe"
)

// Library is a loaded library. It is never unloaded, since it may have started threads.
type Library uintptr

// Open loads a library. The system searches for a path that has no slash. On Windows the search is beside the program,
// in the system's folder and on PATH, and never in the working folder.
//
// From then on the C library does not buffer standard output, since a Go process would never flush it.
func Open(path string) (Library, error) { return open(path) }

// Function returns the function of that name, or 0 if the library has none.
func (l Library) Function(name string) Function { return lookUp(l, name) }

// Function is the address of a C function. Calling 0 does nothing, and returns 0.
type Function uintptr

// Call calls the function with up to 15 arguments. Convert pointers to uintptr within the argument list, which keeps
// what they point to in place. Of a result that is narrower than a pointer, only the low bits count.
//
//go:uintptrescapes
func (f Function) Call(args ...uintptr) uintptr { return call(f, args) }

// CallWith is Call for a slice that is reused, and so allocates nothing. The arguments must not point into a Go stack.
func (f Function) CallWith(args []uintptr) uintptr { return call(f, args) }

// Text returns the C string at the start of buffer.
func Text(buffer []byte) string {
	text, _, _ := bytes.Cut(buffer, []byte{0})
	return string(text)
}

// TextAt returns a copy of the C string at an address in a library's memory. A null address gives "".
func TextAt(address uintptr) string {
	start := *(**byte)(unsafe.Pointer(&address))
	length := 0
	for start != nil && *(*byte)(unsafe.Add(unsafe.Pointer(start), length)) != 0 {
		length++
	}
	return string(unsafe.Slice(start, length))
}
