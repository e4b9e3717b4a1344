package vk

// This file has the structs that describe a physical device. Blank fields stand for those that are not used.

// ExtensionProperties names an extension.
type ExtensionProperties struct {
	ExtensionName [256]byte
	SpecVersion   uint32
}

// PhysicalDeviceProperties2 starts a chain of properties.
type PhysicalDeviceProperties2 struct {
	Header
	Properties PhysicalDeviceProperties
}

// PhysicalDeviceProperties is what every version of Vulkan tells of a device.
type PhysicalDeviceProperties struct {
	APIVersion        uint32
	DriverVersion     uint32
	VendorID          uint32
	DeviceID          uint32
	DeviceType        uint32
	DeviceName        [256]byte
	PipelineCacheUUID [16]byte
	Limits            PhysicalDeviceLimits
	_                 [20]byte
}

// PhysicalDeviceLimits bounds what a device takes.
type PhysicalDeviceLimits struct {
	_                                   [24]byte
	MaxUniformBufferRange               uint32
	MaxStorageBufferRange               uint32
	MaxPushConstantsSize                uint32
	_                                   [40]byte
	MaxPerStageDescriptorStorageBuffers uint32
	_                                   [136]byte
	MaxComputeSharedMemorySize          uint32
	MaxComputeWorkGroupCount            [3]uint32
	MaxComputeWorkGroupInvocations      uint32
	MaxComputeWorkGroupSize             [3]uint32
	_                                   [72]byte
	MinUniformBufferOffsetAlignment     uint64
	MinStorageBufferOffsetAlignment     uint64
	_                                   [168]byte
}

// PhysicalDeviceVulkan11Properties has a device's identity, subgroups and largest allocation.
type PhysicalDeviceVulkan11Properties struct {
	Header
	DeviceUUID                  [16]byte
	_                           [32]byte
	SubgroupSize                uint32
	SubgroupSupportedStages     uint32
	SubgroupSupportedOperations uint32
	_                           [24]byte
	MaxMemoryAllocationSize     uint64
}

// PhysicalDeviceSubgroupSizeControlProperties has the sizes that a pipeline may ask for.
type PhysicalDeviceSubgroupSizeControlProperties struct {
	Header
	MinSubgroupSize              uint32
	MaxSubgroupSize              uint32
	MaxComputeWorkgroupSubgroups uint32
	RequiredSubgroupSizeStages   uint32
}

// PhysicalDeviceMaintenance4Properties has the size of the largest buffer.
type PhysicalDeviceMaintenance4Properties struct {
	Header
	MaxBufferSize uint64
}

// PhysicalDeviceExternalMemoryHostPropertiesEXT says what host memory can be imported.
type PhysicalDeviceExternalMemoryHostPropertiesEXT struct {
	Header
	MinImportedHostPointerAlignment uint64
}

// CooperativeMatrixPropertiesKHR is one form of matrix product that a device has.
type CooperativeMatrixPropertiesKHR struct {
	Header
	MSize      uint32
	NSize      uint32
	KSize      uint32
	AType      uint32
	BType      uint32
	CType      uint32
	ResultType uint32
	_          [8]byte
}

// QueueFamilyProperties describes queues that are alike.
type QueueFamilyProperties struct {
	QueueFlags uint32
	QueueCount uint32
	_          [16]byte
}

// PhysicalDeviceMemoryProperties2 starts a chain of memory's properties.
type PhysicalDeviceMemoryProperties2 struct {
	Header
	MemoryProperties PhysicalDeviceMemoryProperties
}

// PhysicalDeviceMemoryProperties lists a device's kinds of memory, the faster of two like ones first.
type PhysicalDeviceMemoryProperties struct {
	MemoryTypeCount uint32
	MemoryTypes     [32]MemoryType
	MemoryHeapCount uint32
	MemoryHeaps     [16]MemoryHeap
}

// MemoryType is a way to use a heap.
type MemoryType struct {
	PropertyFlags uint32
	HeapIndex     uint32
}

// MemoryHeap is a store of memory.
type MemoryHeap struct {
	Size  uint64
	Flags uint32
}

// PhysicalDeviceMemoryBudgetPropertiesEXT has, for each heap, what this process may use and what it does.
type PhysicalDeviceMemoryBudgetPropertiesEXT struct {
	Header
	HeapBudget [16]uint64
	HeapUsage  [16]uint64
}

// PhysicalDeviceFeatures2 starts a chain of features. Each is 0 or 1.
type PhysicalDeviceFeatures2 struct {
	Header
	Features PhysicalDeviceFeatures
}

// PhysicalDeviceFeatures are those of Vulkan 1.0.
type PhysicalDeviceFeatures struct {
	RobustBufferAccess uint32
	_                  [38]uint32
	ShaderFloat64      uint32
	ShaderInt64        uint32
	ShaderInt16        uint32
	_                  [13]uint32
}

// PhysicalDeviceVulkan11Features are those that 1.1 added.
type PhysicalDeviceVulkan11Features struct {
	Header
	StorageBuffer16BitAccess           uint32
	UniformAndStorageBuffer16BitAccess uint32
	StoragePushConstant16              uint32
	_                                  [4]uint32
	VariablePointersStorageBuffer      uint32
	VariablePointers                   uint32
	_                                  [3]uint32
}

// PhysicalDeviceVulkan12Features are those that 1.2 added.
type PhysicalDeviceVulkan12Features struct {
	Header
	_                                 [2]uint32
	StorageBuffer8BitAccess           uint32
	UniformAndStorageBuffer8BitAccess uint32
	StoragePushConstant8              uint32
	ShaderBufferInt64Atomics          uint32
	ShaderSharedInt64Atomics          uint32
	ShaderFloat16                     uint32
	ShaderInt8                        uint32
	_                                 [22]uint32
	ScalarBlockLayout                 uint32
	_                                 [2]uint32
	ShaderSubgroupExtendedTypes       uint32
	_                                 [3]uint32
	BufferDeviceAddress               uint32
	_                                 [2]uint32
	VulkanMemoryModel                 uint32
	VulkanMemoryModelDeviceScope      uint32
	_                                 [4]uint32
}

// PhysicalDeviceVulkan13Features are those that 1.3 added.
type PhysicalDeviceVulkan13Features struct {
	Header
	_                       [7]uint32
	SubgroupSizeControl     uint32
	_                       [5]uint32
	ShaderIntegerDotProduct uint32
	Maintenance4            uint32
}

// PhysicalDeviceCooperativeMatrixFeaturesKHR are those of VK_KHR_cooperative_matrix.
type PhysicalDeviceCooperativeMatrixFeaturesKHR struct {
	Header
	CooperativeMatrix uint32
	_                 uint32
}

// PhysicalDeviceShaderBfloat16FeaturesKHR are those of VK_KHR_shader_bfloat16.
type PhysicalDeviceShaderBfloat16FeaturesKHR struct {
	Header
	ShaderBFloat16Type              uint32
	ShaderBFloat16DotProduct        uint32
	ShaderBFloat16CooperativeMatrix uint32
}
