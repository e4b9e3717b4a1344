// Package loader serves drivers that are shared libraries, as sdk/c/ireerun_driver.h defines them.
// The guide is docs/c-drivers.md.
//
// plugins.Embed includes it. A program that embeds fewer plugins calls sdk.EmbedLoader(loader.Load).
package loader

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/dylib"
)

// Load loads a library into this process, for good, and returns its driver. That runs the library's code, so call it
// only in a plugin.
func Load(path string) (hal.Driver, error) {
	path, err := filepath.Abs(path) // The system would search for a bare name.
	if err != nil {
		return nil, err
	}
	loaded, err := load(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return loaded, nil
}

func load(path string) (*driver, error) {
	if err := checkFile(path); err != nil {
		return nil, err
	}
	library, err := dylib.Open(path)
	if err != nil {
		return nil, explainLinking(strings.TrimPrefix(err.Error(), path+": "))
	}
	entry := library.Function(entryName)
	if entry == 0 {
		return nil, hal.Errorf(hal.InvalidArgument, "it does not export %s; define that with ireerun_driver.h included, "+
			`or in Rust as #[unsafe(no_mangle)] pub extern "C"`, entryName)
	}
	return readDriver(entry.Call(version))
}

// explainLinking adds the fix to the dynamic linker's complaint.
func explainLinking(complaint string) error {
	switch {
	case strings.Contains(complaint, "cannot open shared object file"):
		return hal.Errorf(hal.Unavailable, "a library that it needs is missing (%s); install that, link with -Wl,-rpath, "+
			"or set LD_LIBRARY_PATH in the device's env", complaint)
	case strings.Contains(complaint, "undefined symbol"):
		return hal.Errorf(hal.Unavailable, "%s; link it with the library that defines that", complaint)
	default:
		return hal.Errorf(hal.Unavailable, "the system cannot load it: %s", complaint)
	}
}
