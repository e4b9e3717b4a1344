//go:build unix

package tool

import (
	"context"
	"fmt"
	"os/exec"
	"syscall"
)

const shell = "/bin/sh"

// confine returns a command that runs under a memory limit, in a process group of its own. The group's leader kills the
// group when its input closes: when the context ends, when end is called, or when this process dies in any way.
func confine(ctx context.Context, args []string, memory int64) (*confined, error) {
	leader := exec.Command(shell, "-c", "read line; kill -s KILL 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := leader.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := leader.Start(); err != nil {
		return nil, err
	}

	script := "ulimit -c 0; "
	if memory > 0 { // This fails only if the limit is lower already.
		script += fmt.Sprintf("ulimit -d %d 2>/dev/null; ", max(memory>>10, 1))
	}
	command := exec.CommandContext(ctx, shell, append([]string{"-c", script + `exec "$@"`, "sh"}, args...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid}
	command.Cancel = lifeline.Close
	end := func() {
		lifeline.Close()
		_ = leader.Wait() // It ends by its own signal.
	}
	return &confined{Cmd: command, run: command.Run, end: end}, nil
}
