package platform

import (
	"os"

	"golang.org/x/sys/windows"
)

var switchToThread = kernel32.NewProc("SwitchToThread")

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
type gong struct{ event File }

func gongOf(files []File) gong { return gong{files[0]} }

func (g gong) strike() { _ = windows.SetEvent(windows.Handle(g.event.Fd())) }

// listen waits for a stroke, for ever if milliseconds is -1.
func (g gong) listen(milliseconds int) {
	_, _ = windows.WaitForSingleObject(windows.Handle(g.event.Fd()), uint32(milliseconds))
}

func (g gong) close() { g.event.Close() }

// Yield offers the core to another thread.
func Yield() { _, _, _ = switchToThread.Call() }
