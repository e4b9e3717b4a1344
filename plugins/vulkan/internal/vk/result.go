package vk

import (
	"fmt"

	"github.com/ireerun/ireerun/core/hal"
)

// Result is what a command returns. A negative one is an error, which errors.Is finds.
type Result int32

// The results that the driver tells apart.
const (
	Success                 Result = 0  // VK_SUCCESS
	NotReady                Result = 1  // VK_NOT_READY
	ErrorLayerNotPresent    Result = -6 // VK_ERROR_LAYER_NOT_PRESENT
	ErrorIncompatibleDriver Result = -9 // VK_ERROR_INCOMPATIBLE_DRIVER
)

var errorKinds = map[Result]struct {
	name string
	code hal.Code
}{
	-1:          {"VK_ERROR_OUT_OF_HOST_MEMORY", hal.ResourceExhausted},
	-2:          {"VK_ERROR_OUT_OF_DEVICE_MEMORY", hal.ResourceExhausted},
	-3:          {"VK_ERROR_INITIALIZATION_FAILED", hal.Unavailable},
	-4:          {"VK_ERROR_DEVICE_LOST", hal.DeviceLost},
	-5:          {"VK_ERROR_MEMORY_MAP_FAILED", hal.ResourceExhausted},
	-6:          {"VK_ERROR_LAYER_NOT_PRESENT", hal.Unavailable},
	-7:          {"VK_ERROR_EXTENSION_NOT_PRESENT", hal.Unimplemented},
	-8:          {"VK_ERROR_FEATURE_NOT_PRESENT", hal.Unimplemented},
	-9:          {"VK_ERROR_INCOMPATIBLE_DRIVER", hal.Unavailable},
	-10:         {"VK_ERROR_TOO_MANY_OBJECTS", hal.ResourceExhausted},
	-12:         {"VK_ERROR_FRAGMENTED_POOL", hal.ResourceExhausted},
	-13:         {"VK_ERROR_UNKNOWN", hal.Internal},
	-1000011001: {"VK_ERROR_VALIDATION_FAILED_EXT", hal.Internal},
	-1000012000: {"VK_ERROR_INVALID_SHADER_NV", hal.InvalidArgument},
	-1000069000: {"VK_ERROR_OUT_OF_POOL_MEMORY", hal.ResourceExhausted},
	-1000072003: {"VK_ERROR_INVALID_EXTERNAL_HANDLE", hal.Unimplemented},
	-1000161000: {"VK_ERROR_FRAGMENTATION", hal.ResourceExhausted},
}

func (r Result) Error() string {
	if kind, known := errorKinds[r]; known {
		return fmt.Sprintf("%s (%d)", kind.name, int32(r))
	}
	return fmt.Sprintf("the unknown result %d", int32(r))
}

// Check turns a result of the command into an error that names both, or into nil.
func (f *Function) Check(result Result) error {
	if result >= Success {
		return nil
	}
	code := hal.Internal
	if kind, known := errorKinds[result]; known {
		code = kind.code
	}
	return hal.Errorf(code, "%s failed with %w", f.name, result)
}
