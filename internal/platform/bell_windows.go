package platform

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// longestListen cuts a wait that has a timeout into pieces. Go's monitor thread takes the processor from a goroutine that
// stays in a system call for 10 ms, and then wakes some 60 times, each time in a kernel's place.
const longestListen = 5 * time.Millisecond

var (
	switchToThread = kernel32.NewProc("SwitchToThread")
	createTimer    = kernel32.NewProc("CreateWaitableTimerExW")
	setTimer       = kernel32.NewProc("SetWaitableTimer")
)

// BellFiles is how many files [NewBell] returns.
const BellFiles = 1

// NewBell returns what two processes need, beside a word of shared memory, to wake each other: an event.
func NewBell() ([]File, error) {
	event, err := windows.CreateEvent(nil, 0, 0, nil)
	if err != nil {
		return nil, os.NewSyscallError("CreateEvent", err)
	}
	return []File{&object{handle: event}}, nil
}

// gong is an event that resets itself.
type gong struct {
	event File
	// timer ends short waits, since a wait's own timeout ends only at a tick, up to 16 ms later. It is 0 before Windows 10 1803.
	timer windows.Handle
}

func gongOf(files []File) gong {
	const highResolution = 2
	timer, _, _ := createTimer.Call(0, 0, highResolution, windows.TIMER_ALL_ACCESS)
	return gong{files[0], windows.Handle(timer)}
}

func (g gong) strike() { _ = windows.SetEvent(windows.Handle(g.event.Fd())) }

// listen waits for a stroke, for at most timeout if that is not zero. It may return early.
func (g gong) listen(timeout time.Duration) {
	event := windows.Handle(g.event.Fd())
	switch {
	case timeout == 0:
		_, _ = windows.WaitForSingleObject(event, windows.INFINITE)
	case timeout <= longestListen && g.startTimer(timeout):
		_, _ = windows.WaitForMultipleObjects([]windows.Handle{event, g.timer}, false, windows.INFINITE)
	default:
		_, _ = windows.WaitForSingleObject(event, uint32(longestListen.Milliseconds()))
	}
}

func (g gong) startTimer(delay time.Duration) bool {
	due := -max(int64(delay/100), 1) // A time from now is negative, in units of 100 ns.
	// setTimer.Call would move due to the heap.
	ok, _, _ := syscall.SyscallN(setTimer.Addr(), uintptr(g.timer), uintptr(unsafe.Pointer(&due)), 0, 0, 0, 0)
	return ok != 0
}

func (g gong) close() {
	g.event.Close()
	if g.timer != 0 {
		_ = windows.CloseHandle(g.timer)
	}
}

// Yield offers the core to another thread.
func Yield() { _, _, _ = switchToThread.Call() }
