package loader

import (
	"slices"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/dylib"
)

// allocator makes a device a [hal.Importer], and so a [hal.Allocator].
type allocator struct{ owner *device }

type memory struct {
	owner  *device
	handle uintptr
}

func (a allocator) Allocate(size int64) (hal.Memory, error) {
	return a.newMemory("allocate", a.owner.table.allocate, uintptr(size))
}

func (a allocator) ImportAlignment() int64 {
	if a.owner.table.importBlock == 0 {
		return 0
	}
	return int64(a.owner.table.importAlignment)
}

// Import is given a mapping, which is outside Go's heap.
func (a allocator) Import(block []byte) (hal.Memory, error) {
	return a.newMemory("import_block", a.owner.table.importBlock, addressOfSlice(block), uintptr(len(block)))
}

// newMemory calls a function that takes the device, args, and where to put a handle.
func (a allocator) newMemory(name string, function dylib.Function, args ...uintptr) (hal.Memory, error) {
	var pinned arguments
	defer pinned.release()
	made := &memory{owner: a.owner}
	args = slices.Concat([]uintptr{a.owner.table.handle}, args, []uintptr{pin(&pinned, &made.handle)})
	if err := call(name, function, args...); err != nil {
		return nil, err
	}
	if made.handle == 0 {
		return nil, hal.Errorf(hal.Internal, "the driver's %s succeeded, but gave a NULL handle, which stands for host memory", name)
	}
	return made, nil
}

func (m *memory) Close() error {
	m.owner.table.release.Call(m.owner.table.handle, m.handle)
	return nil
}

type pinnedBlock struct {
	owner *device
	block []byte
}

// Pin implements [hal.Pinner]. It is given a mapping, which is outside Go's heap.
func (d *device) Pin(block []byte) (hal.Memory, error) {
	if d.table.pin == 0 {
		return nil, nil
	}
	code, failure := callForCode(d.table.pin, d.table.handle, addressOfSlice(block), uintptr(len(block)))
	if code == codeDeclined {
		return nil, nil
	}
	if err := failure.result("pin", code); err != nil {
		return nil, err
	}
	return &pinnedBlock{owner: d, block: block}, nil
}

func (p *pinnedBlock) Close() error {
	p.owner.table.unpin.Call(p.owner.table.handle, addressOfSlice(p.block), uintptr(len(p.block)))
	return nil
}
