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
// group when its input closes: when the context ends, when endGroup is called, or when this process dies in any way.
func confine(ctx context.Context, args []string, memory int64) (command *exec.Cmd, endGroup func(), err error) {
	leader := exec.Command(shell, "-c", "read line; kill -s KILL 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := leader.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	if err := leader.Start(); err != nil {
		return nil, nil, err
	}

	script := "ulimit -c 0; "
	if memory > 0 { // This fails only if the limit is lower already.
		script += fmt.Sprintf("ulimit -d %d 2>/dev/null; ", max(memory>>10, 1))
	}
	command = exec.CommandContext(ctx, shell, append([]string{"-c", script + `exec "$@"`, "sh"}, args...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid}
	command.Cancel = lifeline.Close
	return command, func() {
		lifeline.Close()
		_ = leader.Wait() // It ends by its own signal.
	}, nil
}
