package vk

// This file has the structs that commands take. Blank fields stand for those that are left zero.

// Header starts every struct that can be in a chain.
type Header struct {
	SType uint32
	PNext *Header
}

// Of returns a header of a type.
func Of(structureType uint32) Header { return Header{SType: structureType} }

// Add puts the struct that starts with next, and its own chain, at the end of the chain.
func (h *Header) Add(next *Header) {
	for h.PNext != nil {
		h = h.PNext
	}
	h.PNext = next
}

// ApplicationInfo says who is calling.
type ApplicationInfo struct {
	Header
	PApplicationName *byte
	_                [20]byte
	APIVersion       uint32
}

// InstanceCreateInfo is for vkCreateInstance.
type InstanceCreateInfo struct {
	Header
	Flags                   uint32
	PApplicationInfo        *ApplicationInfo
	EnabledLayerCount       uint32
	PpEnabledLayerNames     **byte
	EnabledExtensionCount   uint32
	PpEnabledExtensionNames **byte
}

// DeviceQueueCreateInfo asks for queues of one family.
type DeviceQueueCreateInfo struct {
	Header
	Flags            uint32
	QueueFamilyIndex uint32
	QueueCount       uint32
	PQueuePriorities *float32
}

// DeviceCreateInfo is for vkCreateDevice.
type DeviceCreateInfo struct {
	Header
	Flags                   uint32
	QueueCreateInfoCount    uint32
	PQueueCreateInfos       *DeviceQueueCreateInfo
	_                       [16]byte
	EnabledExtensionCount   uint32
	PpEnabledExtensionNames **byte
	_                       uintptr
}

// BufferCreateInfo is for vkCreateBuffer.
type BufferCreateInfo struct {
	Header
	Flags uint32
	Size  uint64
	Usage uint32
	_     [20]byte
}

// ExternalMemoryBufferCreateInfo makes a buffer fit for imported memory.
type ExternalMemoryBufferCreateInfo struct {
	Header
	HandleTypes uint32
}

// MemoryRequirements is what a buffer needs.
type MemoryRequirements struct {
	Size           uint64
	Alignment      uint64
	MemoryTypeBits uint32
}

// MemoryAllocateInfo is for vkAllocateMemory.
type MemoryAllocateInfo struct {
	Header
	AllocationSize  uint64
	MemoryTypeIndex uint32
}

// MemoryAllocateFlagsInfo adds flags to an allocation.
type MemoryAllocateFlagsInfo struct {
	Header
	Flags uint32
	_     uint32
}

// ImportMemoryHostPointerInfoEXT makes an allocation out of host memory.
type ImportMemoryHostPointerInfoEXT struct {
	Header
	HandleType   uint32
	PHostPointer *byte
}

// MemoryHostPointerPropertiesEXT says as which types some host memory can be imported.
type MemoryHostPointerPropertiesEXT struct {
	Header
	MemoryTypeBits uint32
}

// BufferDeviceAddressInfo is for vkGetBufferDeviceAddress.
type BufferDeviceAddressInfo struct {
	Header
	Buffer Handle
}

// ShaderModuleCreateInfo is for vkCreateShaderModule.
type ShaderModuleCreateInfo struct {
	Header
	Flags    uint32
	CodeSize uintptr
	PCode    *uint32
}

// DescriptorSetLayoutBinding is one binding of a set.
type DescriptorSetLayoutBinding struct {
	Binding         uint32
	DescriptorType  uint32
	DescriptorCount uint32
	StageFlags      uint32
	_               uintptr
}

// DescriptorSetLayoutCreateInfo is for vkCreateDescriptorSetLayout.
type DescriptorSetLayoutCreateInfo struct {
	Header
	Flags        uint32
	BindingCount uint32
	PBindings    *DescriptorSetLayoutBinding
}

// PushConstantRange is the constants that a pipeline takes.
type PushConstantRange struct {
	StageFlags uint32
	Offset     uint32
	Size       uint32
}

// PipelineLayoutCreateInfo is for vkCreatePipelineLayout.
type PipelineLayoutCreateInfo struct {
	Header
	Flags                  uint32
	SetLayoutCount         uint32
	PSetLayouts            *Handle
	PushConstantRangeCount uint32
	PPushConstantRanges    *PushConstantRange
}

// PipelineCacheCreateInfo is for vkCreatePipelineCache.
type PipelineCacheCreateInfo struct {
	Header
	Flags           uint32
	InitialDataSize uintptr
	PInitialData    *byte
}

// PipelineShaderStageCreateInfo names a pipeline's code.
type PipelineShaderStageCreateInfo struct {
	Header
	Flags  uint32
	Stage  uint32
	Module Handle
	PName  *byte
	_      uintptr
}

// PipelineShaderStageRequiredSubgroupSizeCreateInfo fixes the size of a pipeline's subgroups.
type PipelineShaderStageRequiredSubgroupSizeCreateInfo struct {
	Header
	RequiredSubgroupSize uint32
}

// ComputePipelineCreateInfo is for vkCreateComputePipelines.
type ComputePipelineCreateInfo struct {
	Header
	Flags  uint32
	Stage  PipelineShaderStageCreateInfo
	Layout Handle
	_      [16]byte
}

// DescriptorPoolSize is how many descriptors of a type a pool holds.
type DescriptorPoolSize struct {
	Type            uint32
	DescriptorCount uint32
}

// DescriptorPoolCreateInfo is for vkCreateDescriptorPool.
type DescriptorPoolCreateInfo struct {
	Header
	Flags         uint32
	MaxSets       uint32
	PoolSizeCount uint32
	PPoolSizes    *DescriptorPoolSize
}

// DescriptorSetAllocateInfo is for vkAllocateDescriptorSets.
type DescriptorSetAllocateInfo struct {
	Header
	DescriptorPool     Handle
	DescriptorSetCount uint32
	PSetLayouts        *Handle
}

// DescriptorBufferInfo is the bytes that a descriptor stands for.
type DescriptorBufferInfo struct {
	Buffer Handle
	Offset uint64
	Range  uint64
}

// WriteDescriptorSet is for vkUpdateDescriptorSets.
type WriteDescriptorSet struct {
	Header
	DstSet          Handle
	DstBinding      uint32
	_               uint32
	DescriptorCount uint32
	DescriptorType  uint32
	_               uintptr
	PBufferInfo     *DescriptorBufferInfo
	_               uintptr
}

// CommandPoolCreateInfo is for vkCreateCommandPool.
type CommandPoolCreateInfo struct {
	Header
	Flags            uint32
	QueueFamilyIndex uint32
}

// CommandBufferAllocateInfo is for vkAllocateCommandBuffers.
type CommandBufferAllocateInfo struct {
	Header
	CommandPool        Handle
	Level              uint32
	CommandBufferCount uint32
}

// CommandBufferBeginInfo is for vkBeginCommandBuffer.
type CommandBufferBeginInfo struct {
	Header
	Flags uint32
	_     uintptr
}

// MemoryBarrier is for vkCmdPipelineBarrier.
type MemoryBarrier struct {
	Header
	SrcAccessMask uint32
	DstAccessMask uint32
}

// BufferCopy is for vkCmdCopyBuffer.
type BufferCopy struct {
	SrcOffset uint64
	DstOffset uint64
	Size      uint64
}

// FenceCreateInfo is for vkCreateFence.
type FenceCreateInfo struct {
	Header
	Flags uint32
}

// SubmitInfo is for vkQueueSubmit.
type SubmitInfo struct {
	Header
	_                  [24]byte
	CommandBufferCount uint32
	PCommandBuffers    *Handle
	_                  [16]byte
}
