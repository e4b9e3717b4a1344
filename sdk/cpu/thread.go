package cpu

import (
	"os"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/internal/native"
)

// Kernels do not probe their stacks, so only a guard wider than a frame catches an overflow. Guards take addresses and
// no memory, but a process may be short of those too, so a device's threads share a budget.
const guardBudget, minGuard, maxGuard = 512 << 20, 16 << 20, 256 << 20

// Thread is what one goroutine at a time needs to run kernels: a guarded stack, scratch memory and a breadcrumb.
type Thread struct {
	index, concurrency int
	lane               *hal.Lane
	native             *native.Thread
	cancel             *atomic.Uint32
	batch              batch

	// The rest is the progress of an added format's Run.
	grid    [3]uint32
	left    uint64
	started bool
}

// NewThread returns the only thread of a device. It leaves its breadcrumb in the first of the settings' lanes, if any.
func NewThread(settings hal.Settings) (*Thread, error) {
	if err := checkPlatform(); err != nil {
		return nil, err
	}
	return newThread(settings, threadPlace{concurrency: 1})
}

// threadPlace is where a thread stands among those of its device.
type threadPlace struct {
	// index is unique, and picks the lane.
	index int
	// Kernels are told that they run on worker, of concurrency. No two threads of one dispatch are the same worker.
	worker, concurrency int
}

// guardSize keeps the threads of further slots, which are outside the budget, from using up limited addresses.
func (p threadPlace) guardSize(addressesLimited bool) int {
	if addressesLimited && p.index >= p.concurrency {
		return minGuard
	}
	return min(max(guardBudget/p.concurrency, minGuard), maxGuard)
}

func newThread(settings hal.Settings, place threadPlace) (*Thread, error) {
	index, concurrency := place.index, place.concurrency
	size, err := stackSize(settings.Options)
	if err != nil {
		return nil, err
	}
	t := &Thread{index: index, concurrency: concurrency, lane: new(hal.Lane)}
	if index < len(settings.Lanes) {
		t.lane = &settings.Lanes[index]
	}
	guard := place.guardSize(native.AddressesLimited())
	t.native, err = native.NewThread(place.worker, t.lane, wholePages(size), wholePages(guard))
	if err != nil {
		return nil, hal.Errorf(hal.ResourceExhausted, "mapping a stack of %d bytes for worker %d of %d: %w; lower %s or %s",
			size, place.worker, concurrency, err, stackSizeOption, workersOption)
	}
	return t, nil
}

func wholePages(size int) int { return (size + os.Getpagesize() - 1) &^ (os.Getpagesize() - 1) }

// unset reports whether the thread is nil or a zero value, which runs nothing.
func (t *Thread) unset() bool { return t == nil || t.native == nil }

func errUnsetThread() error {
	return hal.Errorf(hal.InvalidArgument, "the thread is nil or a zero value; get one from NewThread")
}

// begin turns the thread to a submission.
func (t *Thread) begin(work *hal.Submission) {
	t.cancel = work.Cancel
	t.lane.Slot = uint32(work.Slot)
}

// Dispatch runs work.Commands[command], a dispatch whose executable came from a [Loader]. It returns early, and without
// an error, if the work is cancelled. Its error is a [hal.CommandError].
func (t *Thread) Dispatch(work *hal.Submission, command int) error {
	if t.unset() {
		return errUnsetThread()
	}
	if work == nil || command < 0 || command >= len(work.Commands) {
		return hal.Errorf(hal.InvalidArgument, "the submission has no command %d", command)
	}
	return t.runInOrder(work, command, command+1)
}

// Close releases the stack and scratch memory.
func (t *Thread) Close() error {
	if t.unset() {
		return nil
	}
	return t.native.Close()
}

// Index is the thread's number, from 0 up to the device's concurrency, or up to [hal.MaxLanes] with [Config.Concurrent].
// Use it to keep state for each thread.
func (t *Thread) Index() int {
	if t.unset() {
		return 0
	}
	return t.index
}

// Next moves to the next workgroup that [Executable.Run] is to run, and leaves it as the breadcrumb.
// It reports false when none is left or the work is cancelled.
func (t *Thread) Next() bool {
	if t == nil || t.left == 0 || t.cancel.Load() != 0 {
		return false
	}
	t.left--
	if !t.started {
		t.started = true
		return true
	}
	for axis := range t.grid {
		if id := t.lane.Workgroup[axis] + 1; id < t.grid[axis] {
			t.lane.Workgroup[axis] = id
			break
		}
		t.lane.Workgroup[axis] = 0
	}
	return true
}

// Workgroup is the one that [Thread.Next] moved to.
func (t *Thread) Workgroup() [3]uint32 {
	if t.unset() {
		return [3]uint32{}
	}
	return t.lane.Workgroup
}

// Cancel is the [hal.Submission]'s word of that name, for a workgroup that may run long. It is valid during Run.
func (t *Thread) Cancel() *atomic.Uint32 {
	if t.unset() {
		return nil
	}
	return t.cancel
}

// Scratch returns size bytes, aligned to a page, with any content. They are valid until Run returns or calls it again.
func (t *Thread) Scratch(size int) ([]byte, error) {
	if t.unset() {
		return nil, errUnsetThread()
	}
	scratch, err := t.native.Local(size)
	if err != nil {
		return nil, hal.Errorf(hal.ResourceExhausted, "mapping %d bytes of workgroup memory for worker %d: %w", size, t.index, err)
	}
	return scratch, nil
}

// Call runs machine code with the C signature uintptr_t function(uintptr_t) on the thread's stack, with denormals
// flushed to zero. Go's scheduler and collector carry on meanwhile. The code must not call back into Go.
// An argument written as uintptr(unsafe.Pointer(p)) stays valid for the call.
//
//go:uintptrescapes
func (t *Thread) Call(function, argument uintptr) uintptr {
	if t.unset() || function == 0 {
		return 0
	}
	return t.native.Call(function, argument)
}
