//go:build amd64 || arm64

package sandbox

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"structs"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Before Linux 7.0 a thread can put only itself under Landlock. Go cannot make a call on all threads of a process that
// uses the C library, so each is sent a signal whose handler, in assembly, makes the call.

const (
	// threadSignal is the one that the C library keeps for such calls, and therefore lets no thread block.
	threadSignal = unix.Signal(33)
	// answerTime is how long a thread may take to run the handler.
	answerTime = 10 * time.Second
	// noAnswer is never the result of a system call.
	noAnswer = math.MaxInt64
)

// The assembly defines these functions.
var handlerAddress, restorerAddress uintptr

// The handler restricts its thread by handlerRuleset, and leaves the call's result in handlerResult.
var handlerRuleset, handlerResult atomic.Int64

// signalAction is the kernel's struct sigaction.
type signalAction struct {
	_        structs.HostLayout
	handler  uintptr
	flags    uint64
	restorer uintptr
	mask     uint64
}

func swapAction(action *signalAction) error {
	wanted := *action
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(threadSignal),
		uintptr(unsafe.Pointer(&wanted)), uintptr(unsafe.Pointer(action)), unsafe.Sizeof(action.mask), 0, 0)
	if errno != 0 {
		return os.NewSyscallError("rt_sigaction", errno)
	}
	return nil
}

// restrictEachThread goes on until it finds no new thread. One that starts after that inherits the restriction.
func restrictEachThread(ruleset int) error {
	const onStack, restart, hasRestorer = 0x08000000, 0x10000000, 0x04000000
	tasks, err := os.Open("/proc/self/task") // It cannot be opened afterwards.
	if err != nil {
		return err
	}
	defer tasks.Close()
	handlerRuleset.Store(int64(ruleset))
	action := signalAction{handler: handlerAddress, flags: onStack | restart | hasRestorer, restorer: restorerAddress, mask: math.MaxUint64}
	if err := swapAction(&action); err != nil {
		return err
	}
	restricted := map[string]bool{}
	for before := -1; before != len(restricted); {
		before = len(restricted)
		if err := restrictNewThreads(tasks, restricted); err != nil {
			return err // The handler stays, since a signal may still be pending.
		}
	}
	return swapAction(&action)
}

func restrictNewThreads(tasks *os.File, restricted map[string]bool) error {
	if _, err := tasks.Seek(0, io.SeekStart); err != nil {
		return err
	}
	names, err := tasks.Readdirnames(-1)
	if err != nil {
		return err
	}
	for _, name := range names {
		if restricted[name] {
			continue
		}
		thread, _ := strconv.Atoi(name)
		if err := restrictThread(thread); err != nil {
			return fmt.Errorf("thread %d: %w", thread, err)
		}
		restricted[name] = true
	}
	return nil
}

// restrictThread returns nil if the thread has ended.
func restrictThread(thread int) error {
	process := os.Getpid()
	handlerResult.Store(noAnswer)
	err := unix.Tgkill(process, thread, threadSignal)
	for began := time.Now(); err == nil && handlerResult.Load() == noAnswer; {
		if time.Since(began) > answerTime {
			return errors.New("it takes no signal")
		}
		unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
		err = unix.Tgkill(process, thread, 0)
	}
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return err
	}
	if result := handlerResult.Load(); result < 0 {
		return unix.Errno(-result)
	}
	return nil
}
