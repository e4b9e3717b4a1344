package machine

import (
	"time"

	"golang.org/x/sys/windows"
)

// TellsCPUTime is whether [CPUTime] works.
const TellsCPUTime = true

// CPUTime returns the processor time that all the threads of a process have used, or zero if it is gone.
// Windows counts it in steps of about 16 ms.
func CPUTime(pid int) time.Duration {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return 0
	}
	defer windows.CloseHandle(process) //nolint:errcheck // The handle is valid.
	var created, ended, kernel, user windows.Filetime
	if windows.GetProcessTimes(process, &created, &ended, &kernel, &user) != nil {
		return 0
	}
	return durationOf(kernel) + durationOf(user)
}

func durationOf(t windows.Filetime) time.Duration {
	const tick = 100 * time.Nanosecond
	return (time.Duration(t.HighDateTime)<<32 | time.Duration(t.LowDateTime)) * tick
}
