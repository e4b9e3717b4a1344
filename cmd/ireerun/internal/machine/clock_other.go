//go:build !linux && !windows

package machine

import "time"

// TellsCPUTime is whether [CPUTime] works.
const TellsCPUTime = false

// CPUTime returns zero.
func CPUTime(int) time.Duration { return 0 }
