package vulkan

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
)

// driverCalls are the system calls that Vulkan's drivers make once they have started. They map memory wherever they
// like, make code executable, and wait and place threads in their own ways.
const driverCalls = `ioctl mmap mprotect mremap madvise futex fcntl poll ppoll eventfd2 uname membarrier sysinfo
	memfd_create ftruncate sched_setaffinity sched_setscheduler sched_get_priority_min sched_get_priority_max`

// driverMemory is for a driver's compiler, and for a software device's memory.
const driverMemory = 8 << 30

// Needs implements [hal.Confinable].
func (driver) Needs(hal.Settings) hal.Needs {
	needs := hal.Needs{Calls: strings.Fields(driverCalls), Memory: driverMemory}
	// A driver loads its compiler, and reads of the machine, whenever it first needs to.
	needs.Read = slices.Concat(
		[]string{"/etc/ld.so.cache", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/sys/devices", "/proc/self", "/proc/meminfo"},
		[]string{"/proc/cpuinfo", "/proc/driver/nvidia"},
		filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")))
	for _, pattern := range []string{"/dev/dri/renderD*", "/dev/nvidia*", "/dev/dxg"} {
		files, _ := filepath.Glob(pattern) // The patterns are sound.
		needs.Write = append(needs.Write, files...)
	}
	return needs
}

// turnOffShaderCaches keeps Mesa's and NVIDIA's drivers from writing files, which a sandbox forbids.
func turnOffShaderCaches() {
	// Setenv fails only for a malformed name.
	_ = os.Setenv("MESA_SHADER_CACHE_DISABLE", "true")
	_ = os.Setenv("__GL_SHADER_DISK_CACHE", "0")
}
