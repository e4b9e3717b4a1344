//go:build !ireerun_portable

package native

import (
	"math"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The futex operations that take a bit set, within one process.
const futexWait, futexWake = 128 | 9, 128 | 10

// Sleep blocks, if word still holds the value, until a [Wake] for its group, which is one bit. It may also return early.
func Sleep(word *atomic.Uint32, value, group uint32) {
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value), 0, 0, uintptr(group))
}

// Wake ends the [Sleep] of every thread in the groups.
func Wake(word *atomic.Uint32, groups uint32) {
	_, _, _ = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, math.MaxInt32, 0, 0, uintptr(groups))
}
