package supervisor

import (
	"cmp"
	"errors"
	"io"
	"os"
	"structs"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// systemCall is one that a thread waits in. It is the kernel's struct seccomp_notif.
type systemCall struct {
	_            structs.HostLayout
	id           uint64
	thread       uint32
	_            uint32
	number       int32
	architecture uint32
	_            uint64
	arguments    [6]uint64
}

// verdict is the kernel's struct seccomp_notif_resp.
type verdict struct {
	_            structs.HostLayout
	id           uint64
	_            int64
	negatedErrno int32
	flags        uint32
}

// callListener is where a seccomp filter sends the calls that it does not decide.
type callListener struct {
	file *os.File
	raw  syscall.RawConn
}

// receiveListener waits for a plugin to send its listener.
func receiveListener(channel *platform.Channel) (*callListener, error) {
	tag, received, err := channel.Receive()
	if err != nil {
		return nil, err
	}
	if received == nil {
		return nil, errors.New("this process has too many open files; raise ulimit -n")
	}
	defer received.Close()
	if tag != wire.ListenerTag {
		return nil, errors.New("it sent another descriptor than its listener")
	}
	// Go polls a file only if that is non-blocking when it is made.
	if err := unix.SetNonblock(int(received.Fd()), true); err != nil {
		return nil, err
	}
	duplicate, err := platform.Duplicate(received)
	if err != nil {
		return nil, err
	}
	file := duplicate.(*os.File)
	raw, err := file.SyscallConn()
	if err == nil {
		err = file.SetReadDeadline(time.Time{})
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &callListener{file, raw}, nil
}

func (l *callListener) close() { l.file.Close() }

func (l *callListener) setDeadline(deadline time.Time) {
	_ = l.file.SetReadDeadline(deadline) // It fails only once the listener is closed, and then so does next.
}

// next waits for a call. Its error is io.EOF once the process has no thread left.
func (l *callListener) next() (*systemCall, error) {
	for {
		var call *systemCall
		var failure error
		err := l.raw.Read(func(fd uintptr) bool {
			call, failure = receiveCall(fd)
			return call != nil || failure != nil
		})
		if !errors.Is(failure, errWithdrawn) {
			return call, cmp.Or(err, failure)
		}
	}
}

// errWithdrawn means that a signal has interrupted the call. Each new try looks at the deadline first.
var errWithdrawn = errors.New("the call was withdrawn")

// receiveCall returns nil if no call is waiting. It must look first, since the kernel's request always blocks.
func receiveCall(fd uintptr) (*systemCall, error) {
	for {
		ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		_, err := unix.Poll(ready, 0)
		switch {
		case errors.Is(err, unix.EINTR) || ready[0].Revents&unix.POLLERR != 0: // Both mean that a signal came.
			continue
		case err != nil:
			return nil, os.NewSyscallError("poll", err)
		case ready[0].Revents&unix.POLLHUP != 0:
			return nil, io.EOF
		case ready[0].Revents&unix.POLLIN == 0:
			return nil, nil
		}
		call := new(systemCall)
		switch errno := control(fd, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(call)); errno {
		case 0:
			return call, nil
		case unix.EINTR:
		case unix.ENOENT:
			return nil, errWithdrawn
		default:
			return nil, os.NewSyscallError("ioctl", errno)
		}
	}
}

// answer makes a call fail, or lets it go ahead if errno is 0.
func (l *callListener) answer(call *systemCall, errno unix.Errno) {
	v := verdict{id: call.id, negatedErrno: -int32(errno)}
	if errno == 0 {
		v.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	_ = l.raw.Control(func(fd uintptr) { // Any other failure means that the thread no longer waits.
		for control(fd, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&v)) == unix.EINTR {
			continue
		}
	})
}

func control(fd, request uintptr, argument unsafe.Pointer) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument))
	return errno
}
