package native

import (
	"errors"
	"structs"
	"sync/atomic"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
)

// The slots of hal.Lane.Scratch that complete a kernel's workgroup state.
const (
	scratchProcessor = iota
	scratchLocalLow
	scratchLocalHigh
	scratchLocalSize
)

// frame is what the assembly needs to call a function on another stack.
type frame struct {
	_                  structs.HostLayout
	function, argument uintptr
	// The stack is from limit up to top.
	top, limit uintptr
	// The rest is the argument of runWorkgroups.
	lane      *hal.Lane
	cancel    *atomic.Uint32
	runs, end uintptr
}

// Thread is the stack, scratch memory and breadcrumb with which one goroutine at a time runs native code.
type Thread struct {
	frame frame
	// arguments holds the frame's address. Passing the same slice each time saves an allocation.
	arguments [1]uintptr
	stack     []byte
	guardSize int
	local     []byte
}

// NewThread maps a stack above an inaccessible guard. Both sizes are multiples of the page size.
func NewThread(index int, lane *hal.Lane, stackSize, guardSize int) (*Thread, error) {
	stack, err := mapStack(stackSize, guardSize)
	if err != nil {
		return nil, err
	}
	t := &Thread{stack: stack, guardSize: guardSize}
	t.frame.lane = lane
	t.frame.top = Address(stack) + uintptr(len(stack))
	t.frame.limit = Address(stack[guardSize:])
	t.arguments[0] = uintptr(unsafe.Pointer(&t.frame))
	*lane = hal.Lane{StackLow: uint64(Address(stack[guardSize:])), StackHigh: uint64(t.frame.top), StackGuard: uint32(guardSize)}
	lane.Scratch[scratchProcessor] = uint32(index)
	return t, nil
}

// Call runs the C function with one argument on the thread's stack, with denormals flushed to zero.
func (t *Thread) Call(function, argument uintptr) uintptr {
	t.frame.function = function
	t.frame.argument = argument
	return Call(Embedded.Function(switchStackAddress), t.arguments[:]...)
}

// Run runs the workgroups of each run in turn, until cancel is set or a kernel returns non-zero.
// It returns that result, and the lane then says where it came from.
func (t *Thread) Run(runs []Run, cancel *atomic.Uint32) int32 {
	t.frame.cancel = cancel
	t.frame.runs = Address(runs)
	t.frame.end = t.frame.runs + uintptr(len(runs))*unsafe.Sizeof(Run{})
	t.frame.lane.HasWorkgroup = 1
	return int32(t.Call(Embedded.Function(runWorkgroupsAddress), t.arguments[0]))
}

// Local returns size bytes of the scratch memory that kernels are given, growing it if need be.
func (t *Thread) Local(size int) ([]byte, error) {
	if size <= len(t.local) {
		return t.local[:size], nil
	}
	grown, err := Map(size)
	if err != nil {
		return nil, err
	}
	old := t.local
	t.local = grown
	scratch, address := &t.frame.lane.Scratch, uint64(Address(grown))
	scratch[scratchLocalLow], scratch[scratchLocalHigh] = uint32(address), uint32(address>>32)
	scratch[scratchLocalSize] = uint32(size)
	return grown, Unmap(old)
}

// Clear zeroes the stack and the scratch memory.
func (t *Thread) Clear() error {
	clear(t.local)
	return Discard(t.stack[t.guardSize:])
}

// Close unmaps the thread's memory and blanks its lane.
func (t *Thread) Close() error {
	err := errors.Join(Unmap(t.stack), Unmap(t.local))
	t.stack = nil
	t.local = nil
	*t.frame.lane = hal.Lane{}
	return err
}
