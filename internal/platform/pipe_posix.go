//go:build unix

package platform

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Pipe is the reading end of a child's output. One goroutine can wait for text while another takes what has come.
type Pipe struct {
	file *os.File
	raw  syscall.RawConn
}

// NewPipe also returns the end for the child.
func NewPipe() (*Pipe, *os.File, error) {
	file, far, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, nil, errors.Join(err, file.Close(), far.Close())
	}
	return &Pipe{file, raw}, far, nil
}

// Until calls try, and again whenever there may be more to read, until it returns true. It fails once the pipe has expired.
func (p *Pipe) Until(try func() bool) error { return p.raw.Read(func(uintptr) bool { return try() }) }

// ReadReady reads what the pipe has, without waiting for more. It must not overlap Close.
func (p *Pipe) ReadReady(buffer []byte) (n int, err error) {
	if closed := p.raw.Control(func(fd uintptr) { n, err = unix.Read(int(fd), buffer) }); closed != nil {
		return 0, closed
	}
	switch {
	case errors.Is(err, unix.EAGAIN):
		return 0, nil
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

// Expire makes Until fail after a delay, whoever has the other end open.
func (p *Pipe) Expire(delay time.Duration) {
	_ = p.file.SetReadDeadline(time.Now().Add(delay)) // It fails only if the pipe is closed.
}

// Close must not overlap Until.
func (p *Pipe) Close() error { return p.file.Close() }
