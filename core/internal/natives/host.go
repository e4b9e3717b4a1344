package natives

import (
	"fmt"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
)

// Host is a call as native modules see it: the Host of its vm.Thread.
type Host struct {
	sched.Call
	HostState

	// A call's first fences and origins live here, so that a warm call allocates none.
	fences  [6]madeFence
	joins   [4]joinedFence
	origins [6]origin
}

// HostState is the part of a [Host] that must be cleared before it is reused.
type HostState struct {
	Env *Env
	// Misses are the expectations of the check module that did not hold.
	Misses []string
	// FenceEscaped is set once the application has been given a fence, which may live in the Host.
	FenceEscaped bool

	// thread is running the import of this name.
	thread *vm.Thread
	native string
	// runAhead is the fresh memory that queue.alloca has taken since the call last waited for the device.
	runAhead int64
	// borrowed is what the running native has taken from the quota until it returns.
	borrowed int64

	nativeCount                        uint
	fenceCount, joinCount, originCount int
}

// takeSpare returns the first unused item of spare, or a new one.
func takeSpare[T any](spare []T, used *int) *T {
	if *used == len(spare) {
		return new(T)
	}
	*used++
	return &spare[*used-1]
}

// origin is the call of an import.
type origin struct {
	native string
	site   vm.Site
}

func (o *origin) String() string { return fmt.Sprintf("%s in %v", o.native, o.site) }

// origin returns the running import, for errors that come later.
func (h *Host) origin() *origin {
	o := takeSpare(h.origins[:], &h.originCount)
	*o = origin{h.native, h.thread.Site()}
	return o
}

func (h *Host) session(ref vm.Value) (*device.Session, error) {
	return h.Env.Session(h.Context, deviceOf(ref).Device)
}

// runNow waits for the work that submit queues.
func (h *Host) runNow(submit func(sched.Step) error) error {
	origin := h.origin()
	step := sched.Step{Call: &h.Call, Signal: h.MakeFence(new(sched.Timeline), &origin.site), Origin: origin}
	if err := submit(step); err != nil {
		return err
	}
	return h.Wait(step.Signal, sched.Forever, origin)
}

// share returns part of a vm.buffer as memory that plugins can read: in place, or else as a copy.
// The caller owns a reference to its block.
func (h *Host) share(pool *memory.Pool, buffer *vm.Buffer, offset, length int64) (memory.Range, error) {
	if whole, ok := h.Env.inFile(buffer); ok {
		r, err := whole.Slice(offset, length)
		if err == nil {
			r.Block.Retain()
		}
		return r, err
	}
	data, err := slice(buffer, offset, length)
	if err != nil {
		return memory.Range{}, err
	}
	r, err := pool.Allocate(h.Context, int64(len(data)), memory.Staging)
	if err != nil {
		return memory.Range{}, err
	}
	if err := r.Write(h.Context, data); err != nil {
		r.Block.Release()
		return memory.Range{}, err
	}
	return r, nil
}
