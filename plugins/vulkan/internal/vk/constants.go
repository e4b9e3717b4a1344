package vk

// The values of [Header.SType].
const (
	TypeApplicationInfo               = 0          // VK_STRUCTURE_TYPE_APPLICATION_INFO
	TypeInstanceCreateInfo            = 1          // VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO
	TypeDeviceQueueCreateInfo         = 2          // VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO
	TypeDeviceCreateInfo              = 3          // VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO
	TypeSubmitInfo                    = 4          // VK_STRUCTURE_TYPE_SUBMIT_INFO
	TypeMemoryAllocateInfo            = 5          // VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO
	TypeFenceCreateInfo               = 8          // VK_STRUCTURE_TYPE_FENCE_CREATE_INFO
	TypeBufferCreateInfo              = 12         // VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO
	TypeShaderModuleCreateInfo        = 16         // VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO
	TypePipelineCacheCreateInfo       = 17         // VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO
	TypeShaderStageCreateInfo         = 18         // VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO
	TypeComputePipelineCreateInfo     = 29         // VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO
	TypePipelineLayoutCreateInfo      = 30         // VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO
	TypeDescriptorSetLayoutCreateInfo = 32         // VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO
	TypeDescriptorPoolCreateInfo      = 33         // VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO
	TypeDescriptorSetAllocateInfo     = 34         // VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO
	TypeWriteDescriptorSet            = 35         // VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET
	TypeCommandPoolCreateInfo         = 39         // VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO
	TypeCommandBufferAllocateInfo     = 40         // VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO
	TypeCommandBufferBeginInfo        = 42         // VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO
	TypeMemoryBarrier                 = 46         // VK_STRUCTURE_TYPE_MEMORY_BARRIER
	TypeVulkan11Features              = 49         // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES
	TypeVulkan11Properties            = 50         // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES
	TypeVulkan12Features              = 51         // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES
	TypeVulkan13Features              = 53         // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES
	TypeFeatures2                     = 1000059000 // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2
	TypeProperties2                   = 1000059001 // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2
	TypeMemoryProperties2             = 1000059006 // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2
	TypeMemoryAllocateFlagsInfo       = 1000060000 // VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO
	TypeExternalBufferCreateInfo      = 1000072000 // VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO
	TypeBfloat16Features              = 1000141000 // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR
	TypeImportHostPointerInfo         = 1000178000 // VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT
	TypeHostPointerProperties         = 1000178001 // VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT
	TypeExternalHostProperties        = 1000178002 // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT
	TypeSubgroupSizeProperties        = 1000225000 // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES
	TypeRequiredSubgroupSize          = 1000225001 // VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO
	TypeMemoryBudgetProperties        = 1000237000 // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT
	TypeBufferDeviceAddressInfo       = 1000244001 // VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO
	TypeMaintenance4Properties        = 1000413001 // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES
	TypeCooperativeMatrixFeatures     = 1000506000 // VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR
	TypeCooperativeMatrixProperties   = 1000506001 // VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR
)

// Versions, enumerations and flags.
const (
	Version12 = 1<<22 | 2<<12 // VK_API_VERSION_1_2
	Version13 = 1<<22 | 3<<12 // VK_API_VERSION_1_3

	EnumeratePortability = 1 // VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR
	IntegratedGPU        = 1 // VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU
	DiscreteGPU          = 2 // VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
	VirtualGPU           = 3 // VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU
	CPU                  = 4 // VK_PHYSICAL_DEVICE_TYPE_CPU
	QueueGraphics        = 1 // VK_QUEUE_GRAPHICS_BIT
	QueueCompute         = 2 // VK_QUEUE_COMPUTE_BIT
	ComponentFloat16     = 0 // VK_COMPONENT_TYPE_FLOAT16_KHR

	MemoryDeviceLocal     = 1       // VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
	MemoryHostVisible     = 2       // VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT
	MemoryHostCoherent    = 4       // VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
	MemoryHostCached      = 8       // VK_MEMORY_PROPERTY_HOST_CACHED_BIT
	AllocateDeviceAddress = 2       // VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT
	HandleHostAllocation  = 0x80    // VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT
	UsageTransferSource   = 1       // VK_BUFFER_USAGE_TRANSFER_SRC_BIT
	UsageTransferTarget   = 2       // VK_BUFFER_USAGE_TRANSFER_DST_BIT
	UsageUniform          = 0x10    // VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
	UsageStorage          = 0x20    // VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
	UsageDeviceAddress    = 0x20000 // VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT

	UniformBuffer    = 6    // VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
	StorageBuffer    = 7    // VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
	ShaderCompute    = 0x20 // VK_SHADER_STAGE_COMPUTE_BIT
	BindPointCompute = 1    // VK_PIPELINE_BIND_POINT_COMPUTE

	StageCompute        = 0x800  // VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
	StageTransfer       = 0x1000 // VK_PIPELINE_STAGE_TRANSFER_BIT
	StageHost           = 0x4000 // VK_PIPELINE_STAGE_HOST_BIT
	AccessUniformRead   = 0x8    // VK_ACCESS_UNIFORM_READ_BIT
	AccessShaderRead    = 0x20   // VK_ACCESS_SHADER_READ_BIT
	AccessShaderWrite   = 0x40   // VK_ACCESS_SHADER_WRITE_BIT
	AccessTransferRead  = 0x800  // VK_ACCESS_TRANSFER_READ_BIT
	AccessTransferWrite = 0x1000 // VK_ACCESS_TRANSFER_WRITE_BIT
	AccessHostRead      = 0x2000 // VK_ACCESS_HOST_READ_BIT
	AccessHostWrite     = 0x4000 // VK_ACCESS_HOST_WRITE_BIT
)
