package gpu

import (
	"fmt"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/gpu/internal/abi"
)

// memory is a block on the GPU.
type memory struct {
	device  *device
	address uintptr
}

// Allocate implements [hal.Allocator].
func (d *device) Allocate(size int64) (hal.Memory, error) {
	m := &memory{device: d}
	allocate := func() error {
		// CUDA refuses an empty block.
		return d.library.Call(d.symbols.MemAlloc, uintptr(unsafe.Pointer(&m.address)), uintptr(max(size, 1)))
	}
	released := d.releases.pending()
	err := d.inContext(allocate)
	if released != nil && resultOf(err) == abi.OutOfMemory { // Core counts that memory as free already.
		<-released
		err = d.inContext(allocate)
	}
	if err != nil {
		return nil, fmt.Errorf("allocating %s on the GPU: %w", bytesText(size), err)
	}
	return m, nil
}

func (m *memory) Close() error {
	return m.device.release(func() error { return m.device.library.Call(m.device.symbols.MemFree, m.address) })
}

// deviceAddress returns where a range starts on the GPU, or null for an empty binding that has no memory.
func deviceAddress(r *hal.Range) uintptr {
	if r.Memory == nil {
		return 0
	}
	return r.Memory.(*memory).address + uintptr(r.Offset)
}

func hostAddress(bytes []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(bytes))) }
