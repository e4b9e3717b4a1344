//go:build (linux || darwin) && (amd64 || arm64)

package native

import (
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/ebitengine/purego"

	"github.com/ireerun/ireerun/sdk/dylib"
)

// SharedObject is a library that the system's loader has loaded.
type SharedObject struct{ library dylib.Library }

// runtimeLibraries are those that stock IREE's tools are linked with, besides the C library. The compiler's system
// libraries, and many executable plugins, use their symbols without listing them as dependencies.
var runtimeLibraries = []string{"libm.so.6", "libdl.so.2", "libstdc++.so.6", "libgcc_s.so.1", "libpthread.so.0"}

// shareRuntimeLibraries makes their symbols visible to every library that is loaded later. It returns those that the
// system lacks, which matters only to code that needs them.
var shareRuntimeLibraries = sync.OnceValue(func() (missing []string) {
	if runtime.GOOS != "linux" {
		return nil // A library for macOS names all that it needs.
	}
	for _, name := range runtimeLibraries {
		if _, err := purego.Dlopen(name, purego.RTLD_LAZY|purego.RTLD_GLOBAL); err != nil {
			missing = append(missing, name)
		}
	}
	return missing
})

// explainUndefined rewrites the GNU loader's error for a symbol that nothing defines. It returns any other as it is.
func explainUndefined(err error, missingLibraries []string) error {
	_, symbol, isUndefined := strings.Cut(err.Error(), "undefined symbol: ")
	if !isUndefined {
		return err
	}
	fix := "link it with a library that has the symbol"
	if len(missingLibraries) > 0 {
		fix = "install " + strings.Join(missingLibraries, " and ") + ", or " + fix
	}
	return fmt.Errorf("it needs the symbol %q, which the system's C, C++ and math libraries do not define; %s", symbol, fix)
}

// OpenFile loads the library at a path, or with a name that the system's loader can find.
// It resolves every symbol at once, since one that fails later ends the process.
func OpenFile(path string) (*SharedObject, error) {
	missingLibraries := shareRuntimeLibraries()
	library, err := dylib.Open(path)
	if err != nil {
		return nil, explainUndefined(err, missingLibraries)
	}
	return &SharedObject{library: library}, nil
}

// Symbol returns the address of a symbol, or 0.
func (o *SharedObject) Symbol(name string) uintptr { return uintptr(o.library.Function(name)) }

// Close unloads the library.
func (o *SharedObject) Close() error { return purego.Dlclose(uintptr(o.library)) }

func heapFunction(name string) (uintptr, error) { return purego.Dlsym(purego.RTLD_DEFAULT, name) }
