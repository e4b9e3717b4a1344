package vulkan

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/spirv"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
	"github.com/ireerun/ireerun/sdk/flatbuffer"
)

// The fields of the tables of IREE's vulkan_executable_def.fbs.
const (
	rootPipelines       = 0
	rootSetLayouts      = 1
	rootPipelineLayouts = 2
	rootShaders         = 3

	pipelineShader        = 0
	pipelineName          = 1
	pipelineLayout        = 2
	pipelineSubgroupSize  = 3
	pipelineConvention    = 5
	pipelineAddressLayout = 6

	layoutSets          = 0
	layoutPushConstants = 1
	setBindings         = 0
	shaderCode          = 0

	bindingNumber = 0
	bindingType   = 1
	bindingCount  = 2

	addressesVersion        = 0
	addressesRootOffset     = 1
	addressesRootBytes      = 2
	addressesConstantOffset = 3
	addressesConstants      = 4
	addressesEntryType      = 5
	addressesBindings       = 6
)

const (
	// maxBindings is far more than the compiler gives a kernel.
	maxBindings = 256
	maxKernels  = 1 << 16
	// rootWords is how many push constants come before a kernel's own, if it takes its bindings by address.
	// The first two are the address of a table of those.
	rootWords = 8
)

// kernelSource is a kernel as the compiler wrote it.
type kernelSource struct {
	hal.Export
	code *shader
	// A kernel takes its bindings through descriptors, or else by address.
	descriptors  []descriptor
	byAddress    bool
	subgroupSize uint32 // Zero means any.
}

// shader is code that one or more kernels are in.
type shader struct {
	*spirv.Module
	blocks       map[string][3]uint32
	capabilities []uint32
	sharedMemory int64
}

type descriptor struct{ binding, kind uint32 }

// pushWords returns how many push constants the kernel takes in all.
func (k *kernelSource) pushWords() int {
	if k.byAddress {
		return rootWords + k.Constants
	}
	return k.Constants
}

func damaged(format string, args ...any) error {
	return hal.Errorf(hal.InvalidArgument, "the Vulkan executable is damaged: "+format, args...)
}

// container reads an executable.
type container struct {
	shaders []*shader
	sets    [][]descriptor
	layouts []flatbuffer.Table
}

func parseExecutable(data []byte) ([]kernelSource, error) {
	data, err := flatbuffer.Unwrap(data, "VKE1")
	if err != nil {
		return nil, err
	}
	reader := flatbuffer.NewReader(data)
	kernels, err := readKernels(reader.Root(), len(data))
	if reader.Err() != nil { // Whatever else looks wrong follows from this.
		return nil, damaged("%v", reader.Err())
	}
	return kernels, err
}

func readKernels(root flatbuffer.Table, size int) ([]kernelSource, error) {
	c := container{layouts: root.Tables(rootPipelineLayouts)}
	if err := c.readShaders(root.Tables(rootShaders), size); err != nil {
		return nil, err
	}
	if err := c.readSets(root.Tables(rootSetLayouts)); err != nil {
		return nil, err
	}
	pipelines := root.Tables(rootPipelines)
	if len(pipelines) > maxKernels {
		return nil, damaged("it lists %d kernels, and the limit is %d", len(pipelines), maxKernels)
	}
	kernels := make([]kernelSource, len(pipelines))
	for i, pipeline := range pipelines {
		if err := c.readKernel(pipeline, &kernels[i]); err != nil {
			return nil, fmt.Errorf("kernel %d, %.200q: %w", i, kernels[i].Name, err)
		}
	}
	return kernels, nil
}

func (c *container) readShaders(tables []flatbuffer.Table, bytesLeft int) error {
	for i, table := range tables {
		code := table.Vector(shaderCode, 4)
		bytesLeft -= len(code)
		if bytesLeft < 0 { // Tables that share one long shader would multiply the memory that loading needs.
			return damaged("its shaders overlap")
		}
		module, err := spirv.Parse(code)
		if err != nil {
			return damaged("shader %d: %v", i, err)
		}
		module.Repair()
		s := &shader{Module: module, blocks: module.Blocks(), capabilities: module.Capabilities()}
		if len(s.blocks) == 1 { // Of several kernels, each may use only some of the variables.
			s.sharedMemory = module.SharedMemory()
		}
		c.shaders = append(c.shaders, s)
	}
	return nil
}

