package dylib_test

import (
	"strings"
	"testing"
	"unsafe"

	"github.com/ireerun/ireerun/sdk/dylib"
)

func TestCallsTheCLibrary(t *testing.T) {
	libc, err := dylib.Open("libc.so.6")
	if err != nil {
		t.Skipf("this system's C library is not glibc: %v", err)
	}
	text := []byte("four\x00more")
	if length := libc.Function("strlen").Call(uintptr(unsafe.Pointer(&text[0]))); length != 4 {
		t.Errorf("strlen gave %d", length)
	}
	if got := dylib.Text(text); got != "four" {
		t.Errorf("Text gave %q", got)
	}
	if got := dylib.TextAt(libc.Function("strerror").CallWith([]uintptr{2})); got != "No such file or directory" {
		t.Errorf("strerror gave %q", got)
	}
	if libc.Function("no_such_function") != 0 || dylib.TextAt(0) != "" {
		t.Error("something came of nothing")
	}
}

func TestAMissingLibraryIsNamed(t *testing.T) {
	if _, err := dylib.Open("libnot-there.so"); err == nil || !strings.Contains(err.Error(), "libnot-there.so") {
		t.Errorf("got %v", err)
	}
}
