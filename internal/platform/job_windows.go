package platform

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// killedStatus is what the processes of a killed job exit with. It is a status of the kind that Windows leaves to programs.
const killedStatus = 0xE1EE0009

// Package windows takes the addresses of these calls' structs as numbers, which a moving stack outdates.
var (
	setJobInformation   = kernel32.NewProc("SetInformationJobObject")
	queryJobInformation = kernel32.NewProc("QueryInformationJobObject")
)

// Job is processes, with all that they start. Windows ends them when it is closed, also by the death of this process.
type Job windows.Handle

// NewJob returns one in which each process may commit so much memory, or any if that is 0.
func NewJob(memory int64) (Job, error) {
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
	if ok, _, err := setJobInformation.Call(uintptr(handle), class, uintptr(unsafe.Pointer(&limits)), unsafe.Sizeof(limits)); ok == 0 {
		return 0, errors.Join(os.NewSyscallError("SetInformationJobObject", err), windows.CloseHandle(handle))
	}
	return Job(handle), nil
}

// Add puts a process into the job.
func (j Job) Add(process windows.Handle) error {
	return os.NewSyscallError("AssignProcessToJobObject", windows.AssignProcessToJobObject(windows.Handle(j), process))
}

// HasProcesses reports whether any has yet to end.
func (j Job) HasProcesses() bool {
	var accounts struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_      [4]int64
		_      [2]uint32
		active uint32
		_      uint32
	}
	const class = windows.JobObjectBasicAccountingInformation
	ok, _, _ := queryJobInformation.Call(uintptr(j), class, uintptr(unsafe.Pointer(&accounts)), unsafe.Sizeof(accounts), 0)
	return ok != 0 && accounts.active > 0
}

// Kill ends every process.
func (j Job) Kill() { _ = windows.TerminateJobObject(windows.Handle(j), killedStatus) }

// Close must be called once, and last.
func (j Job) Close() { _ = windows.CloseHandle(windows.Handle(j)) }
