package vulkan

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

// This file lets the device use the host's memory: as its own, or as one end of a copy.

// ImportAlignment implements [hal.Importer].
func (d *device) ImportAlignment() int64 {
	if !d.unified || !d.importable {
		return 0
	}
	return int64(d.physical.hostMemory.MinImportedHostPointerAlignment)
}

// Import implements [hal.Importer].
func (d *device) Import(block []byte) (hal.Memory, error) {
	b, err := d.importBlock(block)
	if err != nil {
		return nil, fmt.Errorf("sharing %s with %s, which the device option %s = false avoids: %w",
			bytesText(int64(len(block))), d.physical.name, unifiedOption, d.withMemoryState(err))
	}
	return b, nil
}

// tryImport imports a page of shared memory. Some drivers have the extension, yet take only a process's private memory.
func (d *device) tryImport() error {
	if !d.physical.has(hostMemoryExtension) || !d.vk.GetMemoryHostPointerPropertiesEXT.Exists() {
		return errors.New("it lacks " + hostMemoryExtension)
	}
	return withSharedPage(func(page []byte) error {
		b, err := d.importBlock(page)
		if err == nil {
			b.destroy()
		}
		return err
	})
}

func (d *device) importBlock(block []byte) (*buffer, error) {
	b := &buffer{device: d, serial: d.buffers.Add(1), size: int64(len(block)), mapped: block}
	if err := b.importMapped(); err != nil {
		b.destroy()
		return nil, err
	}
	return b, nil
}

func (b *buffer) importMapped() error {
	d := b.device
	alignment := max(uintptr(d.physical.hostMemory.MinImportedHostPointerAlignment), 1)
	if addressOf(b.mapped)%alignment != 0 || uintptr(b.size)%alignment != 0 {
		return hal.Errorf(hal.Unimplemented, "it takes only multiples of %d bytes", alignment)
	}
	properties := vk.MemoryHostPointerPropertiesEXT{Header: vk.Of(vk.TypeHostPointerProperties)}
	if err := d.vk.GetMemoryHostPointerPropertiesEXT.Do(d.handle, vk.HandleHostAllocation, b.mapped, &properties); err != nil {
		return err
	}
	external := vk.ExternalMemoryBufferCreateInfo{Header: vk.Of(vk.TypeExternalBufferCreateInfo), HandleTypes: vk.HandleHostAllocation}
	needs, err := b.createHandle(&external.Header)
	if err != nil {
		return err
	}
	index, found := d.memoryType(needs.MemoryTypeBits&properties.MemoryTypeBits, hostAccess)
	if !found || needs.Size > uint64(b.size) {
		return hal.Errorf(hal.Unimplemented, "it cannot make a coherent buffer of such memory")
	}
	source := vk.ImportMemoryHostPointerInfoEXT{
		Header:       vk.Of(vk.TypeImportHostPointerInfo),
		HandleType:   vk.HandleHostAllocation,
		PHostPointer: &b.mapped[0],
	}
	return b.bindMemory(uint64(b.size), index, &source.Header)
}

func addressOf(bytes []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(bytes))) }

// pin is host memory that the device copies to and from by itself.
type pin struct{ *buffer }

// pinSet is the pins of a device.
type pinSet struct {
	refusal sync.Once
	mu      sync.Mutex // Guards pins.
	pins    []pin
}

// Pin implements [hal.Pinner]. Memory that cannot be pinned is copied through a staging buffer.
func (d *device) Pin(block []byte) (hal.Memory, error) {
	if !d.importable || !d.settings.Options.Bool(pinOption) {
		return nil, nil
	}
	// A mapping has whole pages, although a segment need not.
	wholePages := unsafe.Slice(unsafe.SliceData(block), roundUp(int64(len(block)), int64(os.Getpagesize())))
	b, err := d.importBlock(wholePages)
	if errors.Is(err, hal.DeviceLost) {
		return nil, err
	}
	if err != nil {
		d.pins.refusal.Do(func() {
			d.settings.Logger.Warn("host memory cannot be pinned, so copies will be slower", "bytes", len(block), "cause", err)
		})
		return nil, nil
	}
	d.pins.mu.Lock()
	defer d.pins.mu.Unlock()
	d.pins.pins = append(d.pins.pins, pin{b})
	return pin{b}, nil
}

func (p pin) Close() error {
	set := &p.device.pins
	set.mu.Lock()
	set.pins = slices.DeleteFunc(set.pins, func(other pin) bool { return other == p })
	set.mu.Unlock()
	return p.buffer.Close()
}

// locate returns where the device finds a range. The buffer is nil if it cannot: for host memory that is not pinned.
func (d *device) locate(r *hal.Range) span {
	if r.Memory != nil {
		return span{r.Memory.(*buffer), r.Offset, r.Length}
	}
	d.pins.mu.Lock()
	defer d.pins.mu.Unlock()
	start := addressOf(r.Host)
	for _, p := range d.pins.pins {
		if base := addressOf(p.mapped); start >= base && int64(start-base)+r.Length <= p.size {
			return span{p.buffer, int64(start - base), r.Length}
		}
	}
	return span{length: r.Length}
}
