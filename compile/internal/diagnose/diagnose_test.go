package diagnose

import (
	"strings"
	"testing"

	"github.com/ireerun/ireerun/compile/internal/tool"
)

func TestFailuresAsWindowsWordsThem(t *testing.T) {
	for _, test := range []struct {
		failure tool.Failure
		cause   Cause
		want    string
	}{
		{tool.Failure{Ending: "exception 0xc0000005: an access violation"}, Other, "crashed (exception 0xc0000005: an access violation)"},
		{tool.Failure{Ending: "exit status 0xe06d7363"}, Other, "crashed"},
		{tool.Failure{Ending: "exception 0xc000012d: out of memory"}, OutOfMemory, "compile.memory_limit"},
		{tool.Failure{Output: "The paging file is too small for this operation to complete."}, OutOfMemory, "may use 1.0 GiB"},
		{tool.Failure{Output: "iree-compile.exe: for the --iree-x option: bad\n"}, BadFlag, "says: for the --iree-x"},
		{tool.Failure{Output: `C:\my models\m.mlir:3:7: error: expected ':'`}, AtNode, `at C:\my models\m.mlir:3:7: expected`},
	} {
		got := Compiler(&test.failure, tool.Limits{Memory: 1 << 30}, nil)
		if got.Cause != test.cause || !strings.Contains(got.Error(), test.want) {
			t.Errorf("got %d, %v; want %d, %s", got.Cause, got, test.cause, test.want)
		}
	}
}

func TestWithNoMemoryLimitNoneIsBlamed(t *testing.T) {
	got := Compiler(&tool.Failure{Output: "LLVM ERROR: out of memory"}, tool.Limits{}, nil)
	if got.Cause != OutOfMemory || strings.Contains(got.Error(), "memory_limit") {
		t.Errorf("got %d, %v", got.Cause, got)
	}
}
