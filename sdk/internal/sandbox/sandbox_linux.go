//go:build amd64 || arm64

package sandbox

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// Prepare fails if the kernel lacks something. Otherwise it closes the descriptors that the host only passed on.
func (Process) Prepare(needs hal.Needs) error {
	if err := checkLandlock(needs); err != nil {
		return err
	}
	if err := checkSeccomp(); err != nil {
		return err
	}
	if err := closeInherited(); err != nil {
		return errUnavailable("%w", err)
	}
	return nil
}

// closeInherited closes those that the host was started with. Go opens all of its own to be closed on exec.
func closeInherited() error {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		descriptor, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(descriptor), unix.F_GETFD, 0)
		if descriptor > unix.Stderr && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(descriptor)
		}
	}
	return nil
}

// Enter confines every thread.
func (Process) Enter(needs hal.Needs, bounds wire.Bounds, kernelThreads int, host *net.UnixConn) error {
	socket, err := descriptorOf(host)
	if err != nil {
		return err
	}
	filter, err := assembleFilter(needs, socket)
	if err != nil {
		return err
	}
	time.Now().Zone() // The first entry in the log would read the zone's file.
	if err := setLimits(needs, bounds, kernelThreads); err != nil {
		return errUnavailable("cannot limit the process's resources: %w", err)
	}
	if err := restrictFiles(needs); err != nil {
		return errUnavailable("Landlock failed: %w", err)
	}
	return installFilter(filter, socket)
}

func descriptorOf(conn *net.UnixConn) (descriptor int, err error) {
	raw, err := conn.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { descriptor = int(fd) })
	}
	if err != nil {
		return 0, fmt.Errorf("cannot reach the host: %w", err)
	}
	return descriptor, nil
}
