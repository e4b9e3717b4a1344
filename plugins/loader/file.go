package loader

import (
	"errors"
	"io/fs"
	"os"
	"runtime"

	"github.com/ireerun/ireerun/core/hal"
)

// checkFile refuses what the dynamic linker would misreport or crash on: it calls a library for another processor
// missing, and maps one that is cut short.
func checkFile(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return hal.Errorf(hal.NotFound, "there is no such file; correct the driver's path")
	}
	if err == nil && !info.Mode().IsRegular() {
		return hal.Errorf(hal.InvalidArgument, "it is not a file; name the library itself")
	}
	contents, err := os.Open(path)
	if err != nil {
		return hal.Errorf(hal.Unavailable, "cannot read it: %w", errors.Unwrap(err))
	}
	defer contents.Close()
	switch runtime.GOOS {
	case "windows":
		return checkDLL(contents, uint64(info.Size()))
	case "darwin":
		return nil // Its dynamic linker names these faults itself.
	default:
		return checkELF(contents, uint64(info.Size()))
	}
}

func errCutShort(size, least uint64) error {
	return hal.Errorf(hal.InvalidArgument, "it is cut short, at %d bytes of at least %d; copy it again", size, least)
}
