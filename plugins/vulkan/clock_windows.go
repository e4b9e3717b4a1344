package vulkan

import (
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	kernel32  = windows.NewLazySystemDLL("kernel32.dll")
	counter   = kernel32.NewProc("QueryPerformanceCounter")
	frequency = sync.OnceValue(func() float64 { return query(kernel32.NewProc("QueryPerformanceFrequency")) })
)

// uptime returns the time since some fixed moment. Go's own clock advances in steps far longer than a wait polls.
func uptime() time.Duration {
	return time.Duration(query(counter) / frequency() * float64(time.Second))
}

func query(function *windows.LazyProc) float64 {
	var value int64
	_, _, _ = syscall.SyscallN(function.Addr(), uintptr(unsafe.Pointer(&value))) // Neither query can fail.
	return float64(value)
}
