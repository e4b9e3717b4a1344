//go:build unix

package platform

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// Family is a child, and the processes that it starts in turn: a process group.
type Family struct{ command *exec.Cmd }

func newFamily(command *exec.Cmd) (*Family, error) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return &Family{command}, nil
}

// Kill ends the child at once, unless it has ended.
func (f *Family) Kill() { _ = f.command.Process.Kill() }

// End kills what is left of the family. Call it once, and no other method afterwards.
func (f *Family) End() {
	if leader := f.command.Process; leader != nil {
		_ = unix.Kill(-leader.Pid, unix.SIGKILL)
	}
}

// FatalSignal returns the name of the signal that ended a process, or "".
func FatalSignal(state *os.ProcessState) string {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return unix.SignalName(status.Signal())
	}
	return ""
}

// StdoutToStderr sends what is written to descriptor 1, also by native libraries, where descriptor 2 goes.
func StdoutToStderr() error { return os.NewSyscallError("dup2", unix.Dup2(2, 1)) }
