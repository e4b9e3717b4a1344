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
	"unsafe"

	"golang.org/x/sys/windows"
)

const (
	// longestLine is Windows' limit, less room for the paths that Python's launchers add.
	longestLine = 32767 - 1024
	// endTime bounds the wait for killed processes, whose open files cannot be removed.
	endTime = 5 * time.Second
)

var (
	kernel32      = windows.NewLazySystemDLL("kernel32.dll")
	setJob        = kernel32.NewProc("SetInformationJobObject")
	queryJob      = kernel32.NewProc("QueryInformationJobObject")
	resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")
)

// confine returns a command that runs under a memory limit, in a job of its own. The job is killed when the context ends,
// when end is called, or when this process dies in any way.
//
// Unlike a plugin, a tool is a chain of launchers. So it joins the job before it runs, and has a hidden console: with none,
// each of its children would open a window.
func confine(ctx context.Context, args []string, memory int64) (*confined, error) {
	if length := len(utf16.Encode([]rune(windows.ComposeCommandLine(args)))); length > longestLine {
		return nil, fmt.Errorf("its command line has %d characters, and on Windows may have %d; pass fewer flags", length, longestLine)
	}
	j, err := newJob(memory)
	if err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NO_WINDOW}
	command.Cancel = func() error {
		j.kill()
		_ = command.Process.Kill() // It may have yet to join.
		return nil
	}
	return &confined{Cmd: command, run: func() error { return j.run(command) }, end: j.end}, nil
}

type job windows.Handle

func newJob(memory int64) (job, error) {
	handle, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, os.NewSyscallError("CreateJobObject", err)
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	flags := &limits.BasicLimitInformation.LimitFlags
	*flags |= windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	*flags |= windows.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION // A crash waits on no dialog.
	if memory > 0 {
		*flags |= windows.JOB_OBJECT_LIMIT_PROCESS_MEMORY
		limits.ProcessMemoryLimit = uintptr(memory)
	}
	const class = windows.JobObjectExtendedLimitInformation
	if ok, _, err := setJob.Call(uintptr(handle), class, uintptr(unsafe.Pointer(&limits)), unsafe.Sizeof(limits)); ok == 0 {
		return 0, errors.Join(os.NewSyscallError("SetInformationJobObject", err), windows.CloseHandle(handle))
	}
	return job(handle), nil
}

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
	if err := windows.AssignProcessToJobObject(windows.Handle(j), windows.Handle(process)); err != nil {
		return os.NewSyscallError("AssignProcessToJobObject", err)
	}
	if status, _, _ := resumeProcess.Call(process); status != 0 {
		return os.NewSyscallError("NtResumeProcess", windows.NTStatus(status))
	}
	return nil
}

func (j job) kill() { _ = windows.TerminateJobObject(windows.Handle(j), 1) }

func (j job) end() {
	j.kill()
	for deadline := time.Now().Add(endTime); j.hasProcesses() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	_ = windows.CloseHandle(windows.Handle(j))
}

func (j job) hasProcesses() bool {
	var accounts struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_      [4]int64
		_      [2]uint32
		active uint32
		_      uint32
	}
	const class = windows.JobObjectBasicAccountingInformation
	ok, _, _ := queryJob.Call(uintptr(j), class, uintptr(unsafe.Pointer(&accounts)), unsafe.Sizeof(accounts), 0)
	return ok != 0 && accounts.active > 0
}
