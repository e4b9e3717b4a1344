//go:build !ireerun_portable && (amd64 || arm64)

package native

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/codefile"
)

// OpenBytes loads a library from memory. No file system sees it.
func OpenBytes(data []byte) (*SharedObject, error) {
	if file := codefile.Of(data); file != nil {
		return OpenFile(freshPath(file))
	}
	descriptor, err := unix.MemfdCreate("ireerun-executable", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("memfd_create: %w", err)
	}
	file := os.NewFile(uintptr(descriptor), "executable")
	defer file.Close()
	if _, err := file.Write(data); err != nil {
		return nil, err
	}
	return OpenFile(freshPath(file))
}

var pathCount atomic.Uint64

// freshPath returns a path of an open file that it has never returned before. The loader knows libraries by path, and
// a descriptor's number comes again. So the path spells a count, in steps that lead nowhere.
func freshPath(file platform.File) string {
	steps := strings.NewReplacer("0", "/", "1", "./").Replace(strconv.FormatUint(pathCount.Add(1), 2))
	return fmt.Sprintf("/proc/self/fd/%s%d", steps, file.Fd())
}
