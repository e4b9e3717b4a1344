package systemtest

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Killed is how an error words the end of a plugin by [Kill].
const Killed = "exited with status 1"

var ntdll = windows.NewLazySystemDLL("ntdll.dll")

// Freeze stops a process.
func Freeze(pid int) error { return callOn(pid, "NtSuspendProcess") }

// Thaw undoes Freeze.
func Thaw(pid int) error { return callOn(pid, "NtResumeProcess") }

func callOn(pid int, function string) error {
	process, err := windows.OpenProcess(windows.PROCESS_SUSPEND_RESUME, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process) //nolint:errcheck // The handle is valid.
	if status, _, _ := ntdll.NewProc(function).Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// Alive reports whether a process has yet to end.
func Alive(pid int) bool {
	process, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(pid))
	if err != nil {
		return false
	}
	defer windows.CloseHandle(process) //nolint:errcheck // The handle is valid.
	event, _ := windows.WaitForSingleObject(process, 0)
	return event != windows.WAIT_OBJECT_0
}

// Running is Alive, since Windows leaves nothing to reap.
func Running(pid int) bool { return Alive(pid) }

// OpenFiles counts this process's handles of files, sections, jobs and processes. Go makes the other kinds as it likes.
func OpenFiles() (count int) {
	const mostHandles = 1 << 12
	for handle := uintptr(4); handle < 4*mostHandles; handle += 4 {
		switch kindOf(handle) {
		case "File", "Section", "Job", "Process":
			count++
		}
	}
	return count
}

var queryObject = ntdll.NewProc("NtQueryObject")

func kindOf(handle uintptr) string {
	const typeInformation = 2
	var answer struct {
		name windows.NTUnicodeString
		_    [512]byte
	}
	if status, _, _ := queryObject.Call(handle, typeInformation, uintptr(unsafe.Pointer(&answer)), unsafe.Sizeof(answer), 0); status != 0 {
		return ""
	}
	return answer.name.String()
}

// MakePipe skips the test.
func MakePipe(t testing.TB, _ string) {
	t.Helper()
	NeedPOSIX(t, "pipes among its files")
}
