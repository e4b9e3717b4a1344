package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// startApart starts command in a process group of its own, so that Ctrl-C reaches only the host.
func (p *Process) startApart(command *exec.Cmd, cpus []int) error {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if p.Sandboxed() {
		// A confined process is not trusted to exit when its host dies. The signal comes when the starting thread ends.
		command.SysProcAttr.Pdeathsig = syscall.SIGKILL
	} else if len(cpus) == 0 {
		return command.Start()
	}
	result := make(chan error)
	p.helpers.Go(func() {
		// The child inherits this thread's cores. The thread is never unlocked, and so ends with the goroutine.
		runtime.LockOSThread()
		err := confineThread(cpus)
		if err == nil {
			err = command.Start()
		}
		result <- err
		if err == nil && p.Sandboxed() {
			<-p.done
		}
	})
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

func killGroup(leader int) { _ = unix.Kill(-leader, unix.SIGKILL) }

func fatalSignal(state *os.ProcessState) string {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return unix.SignalName(status.Signal())
	}
	return ""
}

// readReady reads what a pipe has, without waiting for more.
func readReady(fd uintptr, buffer []byte) (int, error) {
	n, err := unix.Read(int(fd), buffer)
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

// Frozen reports whether a signal or a debugger has stopped the process.
func (p *Process) Frozen() bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID))
	state := stat[bytes.LastIndexByte(stat, ')')+1:]
	return bytes.HasPrefix(state, []byte(" T")) || bytes.HasPrefix(state, []byte(" t"))
}
