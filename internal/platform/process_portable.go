//go:build unix && (!linux || ireerun_portable)

package platform

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

func (f *Family) start(launch Launch) error {
	if len(launch.CPUs) > 0 {
		return errors.New("this system cannot keep a process on chosen CPUs; remove the device's cpus, and set its workers instead")
	}
	return f.command.Start()
}

// socketPair makes a stream, which macOS has. Each tag is read whole, and so comes with its own descriptor.
func socketPair() ([2]int, error) {
	return newDescriptors(func() ([2]int, error) { return unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0) })
}

// newDescriptors keeps those that create makes from leaking into a child that another goroutine starts meanwhile.
func newDescriptors(create func() ([2]int, error)) ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	ends, err := create()
	if err == nil {
		unix.CloseOnExec(ends[0])
		unix.CloseOnExec(ends[1])
	}
	return ends, err
}
