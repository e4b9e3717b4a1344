package gpu

import (
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// unbufferStdout lets out a kernel's printf, which the vendor's library writes with the C library. A Go process never
// flushes that.
var unbufferStdout = sync.OnceFunc(func() {
	const unbuffered = 2 // _IONBF
	stdout, setvbuf := dlsym(purego.RTLD_DEFAULT, "stdout"), dlsym(purego.RTLD_DEFAULT, "setvbuf")
	if stdout != 0 && setvbuf != 0 {
		callNative(setvbuf, []uintptr{*(*uintptr)(unsafe.Add(nil, stdout)), 0, unbuffered, 0})
	}
})

func dlopen(path string) (uintptr, error) {
	unbufferStdout()
	return purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

// dlsym returns 0 for a name that the library lacks.
func dlsym(library uintptr, name string) uintptr {
	address, _ := purego.Dlsym(library, name)
	return address
}

// callNative takes a slice, because the arguments of a variadic call to purego would be allocated each time.
func callNative(function uintptr, args []uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, args...)
	return result
}
