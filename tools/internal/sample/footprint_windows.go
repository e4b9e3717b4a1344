package sample

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/ireerun/ireerun/internal/systemtest"
)

var getMemoryInfo = windows.NewLazySystemDLL("kernel32.dll").NewProc("K32GetProcessMemoryInfo")

// add counts a process's working set, in which a shared page counts for each, and only the host's handles.
// It adds nothing for a process that has just ended.
func (f *Footprint) add(pid int) {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_INFORMATION|windows.PROCESS_VM_READ, false, uint32(pid))
	if err != nil {
		return
	}
	defer windows.CloseHandle(process) //nolint:errcheck // The handle is valid.
	var memory struct {
		_, _          uint32
		_, workingSet uintptr
		_             [6]uintptr
	}
	_, _, _ = getMemoryInfo.Call(uintptr(process), uintptr(unsafe.Pointer(&memory)), unsafe.Sizeof(memory))
	f.PSS += int64(memory.workingSet)
	if pid == os.Getpid() {
		f.Descriptors += systemtest.OpenFiles()
	}
	var unused, kernel, user windows.Filetime
	_ = windows.GetProcessTimes(process, &unused, &unused, &kernel, &user)
	f.CPU += durationOf(kernel) + durationOf(user)
}

func durationOf(ticks windows.Filetime) time.Duration {
	return 100 * time.Duration(uint64(ticks.HighDateTime)<<32|uint64(ticks.LowDateTime))
}
