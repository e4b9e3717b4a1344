package tool

import (
	"fmt"
	"math"
	"os/exec"
	"runtime"
)

// exceptions has the statuses with which Windows ends a process. No status on another system is that large.
var exceptions = map[uint32]string{
	0x80000003: "a breakpoint",
	0xC0000005: "an access violation",
	0xC0000017: "out of memory",
	0xC000001D: "an illegal instruction",
	0xC00000FD: "a stack overflow",
	0xC000012D: "out of memory",
	0xC0000135: "a missing DLL, most likely of the Microsoft Visual C++ Redistributable",
	0xC0000409: "an abort",
}

// ending words how a tool ended.
func ending(exit *exec.ExitError) string {
	code := uint32(exit.ExitCode())
	if name, ok := exceptions[code]; ok {
		return fmt.Sprintf("exception %#x: %s", code, name)
	}
	if runtime.GOOS == "windows" && code == math.MaxUint32 { // An older Python turns any exception of its child into this.
		return "exit status -1: a crash, or a missing DLL of the Microsoft Visual C++ Redistributable"
	}
	return exit.Error()
}
