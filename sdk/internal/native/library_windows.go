//go:build amd64

package native

import (
	"cmp"
	"errors"
	"os"

	"github.com/hashicorp/go-plugin"
	"golang.org/x/sys/windows"

	"github.com/ireerun/ireerun/sdk/dylib"
)

// SharedObject is a library that the system's loader has loaded.
type SharedObject struct {
	library dylib.Library
	// temporary is the file that OpenBytes has made, or "".
	temporary string
}

// OpenFile loads the library at a path, or with a name that the system's loader can find.
func OpenFile(path string) (*SharedObject, error) {
	library, err := dylib.Open(path)
	if err != nil {
		return nil, err
	}
	return &SharedObject{library: library}, nil
}

// OpenBytes loads a library from memory. Windows needs its file for as long as it is loaded, so a plugin keeps that in
// the folder which its host removes afterwards, also after a crash.
func OpenBytes(data []byte) (*SharedObject, error) {
	folder := cmp.Or(os.Getenv(plugin.EnvUnixSocketDir), os.TempDir())
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(folder, "ireerun-executable-*.dll")
	if err != nil {
		return nil, err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Close())
	var shared *SharedObject
	if err == nil {
		shared, err = OpenFile(file.Name())
	}
	if err != nil {
		os.Remove(file.Name())
		return nil, err
	}
	shared.temporary = file.Name()
	return shared, nil
}

// Symbol returns the address of a symbol, or 0.
func (o *SharedObject) Symbol(name string) uintptr { return uintptr(o.library.Function(name)) }

// Close unloads the library.
func (o *SharedObject) Close() error {
	err := windows.FreeLibrary(windows.Handle(o.library))
	if o.temporary != "" {
		os.Remove(o.temporary) // A virus scanner may still have it open.
	}
	return err
}

var cRuntime = windows.NewLazySystemDLL("ucrtbase.dll")

func heapFunction(name string) (uintptr, error) {
	function := cRuntime.NewProc(name)
	if err := function.Find(); err != nil {
		return 0, err
	}
	return function.Addr(), nil
}
