// Package library loads CPU executables, and the executable plugins that supply their imports.
package library

import (
	"encoding/binary"
	"runtime"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/cpu/internal/elfimage"
	"github.com/ireerun/ireerun/sdk/cpu/internal/processor"
	"github.com/ireerun/ireerun/sdk/internal/native"
)

const (
	pointerSize = 8
	// maxName bounds one name, and maxNames those of a library together.
	maxName  = 4096
	maxNames = 16 << 20
)

// memory is where loaded code keeps its tables.
type memory interface {
	Bytes(address uintptr, size int) ([]byte, bool)
	IsCode(address uintptr) bool
	Convention() native.Convention
}

// object is loaded code.
type object interface {
	memory
	Symbol(name string) uintptr
	Close() error
}

func openEmbedded(data []byte) (object, error) {
	file, err := elfimage.Parse(data, processor.Host().Machine)
	if err != nil {
		return nil, err
	}
	image, err := file.Load()
	if err != nil {
		return nil, err
	}
	for _, initializer := range image.Initializers {
		native.Call(native.Embedded.Function(initializer))
	}
	return embeddedObject{image}, nil
}

type embeddedObject struct{ *elfimage.Image }

func (embeddedObject) Convention() native.Convention { return native.Embedded }

func openSystem(data []byte) (object, error) {
	if runtime.GOOS == "linux" {
		// Its loader would die of a file that is cut short. It ignores what follows the ELF, such as debug data.
		file, err := elfimage.Parse(data, processor.Host().Machine)
		if err != nil {
			return nil, err
		}
		data = file.Data
	}
	shared, err := native.OpenBytes(data)
	if err != nil {
		return nil, hal.Errorf(hal.FailedPrecondition, "loading a system library: %w", err)
	}
	return systemObject{shared}, nil
}

// systemObject may point into any other library, so all but a null address is taken on trust.
type systemObject struct{ *native.SharedObject }

func (systemObject) Convention() native.Convention { return native.System }

func (systemObject) IsCode(address uintptr) bool { return address != 0 }

func (systemObject) Bytes(address uintptr, size int) ([]byte, bool) {
	if address == 0 {
		return nil, false
	}
	return native.View(address, size), true
}

// reader reads a library's tables. After a bad address it keeps the error and gives zeros.
type reader struct {
	memory    memory
	nameBytes int
	err       error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = hal.Errorf(hal.InvalidArgument, "the library's tables are damaged: "+format, args...)
	}
}

// number reads an unsigned integer of size bytes.
func (r *reader) number(address uintptr, size int) uint64 {
	data, ok := r.memory.Bytes(address, size)
	if !ok {
		r.fail("an entry points outside the library")
		return 0
	}
	var word [8]byte
	copy(word[:], data)
	return binary.LittleEndian.Uint64(word[:])
}

func (r *reader) pointer(address uintptr) uintptr { return uintptr(r.number(address, pointerSize)) }

// function reads a pointer to code, and returns it in the form in which it is called.
func (r *reader) function(address uintptr) uintptr {
	function := r.pointer(address)
	if !r.memory.IsCode(function) {
		r.fail("a function lies outside the library's code")
	}
	return r.memory.Convention().Function(function)
}

// name reads a pointer to a C string, which may be null.
func (r *reader) name(address uintptr) string {
	start := r.pointer(address)
	length := 0
	if start == 0 {
		return ""
	}
	for r.err == nil && r.number(start+uintptr(length), 1) != 0 {
		length++
		r.nameBytes++
		if length > maxName || r.nameBytes > maxNames {
			r.fail("a name passes %d bytes, or all of them %d", maxName, maxNames)
		}
	}
	data, _ := r.memory.Bytes(start, length)
	return string(data)
}

// query calls the function by which an object offers its tables.
func query(code object, name string, version, argument uintptr) (uintptr, error) {
	function := code.Symbol(name)
	if !code.IsCode(function) {
		return 0, hal.Errorf(hal.InvalidArgument, "the library has no function %s", name)
	}
	return native.Call(code.Convention().Function(function), version, argument), nil
}

func checkSanitizer(name string, sanitizer uint64) error {
	if sanitizer != 0 {
		return hal.Errorf(hal.Incompatible, "%q was built for a sanitizer, which this driver does not have; build it without", name)
	}
	return nil
}
