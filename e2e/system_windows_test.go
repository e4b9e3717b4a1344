package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/ireerun/ireerun/internal/systemtest"
)

const exe = ".exe"

var kernel32 = windows.NewLazySystemDLL("kernel32.dll")

func bareEnvironment(scratch string) []string {
	environment := []string{"PATH=" + os.Getenv("SystemRoot") + `\system32`}
	for _, name := range []string{"TMP", "TEMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA"} {
		environment = append(environment, name+"="+scratch)
	}
	return environment
}

func (p *process) start() error {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return err
	}
	p.job = uintptr(job)
	p.t.Cleanup(func() { _ = windows.CloseHandle(job) })
	p.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED}
	if err := p.Start(); err != nil {
		return err
	}
	var joinErr error
	err = p.Process.WithHandle(func(handle uintptr) { joinErr = windows.AssignProcessToJobObject(job, windows.Handle(handle)) })
	return errors.Join(err, joinErr, systemtest.Thaw(p.Process.Pid))
}

// family returns the command's live processes, but for any that the system has started for its console.
func (p *process) family() (names []string) {
	var list struct {
		_, count uint32
		pids     [64]uintptr
	}
	query := kernel32.NewProc("QueryInformationJobObject")
	if ok, _, err := query.Call(p.job, windows.JobObjectBasicProcessIdList, uintptr(unsafe.Pointer(&list)), unsafe.Sizeof(list), 0); ok == 0 {
		p.t.Fatal(err)
	}
	for _, pid := range list.pids[:list.count] {
		if name := programOf(uint32(pid)); strings.HasPrefix(name, "iree") && systemtest.Alive(int(pid)) {
			names = append(names, name)
		}
	}
	return names
}

func programOf(pid uint32) string {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return ""
	}
	defer windows.CloseHandle(process) //nolint:errcheck // The handle is valid.
	path := make([]uint16, windows.MAX_LONG_PATH)
	length := uint32(len(path))
	_ = windows.QueryFullProcessImageName(process, 0, &path[0], &length)
	return filepath.Base(windows.UTF16ToString(path))
}
