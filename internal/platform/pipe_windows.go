package platform

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

const pipeSize = 64 << 10

var peekNamedPipe = kernel32.NewProc("PeekNamedPipe")

// Pipe is the reading end of a child's output. One goroutine can wait for text while another takes what has come.
// That needs overlapped reads, which only a named pipe has.
type Pipe struct {
	handle windows.Handle
	// waiting is Until's, and reading is ReadReady's.
	waiting, reading windows.Overlapped

	// mu guards expired, and keeps it from being set while Until begins a read.
	mu      sync.Mutex
	expired bool
}

// NewPipe also returns the end for the child.
func NewPipe() (*Pipe, *os.File, error) {
	name := `\\.\pipe\ireerun-` + rand.Text()
	const access = windows.PIPE_ACCESS_INBOUND | windows.FILE_FLAG_OVERLAPPED | windows.FILE_FLAG_FIRST_PIPE_INSTANCE
	handle, err := windows.CreateNamedPipe(windows.StringToUTF16Ptr(name), access, windows.PIPE_REJECT_REMOTE_CLIENTS, 1, 0, pipeSize, 0, nil)
	if err != nil {
		return nil, nil, os.NewSyscallError("CreateNamedPipe", err)
	}
	p := &Pipe{handle: handle}
	for _, overlapped := range []*windows.Overlapped{&p.waiting, &p.reading} {
		overlapped.HEvent, err = windows.CreateEvent(nil, 1, 0, nil)
		if err != nil {
			return nil, nil, errors.Join(os.NewSyscallError("CreateEvent", err), p.Close())
		}
	}
	// The pipe takes one client, so this fails if another process has come first.
	const farAccess = windows.GENERIC_WRITE | windows.FILE_READ_ATTRIBUTES
	far, err := windows.CreateFile(windows.StringToUTF16Ptr(name), farAccess, 0, nil, windows.OPEN_EXISTING, 0, 0)
	if err != nil {
		return nil, nil, errors.Join(os.NewSyscallError("CreateFile", err), p.Close())
	}
	return p, os.NewFile(uintptr(far), name), nil
}

// Until calls try, and again whenever there may be more to read, until it returns true. It fails once the pipe has expired.
func (p *Pipe) Until(try func() bool) error {
	for !p.hasExpired() {
		if try() {
			return nil
		}
		p.awaitText()
	}
	return os.ErrDeadlineExceeded
}

func (p *Pipe) hasExpired() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.expired
}

// awaitText reads no bytes, which ends when there are some. Any error is for the next ReadReady to meet.
func (p *Pipe) awaitText() {
	var n uint32
	p.mu.Lock()
	pending := !p.expired && errors.Is(windows.ReadFile(p.handle, nil, &n, &p.waiting), windows.ERROR_IO_PENDING)
	p.mu.Unlock()
	if pending {
		_ = windows.GetOverlappedResult(p.handle, &p.waiting, &n, true)
	}
}

// ReadReady reads what the pipe has, without waiting for more. It must not overlap itself or Close.
func (p *Pipe) ReadReady(buffer []byte) (int, error) {
	var ready, n uint32
	ok, _, err := peekNamedPipe.Call(uintptr(p.handle), 0, 0, 0, uintptr(unsafe.Pointer(&ready)), 0)
	if ok != 0 && ready == 0 {
		return 0, nil
	}
	if ok != 0 {
		err = windows.ReadFile(p.handle, buffer[:min(int(ready), len(buffer))], &n, &p.reading)
	}
	if errors.Is(err, windows.ERROR_IO_PENDING) {
		err = windows.GetOverlappedResult(p.handle, &p.reading, &n, true)
	}
	if errors.Is(err, windows.ERROR_BROKEN_PIPE) {
		err = io.EOF
	}
	return int(n), err
}

// Expire makes Until fail after a delay, whoever has the other end open.
func (p *Pipe) Expire(delay time.Duration) {
	time.AfterFunc(delay, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !p.expired {
			p.expired = true
			_ = windows.CancelIoEx(p.handle, &p.waiting) // It fails if nobody is waiting.
		}
	})
}

// Close must not overlap Until.
func (p *Pipe) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expired = true
	for _, event := range []windows.Handle{p.waiting.HEvent, p.reading.HEvent} {
		if event != 0 {
			_ = windows.CloseHandle(event)
		}
	}
	return windows.CloseHandle(p.handle)
}
