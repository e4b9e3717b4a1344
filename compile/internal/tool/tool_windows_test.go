package tool

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/windows"
)

func init() {
	roles["commit"] = func([]string) {
		_, err := windows.VirtualAlloc(0, 512<<20, windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
		fmt.Print(err == nil)
	}
}

func TestAnExceptionIsNamed(t *testing.T) {
	_, err := as("exit", "0xC00000FD").Run(t.Context())
	if failure, ok := errors.AsType[*Failure](err); !ok || failure.Ending != "exception 0xc00000fd: a stack overflow" {
		t.Errorf("got %#v", err)
	}
}

func TestLinesEndAsElsewhere(t *testing.T) {
	if got, err := as("echo", "a\r\nb\r\n").Run(t.Context()); err != nil || got != "a\nb\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestACommandLineThatIsTooLongIsRefused(t *testing.T) {
	if _, err := as("echo", strings.Repeat("é", 30000)).Run(t.Context()); err != nil {
		t.Errorf("a line that fits: %v", err)
	}
	if _, err := as("echo", strings.Repeat("x", 33000)).Run(t.Context()); err == nil || !strings.Contains(err.Error(), "fewer flags") {
		t.Errorf("got %v", err)
	}
}

func TestAToolCannotCommitMoreThanItsLimit(t *testing.T) {
	if windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() == nil {
		t.Skip("Wine accepts a job's memory limit, and does not enforce it")
	}
	for limit, want := range map[int64]string{256 << 20: "false", 1 << 30: "true"} {
		command := as("commit")
		command.Limits.Memory = limit
		if got, err := command.Run(t.Context()); err != nil || got != want {
			t.Errorf("under %d bytes: got %q, %v", limit, got, err)
		}
	}
}
