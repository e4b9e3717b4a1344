// Package natives implements the native modules that compiled code imports: hal, hal_inline, hal_loader,
// io_parameters, check and vmvx.
package natives

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// Assets is what a program was loaded with.
type Assets struct {
	Set *device.Set
	// Files are those that the bytecode modules came from.
	Files      map[*vm.Module]*device.File
	Parameters Parameters
	Trace      io.Writer
	// WritableConstants copies small constants out of the module's file, and seals none.
	WritableConstants bool
}

// Env is the state behind one set of globals. It keeps to the first session that it uses of each device, since the
// globals hold that session's objects.
type Env struct {
	*Assets
	devices  []envDevice
	sessions atomic.Int32
	// constants is where initializers put immutable buffers. It is nil once they have run.
	constants map[*device.Session]*device.Heap
}

type envDevice struct {
	ref       Device
	allocator allocator
	session   atomic.Pointer[device.Session]
}

// Call is the Host of a vm.Thread.
type Call struct {
	sched.Call
	Env *Env
	// Misses are the expectations of the check module that did not hold.
	Misses []string

	thread *vm.Thread
	native string

	// A call's first fences live here, so that a warm call allocates none.
	fences                [6]timelineFence
	joins                 [4]joinedFence
	fenceCount, joinCount int
	// FenceEscaped is set once the application has been given a fence, which may be one of those.
	FenceEscaped bool
}

// Reuse readies an idle call, none of whose fences is held by anything, to begin again.
func (c *Call) Reuse() { c.Context, c.Env, c.fenceCount, c.joinCount = nil, nil, 0, 0 }

// NewEnv returns an environment that is ready for initializers.
func NewEnv(assets *Assets) *Env {
	e := &Env{Assets: assets, devices: make([]envDevice, len(assets.Set.Devices)), constants: map[*device.Session]*device.Heap{}}
	for i, d := range assets.Set.Devices {
		e.devices[i].ref.Device, e.devices[i].allocator.device = d, d
	}
	return e
}

// Seal ends initialization, and makes the constants read-only.
func (e *Env) Seal() {
	for _, heap := range e.constants {
		heap.Close(!e.WritableConstants)
	}
	e.constants = nil
	for s := range e.Sessions {
		s.Trim()
	}
}

// Sessions yields the sessions in use, in the order of their devices.
func (e *Env) Sessions(yield func(*device.Session) bool) {
	for i := range e.devices {
		if s := e.devices[i].session.Load(); s != nil && !yield(s) {
			return
		}
	}
}

// Home returns the first device that the module uses.
func (e *Env) Home() *device.Device {
	for s := range e.Sessions {
		return s.Device
	}
	return e.Set.Devices[0]
}

// Session returns the session of a device, and starts the device if this is its first use.
func (e *Env) Session(ctx context.Context, d *device.Device) (*device.Session, error) {
	pinned := &e.devices[d.Index].session
	if s := pinned.Load(); s != nil {
		return s, nil
	}
	s, err := d.Session(ctx)
	if err != nil {
		return nil, err
	}
	if pinned.CompareAndSwap(nil, s) {
		e.sessions.Add(1)
	}
	return pinned.Load(), nil
}

// Placement returns where the module's buffers go. The compiler does not mark those that cross between devices.
func (e *Env) Placement() device.Placement {
	if e.sessions.Load() > 1 {
		return device.Shared
	}
	return device.Ordinary
}

func (c *Call) origin() sched.Origin { return sched.Origin{Import: c.native, Site: c.thread.Site()} }

func (c *Call) session(v vm.Value) (*device.Session, error) {
	return c.Env.Session(c.Context, v.Ref.(*Device).Device)
}

// hostSession returns the session for modules that have no device of their own.
func (e *Env) hostSession(ctx context.Context) (*device.Session, error) {
	for _, d := range e.Set.Devices {
		info, err := d.Info(ctx)
		if err != nil {
			return nil, err
		}
		if !info.Private {
			return e.Session(ctx, d)
		}
	}
	return nil, status.Errorf(status.Incompatible, "the module runs its kernels inline, which needs a CPU device; add one, such as with --device=local-sync")
}

// Bits of a buffer's memory type and usage.
const (
	memoryHostLocal = 0x40
	usageDispatch   = 0xC00
	usageImmutable  = 0x80000
)

func (c *Call) allocate(s *device.Session, memoryType, usage uint64, size int64) (device.Range, error) {
	e := c.Env
	switch {
	case s.Info.Private && memoryType&memoryHostLocal != 0 && usage&usageDispatch == 0:
		return s.Allocate(c.Context, size, device.Staging)
	case usage&usageImmutable != 0 && e.constants != nil:
		if e.constants[s] == nil {
			e.constants[s] = s.NewConstantHeap()
		}
		return e.constants[s].Allocate(c.Context, size)
	}
	return s.Allocate(c.Context, size, e.Placement())
}

// inFile returns where a module's constant lies in its file, without reading it.
func (c *Call) inFile(buffer *vm.Buffer) (device.Range, bool) {
	module, offset, ok := buffer.Origin()
	if file := c.Env.Files[module]; ok && file != nil {
		r, err := file.Slice(offset, buffer.Len())
		return r, err == nil
	}
	return device.Range{}, false
}

// share returns part of a vm.buffer as memory that plugins can read: in place, or else as a copy.
// The caller owns a reference to its block.
func (c *Call) share(s *device.Session, buffer *vm.Buffer, offset, length int64) (device.Range, error) {
	if whole, ok := c.inFile(buffer); ok {
		r, err := whole.Slice(offset, length)
		if err == nil {
			r.Block.Retain()
		}
		return r, err
	}
	data, err := slice(buffer, offset, length)
	if err != nil {
		return device.Range{}, err
	}
	r, err := s.Allocate(c.Context, int64(len(data)), device.Staging)
	if err == nil {
		copy(r.Host(), data)
	}
	return r, err
}

func slice(buffer *vm.Buffer, offset, length int64) ([]byte, error) {
	part, err := device.Range{Length: buffer.Len()}.Slice(offset, length)
	if err != nil {
		return nil, err
	}
	data, err := buffer.Bytes()
	if err != nil {
		return nil, err
	}
	return data[part.Offset:][:part.Length], nil
}
