package vulkan

import (
	"maps"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

const (
	matrixExtension   = "VK_KHR_cooperative_matrix"
	bfloat16Extension = "VK_KHR_shader_bfloat16"
)

// featureChain is the structs in which Vulkan lists features. It points into itself, so it must not be copied.
type featureChain struct {
	base     vk.PhysicalDeviceFeatures2
	vulkan11 vk.PhysicalDeviceVulkan11Features
	vulkan12 vk.PhysicalDeviceVulkan12Features
	vulkan13 vk.PhysicalDeviceVulkan13Features
	matrix   vk.PhysicalDeviceCooperativeMatrixFeaturesKHR
	bfloat16 vk.PhysicalDeviceShaderBfloat16FeaturesKHR
}

// newFeatureChain links the structs that a device knows, with every feature off.
func newFeatureChain(p *physical) *featureChain {
	c := new(featureChain)
	c.base.SType = vk.TypeFeatures2
	link := func(known bool, header *vk.Header, structureType uint32) {
		if known {
			header.SType = structureType
			c.base.Add(header)
		}
	}
	link(true, &c.vulkan11.Header, vk.TypeVulkan11Features)
	link(true, &c.vulkan12.Header, vk.TypeVulkan12Features)
	link(p.hasVulkan13(), &c.vulkan13.Header, vk.TypeVulkan13Features)
	link(p.has(matrixExtension), &c.matrix.Header, vk.TypeCooperativeMatrixFeatures)
	link(p.has(bfloat16Extension), &c.bfloat16.Header, vk.TypeBfloat16Features)
	return c
}

// byName returns the features that kernels may use, by Vulkan's names.
func (c *featureChain) byName() map[string]*uint32 {
	return map[string]*uint32{
		"shaderFloat64":                      &c.base.Features.ShaderFloat64,
		"shaderInt64":                        &c.base.Features.ShaderInt64,
		"shaderInt16":                        &c.base.Features.ShaderInt16,
		"storageBuffer16BitAccess":           &c.vulkan11.StorageBuffer16BitAccess,
		"uniformAndStorageBuffer16BitAccess": &c.vulkan11.UniformAndStorageBuffer16BitAccess,
		"storagePushConstant16":              &c.vulkan11.StoragePushConstant16,
		"variablePointersStorageBuffer":      &c.vulkan11.VariablePointersStorageBuffer,
		"variablePointers":                   &c.vulkan11.VariablePointers,
		"storageBuffer8BitAccess":            &c.vulkan12.StorageBuffer8BitAccess,
		"uniformAndStorageBuffer8BitAccess":  &c.vulkan12.UniformAndStorageBuffer8BitAccess,
		"storagePushConstant8":               &c.vulkan12.StoragePushConstant8,
		"shaderBufferInt64Atomics":           &c.vulkan12.ShaderBufferInt64Atomics,
		"shaderSharedInt64Atomics":           &c.vulkan12.ShaderSharedInt64Atomics,
		"shaderFloat16":                      &c.vulkan12.ShaderFloat16,
		"shaderInt8":                         &c.vulkan12.ShaderInt8,
		"scalarBlockLayout":                  &c.vulkan12.ScalarBlockLayout,
		"shaderSubgroupExtendedTypes":        &c.vulkan12.ShaderSubgroupExtendedTypes,
		"bufferDeviceAddress":                &c.vulkan12.BufferDeviceAddress,
		"vulkanMemoryModel":                  &c.vulkan12.VulkanMemoryModel,
		"vulkanMemoryModelDeviceScope":       &c.vulkan12.VulkanMemoryModelDeviceScope,
		"subgroupSizeControl":                &c.vulkan13.SubgroupSizeControl,
		"shaderIntegerDotProduct":            &c.vulkan13.ShaderIntegerDotProduct,
		"maintenance4":                       &c.vulkan13.Maintenance4,
		"cooperativeMatrix":                  &c.matrix.CooperativeMatrix,
		"shaderBFloat16Type":                 &c.bfloat16.ShaderBFloat16Type,
		"shaderBFloat16DotProduct":           &c.bfloat16.ShaderBFloat16DotProduct,
		"shaderBFloat16CooperativeMatrix":    &c.bfloat16.ShaderBFloat16CooperativeMatrix,
	}
}

// subgroupOperations are in the order of Vulkan's bits for them, and of SPIR-V's capabilities from firstSubgroupCapability.
var subgroupOperations = []string{
	"subgroupBasic", "subgroupVote", "subgroupArithmetic", "subgroupBallot",
	"subgroupShuffle", "subgroupShuffleRelative", "subgroupClustered", "subgroupQuad",
}

const firstSubgroupCapability = 61

// featureFor has the feature that each other SPIR-V capability needs. One that is not here is left to the device.
var featureFor = map[uint32]string{
	9:    "shaderFloat16",
	10:   "shaderFloat64",
	11:   "shaderInt64",
	12:   "shaderBufferInt64Atomics",
	22:   "shaderInt16",
	39:   "shaderInt8",
	4433: "storageBuffer16BitAccess",
	4434: "uniformAndStorageBuffer16BitAccess",
	4435: "storagePushConstant16",
	4441: "variablePointersStorageBuffer",
	4442: "variablePointers",
	4448: "storageBuffer8BitAccess",
	4449: "uniformAndStorageBuffer8BitAccess",
	4450: "storagePushConstant8",
	5116: "shaderBFloat16Type",
	5117: "shaderBFloat16DotProduct",
	5118: "shaderBFloat16CooperativeMatrix",
	5345: "vulkanMemoryModel",
	5346: "vulkanMemoryModelDeviceScope",
	5347: "bufferDeviceAddress",
	6016: "shaderIntegerDotProduct",
	6017: "shaderIntegerDotProduct",
	6018: "shaderIntegerDotProduct",
	6019: "shaderIntegerDotProduct",
	6022: "cooperativeMatrix",
}

// featureSet says of each feature and kind of subgroup operation whether kernels may use it.
type featureSet map[string]bool

// supportedFeatures returns what a device has.
func supportedFeatures(commands *vk.InstanceCommands, p *physical) featureSet {
	chain := newFeatureChain(p)
	commands.GetPhysicalDeviceFeatures2.Call(p.handle, &chain.base)
	features := featureSet{}
	for name, value := range chain.byName() {
		features[name] = *value != 0
	}
	inKernels := p.vulkan11.SubgroupSupportedStages&vk.ShaderCompute != 0
	for bit, name := range subgroupOperations {
		features[name] = inKernels && p.vulkan11.SubgroupSupportedOperations>>bit&1 != 0
	}
	return features
}

// withhold turns off the features in a list.
func (f featureSet) withhold(list string) error {
	for name := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		if _, known := f[name]; !known {
			return hal.Errorf(hal.InvalidArgument, "the option %s names %q; choose from %s",
				withholdOption, name, strings.Join(slices.Sorted(maps.Keys(f)), ", "))
		}
		f[name] = false
	}
	// Vulkan allows the first only with the second.
	f["variablePointers"] = f["variablePointers"] && f["variablePointersStorageBuffer"]
	return nil
}

// chain returns the structs that turn the features on.
func (f featureSet) chain(p *physical) *featureChain {
	chain := newFeatureChain(p)
	for name, value := range chain.byName() {
		if f[name] {
			*value = 1
		}
	}
	return chain
}

// missing returns the features that code with those capabilities needs, and that the set lacks.
func (f featureSet) missing(capabilities []uint32) []string {
	var names []string
	for _, capability := range capabilities {
		name := featureFor[capability]
		if isSubgroupCapability(capability) {
			name = subgroupOperations[capability-firstSubgroupCapability]
		}
		if name != "" && !f[name] && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func isSubgroupCapability(capability uint32) bool {
	return capability >= firstSubgroupCapability && capability < firstSubgroupCapability+uint32(len(subgroupOperations))
}
