package vulkan

import (
	"slices"

	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

// featureQueries has the feature that each key of the category vulkan.feature asks about.
var featureQueries = map[string]string{
	"buffer_device_address":              "bufferDeviceAddress",
	"physical_storage_buffer64":          "bufferDeviceAddress",
	"subgroup_size_control":              "subgroupSizeControl",
	"cooperative_matrix_khr":             "cooperativeMatrix",
	"storage_buffer_8bit_access":         "storageBuffer8BitAccess",
	"storage_buffer_16bit_access":        "storageBuffer16BitAccess",
	"shader_float16":                     "shaderFloat16",
	"shader_float64":                     "shaderFloat64",
	"shader_bfloat16_type":               "shaderBFloat16Type",
	"shader_bfloat16_dot_product":        "shaderBFloat16DotProduct",
	"shader_bfloat16_cooperative_matrix": "shaderBFloat16CooperativeMatrix",
	"shader_int8":                        "shaderInt8",
	"shader_int16":                       "shaderInt16",
	"shader_int64":                       "shaderInt64",
	"shader_integer_dot_product":         "shaderIntegerDotProduct",
	"vulkan_memory_model":                "vulkanMemoryModel",
	"vulkan_memory_model_device_scope":   "vulkanMemoryModelDeviceScope",
}

// queries answers those by which a module picks the variant of an executable.
func (d *device) queries() (map[string]map[string]int64, error) {
	f := d.features
	p := d.physical
	matrices, err := d.matrixForms()
	if err != nil {
		return nil, err
	}
	features := map[string]int64{}
	for key, name := range featureQueries {
		features[key] = bits(f[name])
	}
	limits := &p.properties.Limits
	properties := map[string]int64{
		"api_version":                       int64(p.properties.APIVersion),
		"subgroup_size":                     int64(p.vulkan11.SubgroupSize),
		"max_compute_workgroup_invocations": int64(limits.MaxComputeWorkGroupInvocations),
	}
	for axis, letter := range []string{"x", "y", "z"} {
		properties["max_compute_workgroup_size_"+letter] = int64(limits.MaxComputeWorkGroupSize[axis])
		properties["max_compute_workgroup_count_"+letter] = int64(limits.MaxComputeWorkGroupCount[axis])
	}
	return map[string]map[string]int64{
		"hal.dispatch": {
			"compute.bitwidths.fp":  bits(f["shaderFloat16"], f["shaderFloat64"]),
			"compute.bitwidths.int": bits(f["shaderInt8"], f["shaderInt16"], f["shaderInt64"]),
			"storage.bitwidths":     bits(f["storageBuffer8BitAccess"], f["storageBuffer16BitAccess"]),
			"subgroup.ops":          bits(f["subgroupShuffle"], f["subgroupArithmetic"]),
			"dotprod.ops":           bits(f["shaderIntegerDotProduct"]),
			"coopmatrix.ops":        bits(slices.ContainsFunc(matrices, isHalf16x16x16)),
			"address.mode":          bits(f["bufferDeviceAddress"]),
		},
		"vulkan.device":  properties,
		"vulkan.feature": features,
		"vulkan.cooperative_matrix": {
			"supported":      bits(f["cooperativeMatrix"]),
			"property_count": int64(len(matrices)),
		},
	}, nil
}

// bits returns a number that has a bit for each flag, the lowest first.
func bits(flags ...bool) int64 {
	var number int64
	for bit, set := range flags {
		if set {
			number |= 1 << bit
		}
	}
	return number
}

func (d *device) matrixForms() ([]vk.CooperativeMatrixPropertiesKHR, error) {
	list := &d.instance.vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR
	if !d.features["cooperativeMatrix"] || !list.Exists() {
		return nil, nil
	}
	return vk.List(list, vk.CooperativeMatrixPropertiesKHR{Header: vk.Of(vk.TypeCooperativeMatrixProperties)}, d.physical.handle)
}

// isHalf16x16x16 reports whether a form is the one that the compiler asks about.
func isHalf16x16x16(form vk.CooperativeMatrixPropertiesKHR) bool {
	const half = vk.ComponentFloat16
	sizes := [...]uint32{form.MSize, form.NSize, form.KSize}
	types := [...]uint32{form.AType, form.BType, form.CType, form.ResultType}
	return sizes == [...]uint32{16, 16, 16} && types == [...]uint32{half, half, half, half}
}
