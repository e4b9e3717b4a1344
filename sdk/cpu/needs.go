package cpu

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/cpu/internal/library"
)

// Needs returns what [Open], a [Loader] and a [Thread] need in a sandbox, for a [hal.Confinable]'s method of that name:
// to read the system's libraries and the executable plugins while an executable loads, and nothing at other times.
func Needs(settings hal.Settings) hal.Needs {
	size, _ := stackSize(settings.Options) // Opening the device reports a bad one.
	libraries := []string{"/etc/ld.so.cache", "/lib", "/lib64", "/usr/lib", "/usr/lib64"}
	libraries = append(libraries, filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))...)
	for _, path := range pluginPaths(settings.Options) {
		path = strings.TrimPrefix(path, library.EmbeddedMark)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			libraries = append(libraries, path)
		}
	}
	return hal.Needs{Libraries: libraries, StackSize: int64(size)}
}
