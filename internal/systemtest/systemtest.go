// Package systemtest is what tests and the soak do to processes and files, on each system.
package systemtest

import (
	"errors"
	"os"
	"runtime"
	"testing"

	"github.com/ireerun/ireerun/internal/platform"
)

// FastPath is whether this is Linux, without the build tag ireerun_portable.
const FastPath = platform.Discards

// Kill ends a process as a user or another program would.
func Kill(pid int) error {
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	return errors.Join(process.Kill(), process.Release())
}

// NeedLinux skips a test on any other system. The reason is what the test needs.
func NeedLinux(t testing.TB, reason string) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has " + reason)
	}
}

// NeedFastPath skips a test on any other system, and on Linux's portable path.
func NeedFastPath(t testing.TB, reason string) {
	t.Helper()
	if !FastPath {
		t.Skip("only Linux's fast path has " + reason)
	}
}

// NeedPOSIX skips a test on Windows.
func NeedPOSIX(t testing.TB, reason string) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no " + reason)
	}
}

// Symlink makes a link, or skips the test where that takes a privilege. Wine reports success and makes none.
func Symlink(t testing.TB, target, path string) {
	t.Helper()
	err := os.Symlink(target, path)
	if err == nil {
		_, err = os.Lstat(path)
	}
	if err != nil && runtime.GOOS == "windows" {
		t.Skip("this user cannot make links: ", err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
