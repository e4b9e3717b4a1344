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

var (
	getProcessAffinityMask = kernel32.NewProc("GetProcessAffinityMask")
	setProcessAffinityMask = kernel32.NewProc("SetProcessAffinityMask")
)

// Family is a child, and the processes that it starts in turn: a job.
type Family struct {
	command *exec.Cmd
	job     Job
}

func newFamily(command *exec.Cmd) (*Family, error) {
	// With no console, the child gets none of its events, and starts sooner.
	command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
	job, err := NewJob(0)
	if err != nil {
		return nil, err
	}
	return &Family{command, job}, nil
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
	err := f.job.Add(process)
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
func (f *Family) Kill() { f.job.Kill() }

// End kills what is left of the family. Call it once, and no other method afterwards.
func (f *Family) End() { f.job.Close() }

// FatalSignal returns "SIGKILL" for a process that [Family.Kill] has ended, and otherwise "".
func FatalSignal(state *os.ProcessState) string {
	if uint32(state.ExitCode()) == killedStatus {
		return "SIGKILL"
	}
	return ""
}

// StdoutToStderr is never needed, since every host on Windows reads a plugin's standard output.
func StdoutToStderr() error { return errors.ErrUnsupported }
