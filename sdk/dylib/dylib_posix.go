//go:build linux || darwin

package dylib

import (
	"cmp"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// unbufferStdout makes what C code prints leave at once. A Go process never flushes the C library's buffer, and neither
// does one that crashes.
var unbufferStdout = sync.OnceFunc(func() {
	const unbuffered = 2                                                                              // _IONBF
	stdout := cmp.Or(lookUp(purego.RTLD_DEFAULT, "stdout"), lookUp(purego.RTLD_DEFAULT, "__stdoutp")) // The second is macOS's.
	setvbuf := lookUp(purego.RTLD_DEFAULT, "setvbuf")
	if stdout != 0 && setvbuf != 0 {
		setvbuf.Call(*(*uintptr)(unsafe.Add(nil, stdout)), 0, unbuffered, 0)
	}
})

func open(path string) (Library, error) {
	unbufferStdout()
	runtime.LockOSThread() // The reason for a failed dlopen is kept by the thread.
	defer runtime.UnlockOSThread()
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	return Library(handle), err
}

func lookUp(library Library, name string) Function {
	address, _ := purego.Dlsym(uintptr(library), name)
	return Function(address)
}

func call(f Function, args []uintptr) uintptr {
	if f == 0 {
		return 0
	}
	result, _, _ := purego.SyscallN(uintptr(f), args...)
	return result
}
