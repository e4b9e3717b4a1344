package recipe

import (
	"fmt"
	"strings"
)

// Vulkan is the target that any Vulkan device runs.
const Vulkan = "vulkan"

// vulkanCode has the limits of the compiler's default, which any Vulkan device meets, and like it assumes nothing of
// subgroups. The default lacks all but 32-bit types, and fails on a transformer's 64-bit indices. This has them all, and a
// kernel asks the device only for those that it uses. It takes a format, and further features.
const vulkanCode = `#hal.executable.target<"vulkan-spirv", "%s", {` +
	`iree_codegen.target_info = #iree_gpu.target<arch = "portable", features = "spirv:v1.3,cap:Shader%s", wgp = <` +
	`compute = fp64|fp32|fp16|int64|int32|int16|int8, storage = b64|b32|b16|b8, ` +
	`subgroup = none, subgroup_size_choices = [64], ` +
	`max_workgroup_sizes = [128, 128, 64], max_thread_count_per_workgroup = 128, ` +
	`max_workgroup_memory_bytes = 16384, max_workgroup_counts = [65535, 65535, 65535]>>}>`

const addressFeatures = ",cap:Int64,cap:PhysicalStorageBufferAddresses,ext:SPV_KHR_physical_storage_buffer"

// vulkanTarget heeds the user's flags for Vulkan, which the compiler ignores once a device is spelled out.
func vulkanTarget(user []string) Target {
	if Has(user, "iree-vulkan-target") || Has(user, "iree-vulkan-target-features") {
		return Target{Name: Vulkan, Flags: defaultVulkan().Flags}
	}
	byDescriptor := fmt.Sprintf(vulkanCode, "vulkan-spirv-fb", "")
	byAddress := fmt.Sprintf(vulkanCode, "vulkan-spirv-bda-v1", addressFeatures)
	code := byDescriptor
	switch valueOf(user, "iree-vulkan-dispatch-abi") {
	case "bda":
		code = byAddress
	case "all":
		code = byAddress + ", " + byDescriptor
	}
	return Target{Name: Vulkan, Flags: []string{`--iree-hal-target-device=#hal.device.target<"vulkan", [` + code + `]>`}}
}

// defaultVulkan is the compiler's own, which every release has.
func defaultVulkan() Target {
	return Target{Name: "Vulkan with 32-bit types alone", Flags: []string{"--iree-hal-target-device=vulkan"}}
}

// valueOf returns that of the last flag with the name, or "".
func valueOf(flags []string, name string) (value string) {
	for _, flag := range flags {
		if Name(flag) == name {
			_, value, _ = strings.Cut(flag, "=")
		}
	}
	return value
}
