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

// DefaultMemory is three quarters of the machine's memory, or of the cgroup's limit if that is lower.
func DefaultMemory() int64 { return hostmemory.Size() / 4 * 3 }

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
	// Ending is like "exit status 1" or "signal: killed".
	Ending   string
	TimedOut bool
}

func (f *Failure) Error() string {
	return cmp.Or(LastLine(f.Output), f.Ending)
}

// Run returns what the tool printed. Its error is the context's, a [*Failure], or why the tool could not start.
func (c Command) Run(ctx context.Context) (string, error) {
	limited := ctx
	if c.Limits.Time > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, c.Limits.Time)
		defer cancel()
	}
	command, endGroup, err := confine(limited, c.Args, c.Limits.Memory)
	if err != nil {
		return "", status.Errorf(status.Unavailable, "cannot start %s: %w", c.Args[0], err)
	}
	defer endGroup()

	output := &excerpt{log: c.Log}
	if c.Log != nil {
		fmt.Fprintln(c.Log, "+", strings.Join(c.Args, " "))
	}
	command.Env = append(os.Environ(), c.Env...)
	command.Stdout = output
	command.Stderr = output
	command.WaitDelay = outputGrace
	err = command.Run()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return output.String(), nil
	case ctx.Err() != nil:
		return "", status.FromContext(ctx)
	case command.ProcessState == nil && limited.Err() == nil:
		return "", status.Errorf(status.Unavailable, "cannot start %s: %w", c.Args[0], err)
	}
	return "", &Failure{Output: output.String(), Ending: err.Error(), TimedOut: limited.Err() != nil}
}

// LastLine returns the last line of output that is not blank, cut to a length that suits a message.
func LastLine(output string) string {
	output = strings.TrimSpace(output)
	return fmt.Sprintf("%.300s", strings.TrimSpace(output[strings.LastIndexByte(output, '\n')+1:]))
}
