//go:build unix && (!linux || ireerun_portable)

package platform

import (
	"errors"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// BellFiles is how many files [NewBell] returns.
const BellFiles = 2

// NewBell returns what two processes need, beside a word of shared memory, to wake each other: both ends of a pipe.
func NewBell() ([]File, error) {
	ends, err := newDescriptors(func() (ends [2]int, err error) {
		err = unix.Pipe(ends[:])
		return ends, os.NewSyscallError("pipe", err)
	})
	if err != nil {
		return nil, err
	}
	out, in := os.NewFile(uintptr(ends[0]), "bell"), os.NewFile(uintptr(ends[1]), "bell")
	if err := errors.Join(unix.SetNonblock(ends[0], true), unix.SetNonblock(ends[1], true)); err != nil {
		return nil, errors.Join(err, out.Close(), in.Close())
	}
	return []File{out, in}, nil
}

// gong is a pipe that never blocks. A stroke is a byte.
type gong struct{ out, in File }

func gongOf(files []File) gong { return gong{out: files[0], in: files[1]} }

func (g gong) strike() {
	_, _ = unix.Write(int(g.in.Fd()), []byte{0}) // A full pipe has been struck already.
}

// listen waits for a stroke, for at most timeout if that is not zero. It may return early.
func (g gong) listen(timeout time.Duration) {
	milliseconds := -1
	if timeout > 0 {
		milliseconds = int((min(timeout, time.Hour) + time.Millisecond - 1) / time.Millisecond)
	}
	fd := int(g.out.Fd())
	if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, milliseconds); ready > 0 {
		var strokes [64]byte
		_, _ = unix.Read(fd, strokes[:])
	}
}

func (g gong) close() {
	g.out.Close()
	g.in.Close()
}

// Yield offers the core to another goroutine. Go gives no way to offer it to another process on every POSIX system.
func Yield() { runtime.Gosched() }