func (c *container) readSets(tables []flatbuffer.Table) error {
	for _, table := range tables {
		bindings := table.Tables(setBindings)
		if len(bindings) > maxBindings {
			return damaged("a kernel has %d bindings, and the limit is %d", len(bindings), maxBindings)
		}
		var set []descriptor
		for i, binding := range bindings {
			d := descriptor{binding: binding.Uint32(bindingNumber), kind: binding.Uint32(bindingType)}
			isBuffer := d.kind == vk.StorageBuffer || d.kind == vk.UniformBuffer
			inOrder := d.binding < maxBindings && (i == 0 || d.binding > set[i-1].binding)
			if !isBuffer || !inOrder || binding.Uint32(bindingCount) != 1 {
				return damaged("binding %d of a kernel is not one buffer, or is out of order", i)
			}
			set = append(set, d)
		}
		c.sets = append(c.sets, set)
	}
	return nil
}

func (c *container) readKernel(pipeline flatbuffer.Table, k *kernelSource) error {
	k.Name = string(pipeline.Bytes(pipelineName))
	shaderIndex := int(pipeline.Uint32(pipelineShader))
	layoutIndex := int(pipeline.Uint32(pipelineLayout))
	if shaderIndex >= len(c.shaders) || layoutIndex >= len(c.layouts) {
		return damaged("it has shader %d of %d, and layout %d of %d", shaderIndex, len(c.shaders), layoutIndex, len(c.layouts))
	}
	k.code = c.shaders[shaderIndex]
	block, found := k.code.blocks[k.Name]
	if !found || strings.ContainsRune(k.Name, 0) {
		return damaged("its shader has no such kernel")
	}
	k.Block = block
	k.SharedMemory = k.code.sharedMemory
	k.subgroupSize = pipeline.Uint32(pipelineSubgroupSize)
	switch convention := byteOf(pipeline, pipelineConvention); convention {
	case 0:
		return c.readDescriptorLayout(c.layouts[layoutIndex], k)
	case 1:
		return readAddressLayout(pipeline.Table(pipelineAddressLayout), k)
	default:
		return unsupported(fmt.Sprintf("dispatch ABI %d", convention))
	}
}

func unsupported(what string) error {
	return hal.Errorf(hal.Incompatible, "it uses %s, which is not supported; use a compiler from 3.1 to 3.14", what)
}

func (c *container) readDescriptorLayout(layout flatbuffer.Table, k *kernelSource) error {
	const ordinalBytes, rangeBytes = 4, 12
	sets := layout.Vector(layoutSets, ordinalBytes)
	ranges := layout.Vector(layoutPushConstants, rangeBytes)
	if len(sets) > ordinalBytes || len(ranges) > rangeBytes {
		return unsupported("several descriptor sets or ranges of constants")
	}
	if len(sets) > 0 {
		index := int(binary.LittleEndian.Uint32(sets))
		if index >= len(c.sets) {
			return damaged("it has descriptor set %d of %d", index, len(c.sets))
		}
		k.descriptors = c.sets[index]
		k.Bindings = len(k.descriptors)
	}
	if len(ranges) > 0 {
		offset := binary.LittleEndian.Uint32(ranges[4:])
		size := binary.LittleEndian.Uint32(ranges[8:])
		if offset != 0 || size%4 != 0 {
			return damaged("its constants are %d bytes at offset %d", size, offset)
		}
		k.Constants = int(size / 4)
	}
	return nil
}

func readAddressLayout(layout flatbuffer.Table, k *kernelSource) error {
	// The compiler leaves out a field that has its default.
	usual := map[int]uint32{
		addressesVersion:        1,
		addressesRootOffset:     0,
		addressesRootBytes:      4 * rootWords,
		addressesConstantOffset: 4 * rootWords,
	}
	for field, value := range usual {
		if layout.Struct(field, 4) != nil && layout.Uint32(field) != value {
			return unsupported("another layout of buffer addresses")
		}
	}
	if byteOf(layout, addressesEntryType) != 0 {
		return unsupported("buffer addresses with lengths")
	}
	k.byAddress = true
	k.Constants = int(layout.Uint32(addressesConstants))
	k.Bindings = int(layout.Uint32(addressesBindings))
	if k.Bindings > maxBindings {
		return damaged("it has %d bindings, and the limit is %d", k.Bindings, maxBindings)
	}
	return nil
}

func byteOf(table flatbuffer.Table, field int) byte {
	if value := table.Struct(field, 1); value != nil {
		return value[0]
	}
	return 0
}
