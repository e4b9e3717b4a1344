package supervisor

import (
	"strconv"
	"testing"
)

func TestWindowsExceptionsAreNamed(t *testing.T) {
	if strconv.IntSize < 64 {
		t.Skip("an exception's code does not fit an int")
	}
	exitedWith := func(code exception) ending { return ending{known: true, status: int(code)} }
	report := func(numbers string) string {
		return "Exception " + numbers + " 0x7ff6\nPC=0x7ff6\nrsp 0x0000000000007f00\n"
	}
	for name, c := range map[string]struct {
		stderr string
		end    ending
		text   string
		signal string
	}{
		"in a kernel": {
			report("0x00000000c0000005 0x0000000000000001 0x0000000000004400"), exitedWith(accessViolation),
			"died of an access violation (SIGSEGV) at address 0x4400", "SIGSEGV",
		},
		"in a library": {report("0xc000001d 0x0 0x0"), goFatal, "died of an illegal instruction (SIGILL)", "SIGILL"},
		"in mid-line":  {"step 3" + report("0xc00000fd 0x1 0x8"), exitedWith(stackOverflow), "died of a stack overflow (SIGSEGV)", "SIGSEGV"},
		"wild": {
			report("0xc0000005 0x0 0xffffffffffffffff"), goFatal,
			"died of an access violation (SIGSEGV) at an address beyond the address space, which the CPU does not report", "SIGSEGV",
		},
		"in Go": {
			"unexpected fault address 0x8000\nfatal error: fault\n[signal 0xc0000005 code=0x0 addr=0x8000 pc=0x1]\n", goFatal,
			"died of an access violation (SIGSEGV) at address 0x8000", "SIGSEGV",
		},
		"from C++":       {report("0xe06d7363 0x19930520 0x8"), goFatal, "died of a C++ exception that nothing caught (SIGABRT)", "SIGABRT"},
		"unknown":        {report("0xc0000008 0x0 0x0"), goFatal, "died of the exception 0xc0000008", ""},
		"with no report": {"", exitedWith(accessViolation), "died of an access violation (SIGSEGV)", "SIGSEGV"},
		"at the start":   {"", exitedWith(0xC0000135), "died of a missing DLL (0xc0000135)", ""},
	} {
		exit := listen(c.stderr).exit(c.end)
		if exit.String() != c.text || exit.Signal != c.signal || !exit.Fault {
			t.Errorf("%s: got %q, from %#v", name, exit, exit)
		}
	}
	if exit := listen(report("0xc00000fd 0x1 0x8")).exit(exitedWith(stackOverflow)); exit.StackPointer != 0x7f00 || !exit.StackOverflow() {
		t.Errorf("got %#v", exit)
	}
}
