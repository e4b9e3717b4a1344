//go:build amd64 || arm64

package sandbox

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

const (
	// noCore is the one limit that also stops a core dump that would be piped to a program.
	noCore = 1
	// mostPendingSignals keeps the process from using up those of its user.
	mostPendingSignals = 1024
	// usualThreadStack is no less than what the C library gives a thread when stacks have no limit.
	usualThreadStack = 8 << 20
)

// setLimits lowers the process's limits for good. The host bounds its threads, and the memory that it really touches.
func setLimits(needs hal.Needs, bounds wire.Bounds, kernelThreads int) error {
	// If the machine or the cgroup runs out all the same, this process is killed before the host.
	if err := os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0); err != nil {
		return err
	}
	mapped, err := privateBytes()
	if err != nil {
		return err
	}
	stacks := uint64(bounds.Threads)*threadStack() + uint64(kernelThreads)*uint64(max(needs.StackSize, 0))
	limits := map[int]uint64{
		unix.RLIMIT_DATA:       mapped + stacks + uint64(bounds.Memory),
		unix.RLIMIT_NOFILE:     uint64(bounds.Descriptors),
		unix.RLIMIT_CORE:       noCore,
		unix.RLIMIT_SIGPENDING: mostPendingSignals,
	}
	// The limit on a file's size also binds a file that is only in memory.
	if len(needs.Write) == 0 && !slices.Contains(needs.Calls, "memfd_create") {
		limits[unix.RLIMIT_FSIZE] = 0
	}
	for resource, most := range limits {
		var limit unix.Rlimit
		if err := unix.Getrlimit(resource, &limit); err != nil {
			return err
		}
		if resource != unix.RLIMIT_CORE {
			most = min(most, limit.Cur)
		}
		most = min(most, limit.Max)
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: most, Max: most}); err != nil {
			return err
		}
	}
	return nil
}

// privateBytes returns how much counts against RLIMIT_DATA already.
func privateBytes() (uint64, error) {
	text, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, err
	}
	var other, pages uint64
	_, err = fmt.Sscan(string(text), &other, &other, &other, &other, &other, &pages)
	return pages * uint64(os.Getpagesize()), err
}

func threadStack() uint64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_STACK, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return usualThreadStack
	}
	return limit.Cur
}
