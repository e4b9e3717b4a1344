package testdriver

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// abort does what C's function of that name does.
func abort() {
	runtime.LockOSThread()
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGABRT)
}
