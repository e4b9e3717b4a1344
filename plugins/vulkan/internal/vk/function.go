// Package vk is the part of Vulkan's C interface that the driver uses, for 64-bit systems.
//
// A struct or a function is named as in C, without Vk or vk. A test holds every offset and constant to the C headers.
package vk

import (
	"fmt"
	"reflect"
	"runtime"

	"github.com/ireerun/ireerun/sdk/dylib"
)

// Handle is any object of Vulkan's. Zero is none.
type Handle uint64

// Function is a command of Vulkan's.
type Function struct {
	name    string
	address dylib.Function
}

// Exists reports whether the implementation has the command.
func (f *Function) Exists() bool { return f.address != 0 }

// Call returns the command's raw result. An argument is an integer, a pointer, a slice for its first element, or nil.
func (f *Function) Call(args ...any) uintptr {
	words := make([]uintptr, len(args))
	for i, arg := range args {
		switch value := reflect.ValueOf(arg); {
		case arg == nil:
		case value.CanUint():
			words[i] = uintptr(value.Uint())
		case value.CanInt():
			words[i] = uintptr(value.Int())
		default:
			words[i] = value.Pointer() // This also keeps what it points to off the stack, which may move.
		}
	}
	result := f.address.CallWith(words)
	runtime.KeepAlive(args)
	return result
}

// Do is Call for a command that returns a [Result].
func (f *Function) Do(args ...any) error { return f.Check(Result(f.Call(args...))) }

// Create is Do for a command that makes an object from one struct.
func (f *Function) Create(owner Handle, info any) (Handle, error) {
	var created Handle
	if err := f.Do(owner, info, nil, &created); err != nil {
		return 0, err
	}
	return created, nil
}

// Quick is Call with no allocation. The arguments must not point into a Go stack.
func (f *Function) Quick(args []uintptr) Result { return Result(f.address.CallWith(args)) }

// List calls a command that takes a count and an array after args: first for the count, and then for the items.
// Each item starts as blank.
func List[T any](f *Function, blank T, args ...any) ([]T, error) {
	var count uint32
	if err := f.Do(append(args, &count, nil)...); err != nil || count == 0 {
		return nil, err
	}
	items := make([]T, count)
	for i := range items {
		items[i] = blank
	}
	err := f.Do(append(args, &count, items)...)
	return items[:count], err
}

// Text returns a C string.
func Text(text string) *byte { return &append([]byte(text), 0)[0] }

// Texts returns a C array of strings, or nil if there are none.
func Texts(texts []string) **byte {
	if len(texts) == 0 {
		return nil
	}
	pointers := make([]*byte, len(texts))
	for i, text := range texts {
		pointers[i] = Text(text)
	}
	return &pointers[0]
}

// bind fills in a struct of functions. Only those that are tagged optional may be missing.
func bind(table any, lookUp *Function, owner Handle) error {
	for field, value := range reflect.ValueOf(table).Elem().Fields() {
		name := "vk" + field.Name
		address := dylib.Function(lookUp.Call(owner, Text(name)))
		if address == 0 && field.Tag.Get("vk") != "optional" {
			return fmt.Errorf("it has no %s", name)
		}
		value.Set(reflect.ValueOf(Function{name: name, address: address}))
	}
	return nil
}
