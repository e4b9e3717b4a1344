package supervisor

import "fmt"

// exception is a code with which Windows ends a process.
type exception uint32

const (
	accessViolation exception = 0xC0000005
	stackOverflow   exception = 0xC00000FD
)

// exceptions has each one's name, and the signal that Linux sends for the same cause, which is what programs are told.
var exceptions = map[exception]struct{ name, signal string }{
	accessViolation: {"an access violation", "SIGSEGV"},
	stackOverflow:   {"a stack overflow", "SIGSEGV"},
	0x80000001:      {"an access to a guard page", "SIGSEGV"},
	0x80000002:      {"a misaligned access", "SIGBUS"},
	0x80000003:      {"a breakpoint", "SIGTRAP"},
	0xC0000006:      {"a failed read of a mapped file", "SIGBUS"},
	0xC000001D:      {"an illegal instruction", "SIGILL"},
	0xC0000094:      {"a division by zero", "SIGFPE"},
	0xC0000095:      {"an integer overflow", "SIGFPE"},
	0xC0000096:      {"a privileged instruction", "SIGILL"},
	0xC000013A:      {"Ctrl-C", "SIGINT"},
	0xC0000374:      {"a damaged heap", "SIGABRT"},
	0xC0000409:      {"an abort or a failed safety check", "SIGABRT"},
	0xE06D7363:      {"a C++ exception that nothing caught", "SIGABRT"},
	0xC000007B:      {"a DLL for another processor", ""},
	0xC0000135:      {"a missing DLL", ""},
	0xC0000139:      {"a function that a DLL lacks", ""},
}

// exceptionOf returns the exception that an exit status stands for, or 0. No status on another system is that large.
func exceptionOf(status int) exception {
	const severity = 0xF0000000
	code := exception(status)
	if _, known := exceptions[code]; known || code&severity == 0xC0000000 {
		return code
	}
	return 0
}

func (e exception) signal() string { return exceptions[e].signal }

func (e exception) String() string {
	switch known, ok := exceptions[e]; {
	case !ok:
		return fmt.Sprintf("the exception %#x", uint32(e))
	case known.signal == "":
		return fmt.Sprintf("%s (%#x)", known.name, uint32(e))
	default:
		return fmt.Sprintf("%s (%s)", known.name, known.signal)
	}
}
