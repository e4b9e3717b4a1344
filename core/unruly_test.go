package core_test

import (
	"syscall"
	"testing"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/systemtest"
)

// The numbers of x86-64's system calls, and then the other orders that testdata/unruly.mlir takes.
const (
	sysRead, sysMmap, sysMprotect               = 0, 9, 10
	sysMremap, sysMadvise, sysGetpid, sysSocket = 25, 28, 39, 41
	sysConnect, sysFork, sysWait4, sysKill      = 42, 57, 61, 62
	sysOpenat                                   = 257
	store, loadFrom, addressOf                  = -1, -2, -3
)

// place stands in a call's arguments for an address that only the kernel knows.
type place int64

const (
	textAddress place = 1 + iota
	constantPage
	constantAddress
)

// unruly drives a function of testdata/unruly.mlir.
type unruly struct {
	t        *testing.T
	module   *core.Module
	function string
	// text is given to each call, and constant is what the last one read.
	text     string
	constant int64
}

func newUnruly(t *testing.T, device core.DeviceConfig) *unruly {
	systemtest.NeedLinux(t, "the C library that these kernels call")
	t.Helper()
	return &unruly{t: t, module: load(t, open(t, device), "testdata/unruly.vmfb"), function: "stored_constant"}
}

func paddedText(text string) []int8 {
	padded := make([]int8, 256)
	for i := range len(text) {
		padded[i] = int8(text[i])
	}
	return padded
}

// call returns a system call's result, which is negative for an errno.
func (u *unruly) call(number int, args ...any) (int64, error) {
	request, bases := make([]int64, 7), make([]int64, 7)
	request[0] = int64(number)
	for i, arg := range args {
		switch arg := arg.(type) {
		case place:
			bases[i+1] = int64(arg)
		case int:
			request[i+1] = int64(arg)
		default:
			request[i+1] = arg.(int64)
		}
	}
	results, err := u.module.Call(u.t.Context(), u.function, request, bases, paddedText(u.text))
	if err != nil {
		return 0, err
	}
	defer results.Close()
	words := must(core.Read[int64](u.t.Context(), results.Tensor(0)))(u.t)
	u.constant = words[1]
	return words[0], nil
}

// do is call for one that must succeed if it is made at all.
func (u *unruly) do(number int, args ...any) (int64, error) {
	u.t.Helper()
	result, err := u.call(number, args...)
	if result < 0 {
		u.t.Fatalf("the system call %d failed: %v", number, syscall.Errno(-result))
	}
	return result, err
}
