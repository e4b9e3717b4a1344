package shm

import (
	"encoding/binary"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// SocketPair returns the two ends of a socket for SendFile and ReceiveFile.
func SocketPair() (near, far *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return os.NewFile(uintptr(fds[0]), "descriptor socket"), os.NewFile(uintptr(fds[1]), "descriptor socket"), nil
}

// SendFile passes a copy of file's descriptor, under a tag.
func SendFile(socket *net.UnixConn, tag uint64, file *os.File) error {
	_, _, err := socket.WriteMsgUnix(binary.LittleEndian.AppendUint64(nil, tag), unix.UnixRights(int(file.Fd())), nil)
	return err
}

// ReceiveFile returns what SendFile passed. The file is nil if this process had no descriptor to spare for it.
func ReceiveFile(socket *net.UnixConn) (uint64, *os.File, error) {
	tag := make([]byte, 8)
	control := make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := socket.ReadMsgUnix(tag, control)
	if err != nil {
		return 0, nil, err
	}
	if n != len(tag) {
		return 0, nil, io.EOF
	}
	var file *os.File
	if messages, err := unix.ParseSocketControlMessage(control[:controlSize]); err == nil && len(messages) == 1 {
		if fds, err := unix.ParseUnixRights(&messages[0]); err == nil && len(fds) == 1 {
			file = os.NewFile(uintptr(fds[0]), "shared memory")
		}
	}
	return binary.LittleEndian.Uint64(tag), file, nil
}

// Duplicate returns a second descriptor for file.
func Duplicate(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

// StdoutToStderr sends what is written to descriptor 1, also by native libraries, where descriptor 2 goes.
func StdoutToStderr() error { return os.NewSyscallError("dup3", unix.Dup3(2, 1, 0)) }
