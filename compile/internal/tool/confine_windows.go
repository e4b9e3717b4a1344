package tool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unicode/utf16"

	"golang.org/x/sys/windows"

	"github.com/ireerun/ireerun/internal/platform"
)

const (
	// longestLine is Windows' limit, less room for the paths that Python's launchers add.
	longestLine = 32767 - 1024
	// endTime bounds the wait for killed processes, whose open files cannot be removed.
	endTime = 5 * time.Second
)

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// confine returns a command that runs under a memory limit, in a job of its own. The job is killed when the context ends,
// when end is called, or when this process dies in any way.
//
// Unlike a plugin, a tool is a chain of launchers. So it joins the job before it runs, and has a hidden console: with none,
// each of its children would open a window.
func confine(ctx context.Context, args []string, memory int64) (*confined, error) {
	if length := len(utf16.Encode([]rune(windows.ComposeCommandLine(args)))); length > longestLine {
		return nil, fmt.Errorf("its command line has %d characters, and on Windows may have %d; pass fewer flags", length, longestLine)
	}
	handle, err := platform.NewJob(memory)
	if err != nil {
		return nil, err
	}
	j := job{handle}
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NO_WINDOW}
	command.Cancel = func() error {
		j.Kill()
		_ = command.Process.Kill() // It may have yet to join.
		return nil
	}
	return &confined{Cmd: command, run: func() error { return j.run(command) }, end: j.end}, nil
}

type job struct{ platform.Job }

func (j job) run(command *exec.Cmd) error {
	if err := command.Start(); err != nil {
		return err
	}
	var adoptErr error
	err := command.Process.WithHandle(func(process uintptr) { adoptErr = j.adopt(process) })
	if err := errors.Join(err, adoptErr); err != nil {
		_ = command.Process.Kill()
		_ = command.Wait()
		return err
	}
	return command.Wait()
}

// adopt puts a suspended process into the job, and lets it run.
func (j job) adopt(process uintptr) error {
	if err := j.Add(windows.Handle(process)); err != nil {
		return err
	}
	if status, _, _ := resumeProcess.Call(process); status != 0 {
		return os.NewSyscallError("NtResumeProcess", windows.NTStatus(status))
	}
	return nil
}

func (j job) end() {
	j.Kill()
	for deadline := time.Now().Add(endTime); j.HasProcesses() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	j.Close()
}
