//go:build !ireerun_portable

package platform

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const futexWait, futexWake = 0, 1

// NewBell returns what two processes need, beside a word of shared memory, to wake each other. A futex needs nothing.
func NewBell() ([]File, error) { return nil, nil }

// AttachBell makes [Sleep] and [Wake] work on word, in this process. It takes over the files of [NewBell].
func AttachBell(*atomic.Uint32, []File) {}

// DetachBell undoes [AttachBell], if that has not been done. Call it before the word is unmapped.
func DetachBell(*atomic.Uint32) {}

// BellFiles is how many files [NewBell] returns.
const BellFiles = 0

// Sleep blocks while word is value, until a Wake or for at most timeout if that is not zero. It may return early.
func Sleep(word *atomic.Uint32, value uint32, timeout time.Duration) {
	var limit *unix.Timespec
	if timeout > 0 {
		spec := unix.NsecToTimespec(int64(timeout))
		limit = &spec
	}
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value),
		uintptr(unsafe.Pointer(limit)), 0, 0)
}

// Wake ends every Sleep on word, in any process.
func Wake(word *atomic.Uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, math.MaxInt32)
}

// Yield offers the core to another thread. Go is not told, so it starts no other thread in this one's place.
func Yield() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Nap sleeps for a short time, more exactly than Go's timers do.
func Nap(duration time.Duration) {
	var neverRung atomic.Uint32
	Sleep(&neverRung, 0, max(duration, 1))
}
