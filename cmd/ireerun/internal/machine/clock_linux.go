package machine

import (
	"time"

	"golang.org/x/sys/unix"
)

// TellsCPUTime is whether [CPUTime] works.
const TellsCPUTime = true

// CPUTime returns the processor time that all the threads of a process have used, or zero if it is gone.
func CPUTime(pid int) time.Duration {
	// The clock's number is the one that clock_getcpuclockid computes.
	const schedulerClock = 2
	var now unix.Timespec
	if unix.ClockGettime(int32(^pid<<3|schedulerClock), &now) != nil {
		return 0
	}
	return time.Duration(now.Nano())
}
