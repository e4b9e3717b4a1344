// Package natives implements the native modules that compiled code imports: hal, hal_inline, hal_loader,
// io_parameters, check and vmvx. It also has the reference types that they and the application pass to each other.
package natives

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/quota"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// Assets is what a program was loaded with.
type Assets struct {
	Set *device.Set
	// Files are those that the bytecode modules came from.
	Files      map[*vm.Module]*memory.File
	Parameters Parameters
	Copies     Copies
	Takers     Takers
	Trace      io.Writer
	// WritableConstants copies small constants out of the module's file, and seals none.
	WritableConstants bool
}

// Env is the state behind one set of globals. It keeps to the first session that it uses of each device, since the
// globals hold that session's objects.
type Env struct {
	*Assets
	// Quota is charged for all that natives hold on the host for these globals and their calls. It is nil outside a sandbox.
	Quota *quota.Quota

	devices      []envDevice
	sessionCount atomic.Int32
	// constants is where initializers put immutable buffers. It is nil once they have run.
	constants map[*device.Session]*memory.Heap
	copied    madeCopies
}

type envDevice struct {
	ref       Device
	allocator allocator
	session   atomic.Pointer[device.Session]
}

// NewEnv returns an environment that is ready for initializers.
func NewEnv(assets *Assets) *Env {
	e := &Env{
		Assets:    assets,
		devices:   make([]envDevice, len(assets.Set.Devices)),
		constants: map[*device.Session]*memory.Heap{},
		copied:    newMadeCopies(),
	}
	if assets.Set.Sandboxed {
		e.Quota = quota.New(sandboxQuota)
	}
	for i, d := range assets.Set.Devices {
		e.devices[i].ref.Device = d
		e.devices[i].allocator.device = d
	}
	return e
}

// EndInitialization makes the constants read-only, unless work that the initializers queued may still write them.
// From then on, other environments of the same assets share the parameters that this one has copied.
func (e *Env) EndInitialization(workDone bool) {
	e.copied.dropUnused(!workDone)
	for _, heap := range e.constants {
		heap.Close(workDone && !e.WritableConstants)
	}
	e.constants = nil
	if workDone {
		e.Copies.adopt(e.copied.ranges)
		e.Copies.reportUnaligned(e.Set.Logger, e.copied.unaligned)
	}
	e.copied = madeCopies{}
	for s := range e.Sessions {
		s.Memory.Trim()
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
		e.sessionCount.Add(1)
	}
	return pinned.Load(), nil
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
	return nil, status.Errorf(status.Incompatible,
		"the module runs its kernels inline, which needs a CPU device; add one, such as with --device=local-sync")
}

// Placement returns where the module's buffers go. The compiler does not mark those that cross between devices.
func (e *Env) Placement() memory.Placement {
	if e.sessionCount.Load() > 1 {
		return memory.Shared
	}
	return memory.Ordinary
}

// bufferKind is the memory type and the usage that a module asks of a buffer.
type bufferKind struct{ memoryType, usage uint64 }

func kindOf(memoryType, usage vm.Value) bufferKind { return bufferKind{memoryType.Bits, usage.Bits} }

func (k bufferKind) hostLocal() bool  { return k.memoryType&0x40 != 0 }
func (k bufferKind) dispatched() bool { return k.usage&0xC00 != 0 }
func (k bufferKind) immutable() bool  { return k.usage&0x80000 != 0 }

// heap returns where buffers of a kind come from.
func (e *Env) heap(s *device.Session, kind bufferKind) *memory.Heap {
	switch {
	case s.Info.Private && kind.hostLocal() && !kind.dispatched():
		return s.Memory.Heap(memory.Staging)
	case kind.immutable() && e.constants != nil:
		if e.constants[s] == nil {
			e.constants[s] = s.Memory.NewConstantHeap()
		}
		return e.constants[s]
	default:
		return s.Memory.Heap(e.Placement())
	}
}

// inFile returns where a module's constant lies in its file, without reading it.
func (e *Env) inFile(buffer *vm.Buffer) (memory.Range, bool) {
	module, offset, ok := buffer.Origin()
	file := e.Files[module]
	if !ok || file == nil {
		return memory.Range{}, false
	}
	r, err := file.Slice(offset, buffer.Len())
	return r, err == nil
}
