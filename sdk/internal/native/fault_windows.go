//go:build amd64

package native

import (
	"structs"
	"sync"

	"golang.org/x/sys/windows"
)

// Go reports a fault in C code only if Windows can unwind the stack from it, which it cannot from a kernel.
// So the assembly's onException writes the report, in the form that Go's has and that the host reads.

const (
	blank = "0x________________"
	// The blanks are for the exception's code, its two parameters, its address twice, and the stack pointer.
	reportForm = "Exception " + blank + " " + blank + " " + blank + " " + blank + "\nPC=" + blank + "\nrsp " + blank + "\n"
)

// faultReport is all that onException needs, so that it neither allocates nor looks anything up.
type faultReport struct {
	_                           structs.HostLayout
	writeFile, terminateProcess uintptr
	stderr                      windows.Handle
	length                      uintptr
	taken                       uint32
	text                        [len(reportForm)]byte
}

var (
	report             faultReport
	onExceptionAddress uintptr

	kernel32 = windows.NewLazySystemDLL("kernel32.dll")
)

var reportFaults = sync.OnceFunc(func() {
	report.writeFile = kernel32.NewProc("WriteFile").Addr()
	report.terminateProcess = kernel32.NewProc("TerminateProcess").Addr()
	report.stderr = windows.Stderr
	report.length = uintptr(copy(report.text[:], reportForm))
	const first = 1
	Call(kernel32.NewProc("AddVectoredExceptionHandler").Addr(), first, onExceptionAddress)
})
