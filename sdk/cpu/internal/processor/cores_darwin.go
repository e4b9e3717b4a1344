package processor

import "golang.org/x/sys/unix"

// Cores is how many threads can compute at full speed, up to limit: one for each physical core of the fastest kind.
func Cores(limit int) int {
	count, err := unix.SysctlUint32("hw.perflevel0.physicalcpu")
	if err != nil {
		count, _ = unix.SysctlUint32("hw.physicalcpu")
	}
	return max(1, min(int(count), limit))
}
