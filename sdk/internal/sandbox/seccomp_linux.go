//go:build amd64 || arm64

package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// filterFlags confine all threads, and give a listener. Without the last, Linux before 5.16 would slow the process down
// to keep others from spying on it.
const filterFlags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH |
	unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW

func checkSeccomp() error {
	action := uint32(unix.SECCOMP_RET_USER_NOTIF)
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_GET_ACTION_AVAIL, 0, uintptr(unsafe.Pointer(&action)))
	if errno != 0 {
		return errUnavailable("seccomp's user notification is missing (%w); it needs CONFIG_SECCOMP_FILTER, "+
			"and a container's own profile must allow the seccomp call", errno)
	}
	return nil
}

// installFilter confines every thread, and sends the listener to the host.
func installFilter(filter []bpf.RawInstruction, hostSocket int) error {
	tag := binary.LittleEndian.AppendUint64(nil, wire.ListenerTag)
	rights := unix.UnixRights(0)
	message := unix.Msghdr{Iov: &unix.Iovec{Base: &tag[0], Len: uint64(len(tag))}, Iovlen: 1, Control: &rights[0], Controllen: uint64(len(rights))}
	listener := (*int32)(unsafe.Pointer(&rights[unix.CmsgLen(0)]))

	installErr, sendErr := installAndSend(programOf(filter), hostSocket, &message, listener)
	switch {
	case errors.Is(installErr, unix.EBUSY):
		return errUnavailable("the container's runtime already listens to seccomp, and Linux allows only one listener")
	case installErr != 0:
		return errUnavailable("seccomp refused the filter: %w", installErr)
	}
	// No module may find the listener, with which it could answer for the host.
	unix.Close(int(*listener))
	if sendErr != 0 {
		return fmt.Errorf("cannot reach the host: %w", sendErr)
	}
	return nil
}

func programOf(filter []bpf.RawInstruction) *unix.SockFprog {
	return &unix.SockFprog{Len: uint16(len(filter)), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
}

// stopSending takes back, with a second filter, the one use of sendmsg that the first had to allow. Descriptors that
// are sent and never received count against every process of the user.
func stopSending(hostSocket int) error {
	instructions := refuse(unix.EPERM, unix.SYS_SENDMSG, is(0, uint32(hostSocket))).instructions()
	filter, err := bpf.Assemble(append(instructions, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}))
	if err != nil {
		return err
	}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		filterFlags&^unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(programOf(filter))))
	if errno != 0 {
		return errUnavailable("seccomp refused the second filter: %w", errno)
	}
	return nil
}

// installAndSend must not be preempted. Until the host has the listener no thread can start, and Go's scheduler might
// wait for one.
//
//go:nosplit
//go:norace
func installAndSend(program *unix.SockFprog, socket int, message *unix.Msghdr, listener *int32) (installErr, sendErr syscall.Errno) {
	_, _, _ = syscall.RawSyscall6(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0) // Without it the next call fails.
	descriptor, _, installErr := syscall.RawSyscall6(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, filterFlags, uintptr(unsafe.Pointer(program)), 0, 0, 0)
	if installErr != 0 {
		return installErr, 0
	}
	*listener = int32(descriptor)
	_, _, sendErr = syscall.RawSyscall6(unix.SYS_SENDMSG, uintptr(socket), uintptr(unsafe.Pointer(message)), 0, 0, 0, 0)
	return 0, sendErr
}
