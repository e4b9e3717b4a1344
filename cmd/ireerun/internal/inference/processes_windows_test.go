package inference_test

import (
	"os"
	"testing"
	"unicode/utf16"
	"unsafe"

	"golang.org/x/sys/windows"
)

// howKilled is what is said of a process that was ended from outside.
const howKilled = "exited with status 1"

// environments returns that of each child of this process, with a zero byte after each variable.
func environments(t *testing.T) map[int]string {
	snapshot := must(windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0))(t)
	defer windows.CloseHandle(snapshot) //nolint:errcheck // The handle is valid.
	found := map[int]string{}
	entry := windows.ProcessEntry32{Size: uint32(unsafe.Sizeof(windows.ProcessEntry32{}))}
	for err := windows.Process32First(snapshot, &entry); err == nil; err = windows.Process32Next(snapshot, &entry) {
		if int(entry.ParentProcessID) == os.Getpid() {
			found[int(entry.ProcessID)] = environmentOf(entry.ProcessID)
		}
	}
	return found
}

// environmentOf returns "" for a process that is starting or has ended.
func environmentOf(pid uint32) string {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_INFORMATION|windows.PROCESS_VM_READ, false, pid)
	if err != nil {
		return ""
	}
	defer windows.CloseHandle(process) //nolint:errcheck // The handle is valid.
	wordAt := func(address uintptr) (word uintptr) {
		_ = windows.ReadProcessMemory(process, address, (*byte)(unsafe.Pointer(&word)), unsafe.Sizeof(word), nil)
		return word
	}
	var basics [6]uintptr // A PROCESS_BASIC_INFORMATION, whose pointers are not this process's.
	_ = windows.NtQueryInformationProcess(process, windows.ProcessBasicInformation, unsafe.Pointer(&basics), uint32(unsafe.Sizeof(basics)), nil)
	parameters := wordAt(basics[1] + unsafe.Offsetof(windows.PEB{}.ProcessParameters))
	start := wordAt(parameters + unsafe.Offsetof(windows.RTL_USER_PROCESS_PARAMETERS{}.Environment))
	size := wordAt(parameters + unsafe.Offsetof(windows.RTL_USER_PROCESS_PARAMETERS{}.EnvironmentSize))
	text := make([]uint16, size/2+1)
	if windows.ReadProcessMemory(process, start, (*byte)(unsafe.Pointer(&text[0])), size, nil) != nil {
		return ""
	}
	return string(utf16.Decode(text))
}
