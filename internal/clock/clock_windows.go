package clock

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	kernel32       = windows.NewLazySystemDLL("kernel32.dll")
	counter        = kernel32.NewProc("QueryPerformanceCounter").Addr()
	ticksPerSecond = query(kernel32.NewProc("QueryPerformanceFrequency").Addr())

	firstTime, firstTick = preciseTime(), query(counter)
)

// preciseTime is where this clock starts, so that those of several processes agree.
func preciseTime() time.Time {
	var now windows.Filetime
	windows.GetSystemTimePreciseAsFileTime(&now)
	return time.Unix(0, now.Nanoseconds())
}

func query(function uintptr) (value int64) {
	_, _, _ = syscall.SyscallN(function, uintptr(unsafe.Pointer(&value))) // Neither query can fail.
	return value
}

func now() time.Time {
	ticks := query(counter) - firstTick
	seconds, rest := time.Duration(ticks/ticksPerSecond), time.Duration(ticks%ticksPerSecond)
	return firstTime.Add(seconds*time.Second + rest*time.Second/time.Duration(ticksPerSecond))
}

func since(start time.Time) time.Duration { return now().Sub(start) }
