package native

import (
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	synchronization  = windows.NewLazySystemDLL("api-ms-win-core-synch-l1-2-0.dll")
	waitOnAddress    = synchronization.NewProc("WaitOnAddress")
	wakeByAddressAll = synchronization.NewProc("WakeByAddressAll")
)

// counter is a number whose changes can be waited for.
type counter struct{ atomic.Uint32 }

func (c *counter) awaitChange(from uint32) {
	_, _, _ = syscall.SyscallN(waitOnAddress.Addr(), uintptr(unsafe.Pointer(c)), uintptr(unsafe.Pointer(&from)), unsafe.Sizeof(from), windows.INFINITE)
}

func (c *counter) raise() {
	c.Add(1)
	_, _, _ = syscall.SyscallN(wakeByAddressAll.Addr(), uintptr(unsafe.Pointer(c)))
}
