package gpu

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
)

// libraryCalls are the system calls that the vendors' libraries make once they have started. They map a GPU's memory
// wherever they like, and lock, wait and place threads in their own ways.
const libraryCalls = `ioctl mmap mprotect mremap madvise futex fcntl poll ppoll eventfd2 pipe2 uname membarrier
	mlock munlock mbind get_mempolicy set_mempolicy sched_setaffinity sched_get_priority_min sched_get_priority_max`

// libraryMemory is for a library's own tables, and for its compiler.
const libraryMemory = 8 << 30

// Needs implements [hal.Confinable].
func (v *Vendor) Needs(settings hal.Settings) hal.Needs {
	if !v.named() {
		return hal.Needs{}
	}
	needs := hal.Needs{Calls: strings.Fields(libraryCalls), Memory: libraryMemory}
	// A library loads its compiler, and reads of the machine, whenever it first needs to.
	needs.Read = slices.Concat(
		[]string{"/etc/ld.so.cache", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/sys/devices", "/proc/self", "/proc/meminfo"},
		filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), v.InfoFolders)
	for _, path := range v.candidates(settings.Options) {
		if filepath.IsAbs(path) {
			needs.Read = append(needs.Read, filepath.Dir(path))
		}
	}
	for _, pattern := range v.DeviceFiles {
		files, _ := filepath.Glob(pattern) // The patterns are sound.
		needs.Write = append(needs.Write, files...)
	}
	return needs
}
