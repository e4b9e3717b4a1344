package plugintest

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/internal/systemtest"
)

// NeedSandbox skips a test where the kernel cannot give one. It asks the kernel itself, so a sandbox that wrongly
// refuses to start still fails its tests.
func NeedSandbox(t testing.TB) {
	t.Helper()
	systemtest.NeedFastPath(t, "a sandbox")
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); errno != 0 {
		t.Skip("this kernel has no Landlock: ", errno)
	}
	action := uint32(unix.SECCOMP_RET_USER_NOTIF)
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_GET_ACTION_AVAIL, 0, uintptr(unsafe.Pointer(&action))); errno != 0 {
		t.Skip("this kernel's seccomp has no user notification: ", errno)
	}
}
