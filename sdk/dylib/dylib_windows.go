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

// prepareCLibraries makes what C code prints leave at once, since a process that crashes never flushes its buffer. It also
// sends a failed assertion to standard error, which in a Go program would otherwise wait on a dialog.
var prepareCLibraries = sync.OnceFunc(func() {
	const (
		toStderr   = 1
		unbuffered = 4 // _IONBF
		stdout     = 1
		streamSize = 48 // In msvcrt.dll, which keeps its streams in an array.
	)
	universal, _ := windows.LoadLibraryEx("ucrtbase.dll", 0, windows.LOAD_LIBRARY_SEARCH_SYSTEM32)
	older, _ := windows.LoadLibraryEx("msvcrt.dll", 0, windows.LOAD_LIBRARY_SEARCH_SYSTEM32) // MinGW's default.
	for library, stream := range map[Library]uintptr{
		Library(universal): Library(universal).Function("__acrt_iob_func").Call(stdout),
		Library(older):     Library(older).Function("__iob_func").Call() + stdout*streamSize,
	} {
		library.Function("_set_error_mode").Call(toStderr)
		library.Function("setvbuf").Call(stream, 0, unbuffered, 0)
	}
})

// open looks for a bare name beside the program, among the system's libraries and then on PATH. Unlike Windows itself,
// it never takes one from the working folder.
func open(path string) (Library, error) {
	prepareCLibraries()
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
