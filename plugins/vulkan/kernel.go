package vulkan

import (
	"sync"
	"unsafe"

	"github.com/ireerun/ireerun/plugins/vulkan/internal/spirv"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

// kernel is an export on the device.
type kernel struct {
	kernelSource
	device *device
	// sets has the layout of the kernel's descriptors, or is empty if it takes addresses.
	sets  []vk.Handle
	plain pipeline

	mu       sync.Mutex // Guards rewrites.
	rewrites map[rewrite]pipeline
}

type pipeline struct{ handle, layout vk.Handle }

func (k *kernel) prepare(cache vk.Handle) (err error) {
	if !k.byAddress {
		set, err := k.device.newSetLayout(k.descriptors)
		if err != nil {
			return err
		}
		k.sets = []vk.Handle{set}
	}
	k.plain, err = k.newPipeline(k.code.Module, k.sets, cache)
	return err
}

func (d *device) newSetLayout(descriptors []descriptor) (vk.Handle, error) {
	bindings := make([]vk.DescriptorSetLayoutBinding, len(descriptors))
	for i, one := range descriptors {
		bindings[i] = vk.DescriptorSetLayoutBinding{
			Binding:         one.binding,
			DescriptorType:  one.kind,
			DescriptorCount: 1,
			StageFlags:      vk.ShaderCompute,
		}
	}
	return d.vk.CreateDescriptorSetLayout.Create(d.handle, &vk.DescriptorSetLayoutCreateInfo{
		Header:       vk.Of(vk.TypeDescriptorSetLayoutCreateInfo),
		BindingCount: uint32(len(bindings)),
		PBindings:    unsafe.SliceData(bindings),
	})
}

func (k *kernel) newLayout(sets []vk.Handle) (vk.Handle, error) {
	info := vk.PipelineLayoutCreateInfo{
		Header:         vk.Of(vk.TypePipelineLayoutCreateInfo),
		SetLayoutCount: uint32(len(sets)),
		PSetLayouts:    unsafe.SliceData(sets),
	}
	if words := k.pushWords(); words > 0 {
		info.PushConstantRangeCount = 1
		info.PPushConstantRanges = &vk.PushConstantRange{StageFlags: vk.ShaderCompute, Size: 4 * uint32(words)}
	}
	return k.device.vk.CreatePipelineLayout.Create(k.device.handle, &info)
}

func (k *kernel) newPipeline(code *spirv.Module, sets []vk.Handle, cache vk.Handle) (pipeline, error) {
	d := k.device
	words := code.Words()
	module, err := d.vk.CreateShaderModule.Create(d.handle, &vk.ShaderModuleCreateInfo{
		Header:   vk.Of(vk.TypeShaderModuleCreateInfo),
		CodeSize: 4 * uintptr(len(words)),
		PCode:    &words[0],
	})
	if err != nil {
		return pipeline{}, err
	}
	defer d.vk.DestroyShaderModule.Call(d.handle, module, nil)
	var p pipeline
	p.layout, err = k.newLayout(sets)
	if err != nil {
		return pipeline{}, err
	}
	info := vk.ComputePipelineCreateInfo{
		Header: vk.Of(vk.TypeComputePipelineCreateInfo),
		Stage: vk.PipelineShaderStageCreateInfo{
			Header: vk.Of(vk.TypeShaderStageCreateInfo),
			Stage:  vk.ShaderCompute,
			Module: module,
			PName:  vk.Text(k.Name),
		},
		Layout: p.layout,
	}
	if k.subgroupSize != 0 && d.canRequireSubgroups(&k.kernelSource) {
		size := vk.PipelineShaderStageRequiredSubgroupSizeCreateInfo{Header: vk.Of(vk.TypeRequiredSubgroupSize), RequiredSubgroupSize: k.subgroupSize}
		info.Stage.Add(&size.Header)
	}
	if err := d.vk.CreateComputePipelines.Do(d.handle, cache, 1, &info, nil, &p.handle); err != nil {
		d.vk.DestroyPipelineLayout.Call(d.handle, p.layout, nil)
		return pipeline{}, err
	}
	return p, nil
}

func (d *device) destroyPipeline(p pipeline) {
	d.vk.DestroyPipeline.Call(d.handle, p.handle, nil)
	d.vk.DestroyPipelineLayout.Call(d.handle, p.layout, nil)
}

func (k *kernel) destroy() {
	d := k.device
	d.destroyPipeline(k.plain)
	for _, p := range k.rewrites {
		d.destroyPipeline(p)
	}
	for _, set := range k.sets {
		d.vk.DestroyDescriptorSetLayout.Call(d.handle, set, nil)
	}
}
