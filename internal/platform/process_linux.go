//go:build !ireerun_portable

package platform

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Sandboxes is whether a plugin can be confined.
const Sandboxes = true

// ThisProgram returns the file to run for another process of this program. Unlike the program's path, it stays the same
// program when an upgrade replaces the file.
func ThisProgram() (string, error) { return "/proc/self/exe", nil }

// NameProcess says what lists of processes call this one. A re-executed program would otherwise be "exe".
func NameProcess(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }

func socketPair() ([2]int, error) {
	return unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
}

func (f *Family) start(launch Launch) error {
	if launch.Ended != nil {
		f.command.SysProcAttr.Pdeathsig = syscall.SIGKILL // It comes when the starting thread ends.
	} else if len(launch.CPUs) == 0 {
		return f.command.Start()
	}
	result := make(chan error)
	go func() {
		// The child inherits this thread's cores. The thread is never unlocked, and so ends with the goroutine.
		runtime.LockOSThread()
		err := confineThread(launch.CPUs)
		if err == nil {
			err = f.command.Start()
		}
		result <- err
		if err == nil && launch.Ended != nil {
			<-launch.Ended
		}
	}()
	return <-result
}

func confineThread(cpus []int) error {
	if len(cpus) == 0 {
		return nil
	}
	var set unix.CPUSet
	for _, cpu := range cpus {
		if cpu >= 0 {
			set.Set(cpu)
		}
	}
	if err := unix.SchedSetaffinity(0, &set); err != nil {
		return fmt.Errorf("none of the CPUs %v can be used: %w", cpus, err)
	}
	return nil
}

// Frozen reports whether a signal or a debugger is known to have stopped a process.
func Frozen(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	state := stat[bytes.LastIndexByte(stat, ')')+1:]
	return bytes.HasPrefix(state, []byte(" T")) || bytes.HasPrefix(state, []byte(" t"))
}
