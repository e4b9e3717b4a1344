package processor

import (
	"runtime"
	"structs"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	kernel32                       = windows.NewLazySystemDLL("kernel32.dll")
	getProcessAffinityMask         = kernel32.NewProc("GetProcessAffinityMask")
	getLogicalProcessorInformation = kernel32.NewProc("GetLogicalProcessorInformation")
)

// relation is Windows' SYSTEM_LOGICAL_PROCESSOR_INFORMATION: logical processors that share a core, a cache or a package.
type relation struct {
	_          structs.HostLayout
	processors uintptr
	kind       uint32
	_          [2]uint64
}

const sharesCore = 0

// Cores is how many threads can compute at full speed, up to limit: one for each physical core that the process may run
// on, in its own group of up to 64 logical processors.
func Cores(limit int) int {
	var allowed, all uintptr
	_, _, _ = getProcessAffinityMask.Call(uintptr(windows.CurrentProcess()), uintptr(unsafe.Pointer(&allowed)), uintptr(unsafe.Pointer(&all)))
	count := 0
	for _, r := range relations() {
		if r.kind == sharesCore && r.processors&allowed != 0 {
			count++
		}
	}
	if count == 0 {
		count = runtime.NumCPU()
	}
	return min(count, limit)
}

func relations() []relation {
	const size = uint32(unsafe.Sizeof(relation{}))
	list := make([]relation, 1024) // A group has about six for each logical processor.
	length := uint32(len(list)) * size
	if ok, _, _ := getLogicalProcessorInformation.Call(uintptr(unsafe.Pointer(&list[0])), uintptr(unsafe.Pointer(&length))); ok == 0 {
		return nil
	}
	return list[:length/size]
}
