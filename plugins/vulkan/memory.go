package vulkan

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/dustin/go-humanize"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

const hostAccess = vk.MemoryHostVisible | vk.MemoryHostCoherent

// buffer is one allocation, with a VkBuffer over all of it. It is the device's [hal.Memory].
type buffer struct {
	device *device
	// serial is never reused, unlike the handles.
	serial         uint64
	handle, memory vk.Handle
	size           int64
	// address is where kernels find it, if the device has such addresses.
	address uint64
	// mapped is its bytes, if this process can reach them.
	mapped []byte
	// allocated is what it adds to the device's count.
	allocated int64
}

// span is bytes of a buffer.
type span struct {
	buffer         *buffer
	offset, length int64
}

func (s span) bytes() []byte { return s.buffer.mapped[s.offset:][:s.length] }

// surveyMemory finds out how the device and the host can share memory.
func (d *device) surveyMemory() {
	properties := vk.PhysicalDeviceMemoryProperties2{Header: vk.Of(vk.TypeMemoryProperties2)}
	d.instance.vk.GetPhysicalDeviceMemoryProperties2.Call(d.physical.handle, &properties)
	d.memory = properties.MemoryProperties
	d.unified = d.physical.sharesHostMemory() && d.settings.Options.Bool(unifiedOption)
	if !d.unified && !d.settings.Options.Bool(pinOption) {
		return
	}
	err := d.tryImport()
	d.importable = err == nil
	if err != nil {
		d.settings.Logger.Debug("the device cannot use the host's memory, so data takes one more copy", "cause", err)
	}
}

// memoryType returns the first of the allowed types that has all of the first set of flags that any has.
func (d *device) memoryType(allowed uint32, choices ...uint32) (index uint32, found bool) {
	for _, flags := range choices {
		for index := range d.memory.MemoryTypeCount {
			if allowed>>index&1 != 0 && d.memory.MemoryTypes[index].PropertyFlags&flags == flags {
				return index, true
			}
		}
	}
	return 0, false
}

// ownFlags returns the choices for the device's own memory, best first.
func (d *device) ownFlags() []uint32 {
	if d.unified {
		return []uint32{vk.MemoryDeviceLocal | hostAccess | vk.MemoryHostCached, vk.MemoryDeviceLocal, 0}
	}
	return []uint32{vk.MemoryDeviceLocal, 0}
}

func (d *device) ownHeap() uint32 {
	index, _ := d.memoryType(^uint32(0), d.ownFlags()...)
	return d.memory.MemoryTypes[index].HeapIndex
}

