//go:build amd64 || arm64

package sandbox

import (
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// The host asks for this signal too, but Linux forgets that for a program with file capabilities. It has to be set on
// the first thread, which is the only one that cannot end, and only init is sure to run there.
func init() {
	if os.Getenv(wire.SandboxVariable) != "" {
		_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0) // It fails only for an unknown signal.
	}
}

// Prepare fails if the kernel lacks something. Otherwise it drops the descriptors that a module must not have.
func (Process) Prepare(needs hal.Needs, host *platform.Channel) error {
	if err := checkLandlock(needs); err != nil {
		return err
	}
	if err := checkSeccomp(); err != nil {
		return err
	}
	socket, err := descriptorOf(host.Socket())
	if err != nil {
		return err
	}
	if err := dropDescriptors(socket); err != nil {
		return errUnavailable("%w", err)
	}
	return nil
}

// Enter confines every thread.
func (Process) Enter(needs hal.Needs, bounds wire.Bounds, kernelThreads int, host *platform.Channel) error {
	socket, err := descriptorOf(host.Socket())
	if err != nil {
		return err
	}
	filter, err := assembleFilter(needs, socket)
	if err != nil {
		return err
	}
	_ = time.Local.String() // The first entry in the log would read the zone's file.
	if err := setLimits(needs, bounds, kernelThreads); err != nil {
		return errUnavailable("cannot limit the process's resources: %w", err)
	}
	if err := restrictFiles(needs); err != nil {
		return errUnavailable("Landlock failed: %w", err)
	}
	if err := installFilter(filter, socket); err != nil {
		return err
	}
	return stopSending(socket)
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
