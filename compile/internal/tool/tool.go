// Package tool runs the compiler and its helpers, so that none can hang, take all memory or outlive its caller.
package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/ireerun/ireerun/internal/hostmemory"
	"github.com/ireerun/ireerun/internal/status"
)

// outputGrace is how long the output may stay open after the tool has ended, held by a process that it started.
const outputGrace = time.Second

// Limits bound one run. Zero means none.
type Limits struct {
	Time time.Duration
	// Memory is the bytes of data that each process may have.
	Memory int64
}

// LimitsMemory is whether Limits.Memory holds here. macOS accepts a limit on data, but leaves out what malloc maps.
const LimitsMemory = runtime.GOOS != "darwin"

// DefaultMemory is three quarters of the machine's memory, or of the cgroup's limit if that is lower.
func DefaultMemory() int64 {
	if !LimitsMemory {
		return 0
	}
	return hostmemory.Size() / 4 * 3
}

// Command is one run of a tool.
type Command struct {
	// Args start with the program's path.
	Args []string
	// Env is added to the caller's environment.
	Env    []string
	Limits Limits
	// Log gets the command line and all output, unless it is nil.
	Log io.Writer
}

// Failure is a run that began and did not succeed.
type Failure struct {
	// Output is the start and the end of what the tool printed.
	Output string
	// Ending is like "exit status 1", "signal: killed" or "exception 0xc0000005: an access violation".
	Ending   string
	TimedOut bool
}

func (f *Failure) Error() string {
	return cmp.Or(LastLine(f.Output), f.Ending)
}

// confined is a command under a memory limit.
type confined struct {
	*exec.Cmd
	// run stands for Cmd.Run, and end kills all that it has left.
	run func() error
	end func()
}

// Run returns what the tool printed. Its error is the context's, a [*Failure], or why the tool could not start.
func (c Command) Run(ctx context.Context) (string, error) {
	limited := ctx
	if c.Limits.Time > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, c.Limits.Time)
		defer cancel()
	}
	command, err := confine(limited, c.Args, c.Limits.Memory)
	if err != nil {
		return "", status.Errorf(status.Unavailable, "cannot start %s: %w", c.Args[0], err)
	}
	defer command.end()

	output := &excerpt{log: c.Log}
	if c.Log != nil {
		fmt.Fprintln(c.Log, "+", strings.Join(c.Args, " "))
	}
	command.Env = append(os.Environ(), c.Env...)
	if runtime.GOOS == "windows" { // Python would use the system's code page, for its output and for files.
		command.Env = append(command.Env, "PYTHONUTF8=1", "PYTHONIOENCODING=utf-8:backslashreplace")
	}
	command.Stdout = output
	command.Stderr = output
	command.WaitDelay = outputGrace
	err = command.run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return output.String(), nil
	case ctx.Err() != nil:
		return "", status.FromContext(ctx)
	case !exited && limited.Err() == nil:
		return "", status.Errorf(status.Unavailable, "cannot start %s: %w", c.Args[0], err)
	}
	failure := &Failure{Output: output.String(), Ending: err.Error(), TimedOut: limited.Err() != nil}
	if exited {
		failure.Ending = ending(exit)
	}
	return "", failure
}

// LastLine returns the last line of output that is not blank, cut to a length that suits a message.
func LastLine(output string) string {
	output = strings.TrimSpace(output)
	return fmt.Sprintf("%.300s", strings.TrimSpace(output[strings.LastIndexByte(output, '\n')+1:]))
}