// Allocate implements [hal.Allocator].
func (d *device) Allocate(size int64) (hal.Memory, error) {
	b, err := d.allocate(size, d.unified, d.ownFlags()...)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// allocateMapped returns memory that the driver itself writes and reads.
func (d *device) allocateMapped(size int64) (*buffer, error) {
	return d.allocate(size, true, hostAccess|vk.MemoryHostCached, hostAccess)
}

// allocate takes the first of the choices that the device has. It maps the memory if that is wanted, and the choice allows it.
func (d *device) allocate(size int64, wantMapped bool, choices ...uint32) (*buffer, error) {
	const wholeWords = 256 // A kernel reads and writes whole words, also at the end of a binding.
	b := &buffer{device: d, serial: d.buffers.Add(1), size: roundUp(max(size, 1), wholeWords)}
	if err := b.allocate(wantMapped, choices); err != nil {
		b.destroy()
		return nil, fmt.Errorf("allocating %s on %s: %w", bytesText(size), d.physical.name, d.withMemoryState(err))
	}
	return b, nil
}

func (b *buffer) allocate(wantMapped bool, choices []uint32) error {
	d := b.device
	needs, err := b.createHandle(nil)
	if err != nil {
		return err
	}
	for _, flags := range choices {
		index, found := d.memoryType(needs.MemoryTypeBits, flags)
		if !found {
			continue
		}
		if heap := d.memory.MemoryHeaps[d.memory.MemoryTypes[index].HeapIndex]; needs.Size > heap.Size {
			return hal.Errorf(hal.ResourceExhausted, "that is more than the whole heap of %s", humanize.IBytes(heap.Size))
		}
		if err := b.bindMemory(needs.Size, index, nil); err != nil {
			return err
		}
		if wantMapped && flags&hostAccess == hostAccess {
			return b.mapMemory()
		}
		return nil
	}
	return hal.Errorf(hal.Unimplemented, "the device has no such kind of memory")
}

// createHandle makes the VkBuffer. extra may be nil.
func (b *buffer) createHandle(extra *vk.Header) (needs vk.MemoryRequirements, err error) {
	d := b.device
	if most := d.physical.largestBuffer; b.size > most {
		return needs, hal.Errorf(hal.ResourceExhausted, "one allocation can have at most %s", bytesText(most))
	}
	info := vk.BufferCreateInfo{
		Header: vk.Header{SType: vk.TypeBufferCreateInfo, PNext: extra},
		Size:   uint64(b.size),
		Usage:  vk.UsageTransferSource | vk.UsageTransferTarget | vk.UsageUniform | vk.UsageStorage,
	}
	if d.features["bufferDeviceAddress"] {
		info.Usage |= vk.UsageDeviceAddress
	}
	b.handle, err = d.vk.CreateBuffer.Create(d.handle, &info)
	if err == nil {
		d.vk.GetBufferMemoryRequirements.Call(d.handle, b.handle, &needs)
	}
	return needs, err
}

// bindMemory puts new memory under the VkBuffer. extra may be nil.
func (b *buffer) bindMemory(size uint64, memoryType uint32, extra *vk.Header) (err error) {
	d := b.device
	info := vk.MemoryAllocateInfo{
		Header:          vk.Header{SType: vk.TypeMemoryAllocateInfo, PNext: extra},
		AllocationSize:  size,
		MemoryTypeIndex: memoryType,
	}
	addressable := d.features["bufferDeviceAddress"]
	if addressable {
		flags := vk.MemoryAllocateFlagsInfo{Header: vk.Of(vk.TypeMemoryAllocateFlagsInfo), Flags: vk.AllocateDeviceAddress}
		info.Add(&flags.Header)
	}
	b.memory, err = d.vk.AllocateMemory.Create(d.handle, &info)
	if err != nil {
		return err
	}
	b.allocated = int64(size)
	d.allocated.Add(b.allocated)
	if err := d.vk.BindBufferMemory.Do(d.handle, b.handle, b.memory, 0); err != nil {
		return err
	}
	if addressable {
		query := vk.BufferDeviceAddressInfo{Header: vk.Of(vk.TypeBufferDeviceAddressInfo), Buffer: b.handle}
		b.address = uint64(d.vk.GetBufferDeviceAddress.Call(d.handle, &query))
	}
	return nil
}

func (b *buffer) mapMemory() error {
	d := b.device
	var start *byte
	if err := d.vk.MapMemory.Do(d.handle, b.memory, 0, b.size, 0, &start); err != nil {
		return err
	}
	b.mapped = unsafe.Slice(start, b.size)
	return nil
}

func (b *buffer) Close() error {
	b.destroy()
	return nil
}

func (b *buffer) destroy() {
	d := b.device
	d.vk.DestroyBuffer.Call(d.handle, b.handle, nil)
	d.vk.FreeMemory.Call(d.handle, b.memory, nil)
	d.allocated.Add(-b.allocated)
}

// withMemoryState adds the state of the device's memory to an error that reports a lack of it.
func (d *device) withMemoryState(err error) error {
	if !errors.Is(err, hal.ResourceExhausted) {
		return err
	}
	heap := d.ownHeap()
	state := fmt.Sprintf("the device has %s, and this process holds %s",
		humanize.IBytes(d.memory.MemoryHeaps[heap].Size), humanize.IBytes(uint64(d.allocated.Load())))
	if d.physical.has(budgetExtension) {
		budget := vk.PhysicalDeviceMemoryBudgetPropertiesEXT{Header: vk.Of(vk.TypeMemoryBudgetProperties)}
		properties := vk.PhysicalDeviceMemoryProperties2{Header: vk.Header{SType: vk.TypeMemoryProperties2, PNext: &budget.Header}}
		d.instance.vk.GetPhysicalDeviceMemoryProperties2.Call(d.physical.handle, &properties)
		state += fmt.Sprintf(" of the %s that others leave it", humanize.IBytes(budget.HeapBudget[heap]))
	}
	return fmt.Errorf("%w; %s", err, state)
}

// bytesText gives a size exactly, and also for people.
func bytesText(size int64) string {
	if size < 1024 {
		return fmt.Sprintf("%d bytes", size)
	}
	return fmt.Sprintf("%d bytes (%s)", size, humanize.IBytes(uint64(size)))
}

// roundUp takes a unit that is a power of two.
func roundUp(size, unit int64) int64 { return (size + unit - 1) &^ (unit - 1) }
