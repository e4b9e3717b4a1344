package vulkan

import (
	"fmt"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

func kernelOf(c *hal.Dispatch) *kernel { return c.Executable.(*executable).kernels[c.Export] }

// countDescriptors returns how many the commands take, at most.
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
		if d.oversizedBinding(c) >= 0 {
			counts.uniform++
		}
		if pieces := d.countPieces(c.Grid); pieces > 1 && pieces <= mostPieces {
			counts.sets += uint32(pieces)
			counts.uniform += uint32(pieces)
		}
	}
	return counts
}

func (b *batch) recordDispatch(c *hal.Dispatch) error {
	d := b.device
	if d.countPieces(c.Grid) > mostPieces {
		return d.refuseGrid(c.Grid, fmt.Sprintf("it would take more than %d pieces", mostPieces))
	}
	k := kernelOf(c)
	r := d.rewriteFor(c)
	p, err := k.pipelineFor(r, c)
	if err != nil {
		return err
	}
	if err := b.bind(p, r, c); err != nil {
		return err
	}
	if r.inPieces {
		return b.dispatchInPieces(p, k, c)
	}
	b.dispatch(c.Grid)
	return nil
}

func (b *batch) dispatch(grid [3]uint32) {
	b.device.vk.CmdDispatch.Call(b.commands, grid[0], grid[1], grid[2])
}

// bind makes a pipeline of the kernel current, with the dispatch's bindings and constants.
func (b *batch) bind(p pipeline, r rewrite, c *hal.Dispatch) error {
	d := b.device
	k := kernelOf(c)
	d.vk.CmdBindPipeline.Call(b.commands, vk.BindPointCompute, p.handle)
	bindings, err := b.locateBindings(c.Bindings[:k.Bindings])
	if err != nil {
		return err
	}
	constants := c.Constants[:k.Constants]
	switch {
	case k.byAddress:
		constants, err = b.withRoot(constants, bindings)
	case r.byAddress:
		err = b.bindUniform(p, 0, addressesOf(bindings))
	default:
		err = b.bindSet(p, 0, k.sets[0], k.descriptors, bindings)
	}
	if err != nil {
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

// withRoot returns the push constants of a kernel that was compiled to take addresses.
func (b *batch) withRoot(constants []uint32, bindings []span) ([]uint32, error) {
	table, err := b.scratch.put(addressesOf(bindings), 8)
	if err != nil {
		return nil, err
	}
	root := [rootWords]uint32{uint32(table.address()), uint32(table.address() >> 32)}
	return append(root[:], constants...), nil
}

func addressesOf(bindings []span) []uint64 {
	addresses := make([]uint64, len(bindings))
	for i, binding := range bindings {
		addresses[i] = binding.address()
	}
	return addresses
}

func (s span) address() uint64 { return s.buffer.address + uint64(s.offset) }

// bindUniform gives a pipeline a descriptor set of the device's uniformLayout, whose buffer holds value.
func (b *batch) bindUniform(p pipeline, index int, value any) error {
	place, err := b.scratch.put(value, scratchAlignment)
	if err != nil {
		return err
	}
	place.length = roundUp(place.length, 16) // As the size of a uniform buffer's struct is.
	return b.bindSet(p, index, b.device.uniformLayout, []descriptor{{kind: vk.UniformBuffer}}, []span{place})
}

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
	uniformAlignment := int64(d.physical.properties.Limits.MinUniformBufferOffsetAlignment)
	writes := make([]vk.WriteDescriptorSet, len(descriptors))
	buffers := make([]vk.DescriptorBufferInfo, len(descriptors))
	for i, binding := range bindings {
		// A kernel without narrow types reaches a binding's last bytes through the word that they are in.
		binding.length = min(roundUp(binding.length, 4), binding.buffer.size-binding.offset)
		if descriptors[i].kind == vk.UniformBuffer && binding.offset%uniformAlignment != 0 { // Core checks the others.
			return hal.Errorf(hal.InvalidArgument, "binding %d is a uniform buffer, which must start at a multiple of %d bytes", i, uniformAlignment)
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
