package platform

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// killedStatus is what a process that [Family.Kill] ends exits with. It is a status of the kind that Windows leaves to programs.
const killedStatus = 0xE1EE0009

var (
	getProcessAffinityMask = kernel32.NewProc("GetProcessAffinityMask")
	setProcessAffinityMask = kernel32.NewProc("SetProcessAffinityMask")
)

// Family is a child, and the processes that it starts in turn: a job. Windows ends them all when this process dies.
type Family struct {
	command *exec.Cmd
	job     windows.Handle
}

func newFamily(command *exec.Cmd, launch Launch) (*Family, error) {
	// With no console, the child gets none of its events, and opens no window.
	command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, os.NewSyscallError("CreateJobObject", err)
	}
	limits := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	// The second keeps a crash from waiting on a dialog.
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
	if launch.Memory > 0 {
		limits.BasicLimitInformation.LimitFlags |= windows.JOB_OBJECT_LIMIT_JOB_MEMORY
		limits.JobMemoryLimit = uintptr(launch.Memory)
	}
	if err := setLimits(job, limits); err != nil {
		return nil, errors.Join(err, windows.CloseHandle(job))
	}
	return &Family{command, job}, nil
}

var setInformationJobObject = kernel32.NewProc("SetInformationJobObject")

// setLimits makes the call itself, since package windows takes the limits' address as a number, which a moving stack outdates.
func setLimits(job windows.Handle, limits *windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION) error {
	const class = windows.JobObjectExtendedLimitInformation
	if ok, _, err := setInformationJobObject.Call(uintptr(job), class, uintptr(unsafe.Pointer(limits)), unsafe.Sizeof(*limits)); ok == 0 {
		return os.NewSyscallError("SetInformationJobObject", err)
	}
	return nil
}

// start lets the child run for a moment before it joins the job. One that was started suspended would stay so for ever
// if this process died in between.
func (f *Family) start(launch Launch) error {
	mask, err := affinityMask(launch.CPUs)
	if err != nil {
		return err
	}
	if err := f.command.Start(); err != nil {
		return err
	}
	var adoptErr error
	err = f.command.Process.WithHandle(func(process uintptr) { adoptErr = f.adopt(windows.Handle(process), mask) })
	if err := errors.Join(err, adoptErr); err != nil {
		_ = f.command.Process.Kill()
		_ = f.command.Wait()
		return err
	}
	return nil
}

func (f *Family) adopt(process windows.Handle, mask uintptr) error {
	err := os.NewSyscallError("AssignProcessToJobObject", windows.AssignProcessToJobObject(f.job, process))
	if err == nil && mask != 0 {
		if ok, _, cause := setProcessAffinityMask.Call(uintptr(process), mask); ok == 0 {
			err = os.NewSyscallError("SetProcessAffinityMask", cause)
		}
	}
	if err != nil && isEnding(process) {
		return nil // Its status says more.
	}
	return err
}

// isEnding reports whether a process has ended, or does so very soon.
func isEnding(process windows.Handle) bool {
	const milliseconds = 200
	event, _ := windows.WaitForSingleObject(process, milliseconds)
	return event == windows.WAIT_OBJECT_0
}

// affinityMask returns those of the CPUs that the machine has, or 0 if none is named.
func affinityMask(cpus []int) (uintptr, error) {
	var wanted, allowed, all uintptr
	for _, cpu := range cpus {
		if cpu < 0 || cpu >= bits.UintSize {
			return 0, fmt.Errorf("on Windows a process can be kept only on CPUs 0 to %d, and not on %d", bits.UintSize-1, cpu)
		}
		wanted |= 1 << cpu
	}
	if wanted == 0 {
		return 0, nil
	}
	_, _, _ = getProcessAffinityMask.Call(uintptr(windows.CurrentProcess()), uintptr(unsafe.Pointer(&allowed)), uintptr(unsafe.Pointer(&all)))
	if wanted&all == 0 {
		return 0, fmt.Errorf("none of the CPUs %v can be used", cpus)
	}
	return wanted & all, nil
}

// Kill ends the child at once, with its own children, unless it has ended.
func (f *Family) Kill() { _ = windows.TerminateJobObject(f.job, killedStatus) }

// End kills what is left of the family. Call it once, and no other method afterwards.
func (f *Family) End() { _ = windows.CloseHandle(f.job) }

// FatalSignal returns "SIGKILL" for a process that [Family.Kill] has ended, and otherwise "".
func FatalSignal(state *os.ProcessState) string {
	if uint32(state.ExitCode()) == killedStatus {
		return "SIGKILL"
	}
	return ""
}

// StdoutToStderr is never needed, since every host on Windows reads a plugin's standard output.
func StdoutToStderr() error { return errors.ErrUnsupported }
