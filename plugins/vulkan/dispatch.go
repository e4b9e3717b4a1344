package vulkan

import (
	"encoding/binary"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

func kernelOf(c *hal.Dispatch) *kernel { return c.Executable.(*executable).kernels[c.Export] }

// countDescriptors returns how many the commands take.
func (d *device) countDescriptors(commands []hal.Command) descriptorCounts {
	var counts descriptorCounts
	for _, command := range commands {
		c, ok := command.(*hal.Dispatch)
		if !ok {
			continue
		}
		k := kernelOf(c)
		counts.sets += uint32(len(k.sets))
		for _, one := range k.descriptors {
			if one.kind == vk.UniformBuffer {
				counts.uniform++
			} else {
				counts.storage++
			}
		}
		if pieces := d.countPieces(c.Grid); pieces > 1 && pieces <= mostPieces {
			counts.sets += uint32(pieces)
			counts.uniform += uint32(pieces)
		}
	}
	return counts
}

func (b *batch) recordDispatch(c *hal.Dispatch) error {
	k := kernelOf(c)
	if b.device.countPieces(c.Grid) > 1 {
		return b.recordInPieces(k, c)
	}
	if err := b.bind(k.whole, k, c); err != nil {
		return err
	}
	b.dispatch(c.Grid)
	return nil
}

func (b *batch) dispatch(grid [3]uint32) {
	b.device.vk.CmdDispatch.Call(b.commands, grid[0], grid[1], grid[2])
}

// bind makes a pipeline of the kernel current, with the dispatch's bindings and constants.
func (b *batch) bind(p pipeline, k *kernel, c *hal.Dispatch) error {
	d := b.device
	d.vk.CmdBindPipeline.Call(b.commands, vk.BindPointCompute, p.handle)
	bindings, err := b.locateBindings(c.Bindings[:k.Bindings])
	if err != nil {
		return err
	}
	constants := c.Constants[:k.Constants]
	if k.byAddress {
		table, err := b.putAddresses(bindings)
		if err != nil {
			return err
		}
		root := [rootWords]uint32{uint32(table), uint32(table >> 32)}
		constants = append(root[:], constants...)
	} else if err := b.bindSet(p, 0, k.sets[0], k.descriptors, bindings); err != nil {
		return err
	}
	if len(constants) > 0 {
		d.vk.CmdPushConstants.Call(b.commands, p.layout, vk.ShaderCompute, 0, 4*len(constants), constants)
	}
	return nil
}

// locateBindings gives an empty binding a word of scratch, since Vulkan has no empty range.
func (b *batch) locateBindings(ranges []hal.Range) (bindings []span, err error) {
	bindings = make([]span, len(ranges))
	for i := range ranges {
		if ranges[i].Length > 0 {
			bindings[i] = b.device.locate(&ranges[i])
			continue
		}
		bindings[i], err = b.scratch.take(4, scratchAlignment)
		if err != nil {
			return nil, err
		}
	}
	return bindings, nil
}

// putAddresses returns the address of a table of the bindings' addresses.
func (b *batch) putAddresses(bindings []span) (uint64, error) {
	var table []byte
	for _, binding := range bindings {
		table = binary.LittleEndian.AppendUint64(table, binding.address())
	}
	place, err := b.scratch.put(table, 8)
	if err != nil {
		return 0, err
	}
	return place.address(), nil
}

func (s span) address() uint64 { return s.buffer.address + uint64(s.offset) }

// bindSet gives a pipeline a new descriptor set, with a binding for each descriptor.
func (b *batch) bindSet(p pipeline, index int, layout vk.Handle, descriptors []descriptor, bindings []span) error {
	d := b.device
	var set vk.Handle
	info := vk.DescriptorSetAllocateInfo{
		Header:             vk.Of(vk.TypeDescriptorSetAllocateInfo),
		DescriptorPool:     b.descriptorPool,
		DescriptorSetCount: 1,
		PSetLayouts:        &layout,
	}
	if err := d.vk.AllocateDescriptorSets.Do(d.handle, &info, &set); err != nil {
		return err
	}
	writes := make([]vk.WriteDescriptorSet, len(descriptors))
	buffers := make([]vk.DescriptorBufferInfo, len(descriptors))
	for i, binding := range bindings {
		// A kernel without narrow types reaches a binding's last bytes through the word that they are in.
		binding.length = min(roundUp(binding.length, 4), binding.buffer.size-binding.offset)
		if err := d.checkDescriptor(i, descriptors[i].kind, binding); err != nil {
			return err
		}
		buffers[i] = vk.DescriptorBufferInfo{Buffer: binding.buffer.handle, Offset: uint64(binding.offset), Range: uint64(binding.length)}
		writes[i] = vk.WriteDescriptorSet{
			Header:          vk.Of(vk.TypeWriteDescriptorSet),
			DstSet:          set,
			DstBinding:      descriptors[i].binding,
			DescriptorCount: 1,
			DescriptorType:  descriptors[i].kind,
			PBufferInfo:     &buffers[i],
		}
	}
	d.vk.UpdateDescriptorSets.Call(d.handle, len(writes), writes, 0, nil)
	d.vk.CmdBindDescriptorSets.Call(b.commands, vk.BindPointCompute, p.layout, index, 1, &set, 0, nil)
	return nil
}

// checkDescriptor refuses a binding that Vulkan does not allow. Core has checked the offset of a storage buffer.
func (d *device) checkDescriptor(index int, kind uint32, binding span) error {
	limits := &d.physical.properties.Limits
	most := int64(limits.MaxStorageBufferRange)
	if kind == vk.UniformBuffer {
		most = int64(limits.MaxUniformBufferRange)
		if alignment := int64(limits.MinUniformBufferOffsetAlignment); binding.offset%alignment != 0 {
			return hal.Errorf(hal.InvalidArgument, "binding %d is a uniform buffer, which must start at a multiple of %d bytes", index, alignment)
		}
	}
	if binding.length > most {
		return hal.Errorf(hal.OutOfRange, "binding %d has %s, and the device's limit is %s; "+
			"recompile with --iree-vulkan-dispatch-abi=bda, which has no such limit", index, bytesText(binding.length), bytesText(most))
	}
	return nil
}
