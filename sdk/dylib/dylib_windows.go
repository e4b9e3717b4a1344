package dylib

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/windows"
)

// unbufferStdout makes what C code prints leave at once. A process that crashes never flushes the C library's buffer.
var unbufferStdout = sync.OnceFunc(func() {
	const stdout, unbuffered = 1, 4 // _IONBF
	runtime := windows.NewLazySystemDLL("ucrtbase.dll")
	streamOf, setvbuf := runtime.NewProc("__acrt_iob_func"), runtime.NewProc("setvbuf")
	if streamOf.Find() == nil && setvbuf.Find() == nil {
		stream, _, _ := streamOf.Call(stdout)
		_, _, _ = setvbuf.Call(stream, 0, unbuffered, 0)
	}
})

// open looks for a bare name beside the program, among the system's libraries and then on PATH. Unlike Windows itself,
// it never takes one from the working folder.
func open(path string) (Library, error) {
	unbufferStdout()
	if filepath.Base(path) != path {
		return openFile(path)
	}
	handle, err := windows.LoadLibraryEx(path, 0, windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
	if errors.Is(err, windows.ERROR_MOD_NOT_FOUND) {
		for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
			candidate := filepath.Join(folder, path)
			if _, err := os.Stat(candidate); err == nil && filepath.IsAbs(folder) {
				return openFile(candidate)
			}
		}
		return 0, fmt.Errorf("%s: it is not beside the program, in the system's folder or on PATH, or a DLL that it needs is missing", path)
	}
	return Library(handle), explain(path, err)
}

// openFile takes the DLLs that a library needs from its own folder first.
func openFile(path string) (Library, error) {
	absolute, err := filepath.Abs(path)
	if err == nil {
		_, err = os.Stat(absolute)
	}
	if err != nil {
		return 0, err
	}
	handle, err := windows.LoadLibraryEx(absolute, 0, windows.LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR|windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
	return Library(handle), explain(path, err)
}

func explain(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, windows.ERROR_MOD_NOT_FOUND):
		return fmt.Errorf("%s: a DLL that it needs is missing; put that in the same folder", path)
	case errors.Is(err, windows.ERROR_PROC_NOT_FOUND):
		return fmt.Errorf("%s: a DLL that it needs lacks a function, and may be too old", path)
	case errors.Is(err, windows.ERROR_BAD_EXE_FORMAT):
		return fmt.Errorf("%s: it is not a DLL for 64-bit Windows on this processor", path)
	default:
		return fmt.Errorf("%s: %w", path, err)
	}
}

func lookUp(library Library, name string) Function {
	if library == 0 {
		return 0
	}
	address, _ := windows.GetProcAddress(windows.Handle(library), name)
	return Function(address)
}

func call(f Function, args []uintptr) uintptr {
	if f == 0 {
		return 0
	}
	result, _, _ := syscall.SyscallN(uintptr(f), args...)
	return result
}
