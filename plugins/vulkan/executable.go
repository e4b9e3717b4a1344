package vulkan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/spirv"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

// narrowestSubgroup is the fewest threads that any of the compiler's targets assumes a subgroup to have.
const narrowestSubgroup = 16

const targetAdvice = "recompile it with --iree-hal-target-device=vulkan, and an --iree-vulkan-target that fits this device or none"

// executable is code on the device.
type executable struct {
	info    hal.ExecutableInfo
	kernels []*kernel // Parallel to info.Exports.
}

// LoadExecutable implements [hal.Device].
func (d *device) LoadExecutable(ctx context.Context, source hal.Source) (hal.Executable, error) {
	if source.Format != descriptorFormat && source.Format != addressFormat {
		return nil, hal.Errorf(hal.Incompatible, "the executable has the format %q, and this device takes %s",
			source.Format, strings.Join(d.info.Formats, " and "))
	}
	sources, err := parseExecutable(source.Data)
	if err != nil {
		return nil, err
	}
	for i := range sources {
		if err := d.checkKernel(&sources[i]); err != nil {
			return nil, err
		}
	}
	cache, err := d.pipelineCache.load(source.Data)
	if err != nil {
		return nil, err
	}
	defer cache.close()
	e := new(executable)
	for i := range sources {
		k := &kernel{kernelSource: sources[i], device: d, rewrites: map[rewrite]pipeline{}}
		e.kernels = append(e.kernels, k)
		e.info.Exports = append(e.info.Exports, k.Export)
		err := ctx.Err() // Compiling can take seconds.
		if err == nil && d.withinLimits(&k.Export) {
			err = k.prepare(cache.handle)
		}
		if err != nil {
			e.destroy()
			return nil, fmt.Errorf("preparing the kernel %s: %w", k.Name, d.withMemoryState(err))
		}
	}
	cache.save()
	return e, nil
}

// checkKernel names what a kernel needs and the device lacks.
func (d *device) checkKernel(k *kernelSource) error {
	p := d.physical
	lacks := func(format string, args ...any) error {
		return hal.Errorf(hal.Incompatible, "the kernel %s needs %s, which %s lacks; %s",
			k.Name, fmt.Sprintf(format, args...), p.name, targetAdvice)
	}
	newest := uint32(spirv.Version15)
	if p.hasVulkan13() {
		newest = spirv.Version16
	}
	missing := d.features.missing(k.code.capabilities)
	switch {
	case k.byAddress && !slices.Contains(d.info.Formats, addressFormat):
		return hal.Errorf(hal.Incompatible, "the kernel %s needs the Vulkan features bufferDeviceAddress and shaderInt64, "+
			"and %s lacks one; recompile it with --iree-vulkan-dispatch-abi=descriptors", k.Name, p.name)
	case len(missing) == 1:
		return lacks("the Vulkan feature %s", missing[0])
	case len(missing) > 1:
		return lacks("the Vulkan features %s", strings.Join(missing, ", "))
	case k.code.Version > newest:
		return lacks("SPIR-V %s", spirv.VersionText(k.code.Version))
	case k.subgroupSize != 0 && k.subgroupSize != p.vulkan11.SubgroupSize && !d.canRequireSubgroups(k):
		return lacks("subgroups of %d threads", k.subgroupSize)
	case len(k.descriptors) > int(p.properties.Limits.MaxPerStageDescriptorStorageBuffers):
		return hal.Errorf(hal.Incompatible, "the kernel %s has %d bindings, and the limit of %s is %d; recompile it with "+
			"--iree-vulkan-dispatch-abi=bda", k.Name, len(k.descriptors), p.name, p.properties.Limits.MaxPerStageDescriptorStorageBuffers)
	case k.byAddress && k.pushWords() > d.info.Limits.Constants:
		return hal.Errorf(hal.Incompatible, "the kernel %s takes %d push constants with its addresses, and the limit of %s is %d; "+
			"recompile it with --iree-vulkan-dispatch-abi=descriptors", k.Name, k.pushWords(), p.name, d.info.Limits.Constants)
	}
	d.warnOfNarrowSubgroups(k)
	return nil
}

func (d *device) canRequireSubgroups(k *kernelSource) bool {
	sizes := &d.physical.subgroups
	if !d.features["subgroupSizeControl"] || sizes.RequiredSubgroupSizeStages&vk.ShaderCompute == 0 {
		return false
	}
	size := k.subgroupSize
	isPowerOfTwo := size&(size-1) == 0
	inRange := size >= sizes.MinSubgroupSize && size <= sizes.MaxSubgroupSize
	threads := uint64(k.Block[0]) * uint64(k.Block[1]) * uint64(k.Block[2])
	return isPowerOfTwo && inRange && threads <= uint64(size)*uint64(sizes.MaxComputeWorkgroupSubgroups)
}

// warnOfNarrowSubgroups is all that can be done, since the compiler does not say what size its code assumes.
func (d *device) warnOfNarrowSubgroups(k *kernelSource) {
	size := d.physical.vulkan11.SubgroupSize
	if k.code.Version >= spirv.Version16 { // The device may then choose any size that it has.
		size = d.physical.subgroups.MinSubgroupSize
	}
	if k.subgroupSize != 0 || size >= narrowestSubgroup || !slices.ContainsFunc(k.code.capabilities, isSubgroupCapability) {
		return
	}
	d.subgroupWarning.Do(func() {
		d.settings.Logger.Warn("results may be wrong: the module was compiled for a GPU with wider subgroups; "+
			"recompile it without --iree-vulkan-target", "kernel", k.Name, "subgroup_size", size)
	})
}

// withinLimits reports whether Vulkan allows a pipeline for an export. Core refuses to dispatch any other, with the numbers.
func (d *device) withinLimits(export *hal.Export) bool {
	limits := &d.info.Limits
	threads := uint64(1)
	for axis, size := range export.Block {
		if size > limits.Block[axis] {
			return false
		}
		threads *= uint64(size)
	}
	return threads <= uint64(limits.BlockThreads) && export.SharedMemory <= limits.SharedMemory && export.Constants <= limits.Constants
}

func (e *executable) Info() hal.ExecutableInfo { return e.info }

func (e *executable) Close() error {
	e.destroy()
	return nil
}

func (e *executable) destroy() {
	for _, k := range e.kernels {
		k.destroy()
	}
}
