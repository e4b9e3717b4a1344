//go:build unix

package systemtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Killed is how an error words the end of a plugin by [Kill].
const Killed = "died of SIGKILL"

// Freeze stops a process, and returns once none of its threads runs.
func Freeze(pid int) error {
	err := unix.Kill(pid, unix.SIGSTOP)
	for err == nil && pid != os.Getpid() && strings.Trim(threadStates(pid), "TtZ") != "" {
		time.Sleep(time.Millisecond)
	}
	return err
}

// threadStates has a letter for each thread of a process, or on macOS one for them all.
func threadStates(pid int) (states string) {
	if runtime.GOOS != "linux" {
		output, _ := exec.Command("ps", "-o", "state=", "-p", strconv.Itoa(pid)).Output()
		return fmt.Sprintf("%.1s", output)
	}
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	for _, path := range paths {
		stat, _ := os.ReadFile(path)
		_, rest, _ := strings.Cut(string(stat), ") ")
		states += fmt.Sprintf("%.1s", rest)
	}
	return states
}

// Thaw undoes Freeze.
func Thaw(pid int) error { return unix.Kill(pid, unix.SIGCONT) }

// Alive reports whether a process has yet to be reaped.
func Alive(pid int) bool { return unix.Kill(pid, 0) == nil }

// Running reports whether a process has yet to end.
func Running(pid int) bool { return strings.Trim(threadStates(pid), "Z") != "" }

// OpenFiles counts this process's descriptors.
func OpenFiles() int {
	names, _ := filepath.Glob("/dev/fd/*")
	return len(names)
}

// MakePipe makes a named pipe at path.
func MakePipe(t testing.TB, path string) {
	t.Helper()
	if err := unix.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
}
