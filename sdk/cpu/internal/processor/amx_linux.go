//go:build amd64

package processor

import "golang.org/x/sys/unix"

// permitAMX asks for the tile registers. Linux answers their use with SIGILL in a process that has not asked.
func permitAMX() bool {
	const requestPermission, tileData = 0x1023, 18
	_, _, errno := unix.Syscall(unix.SYS_ARCH_PRCTL, requestPermission, tileData, 0)
	return errno == 0
}
