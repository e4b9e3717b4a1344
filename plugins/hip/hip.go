// Package hip is the driver for AMD GPUs. It loads the HIP runtime of ROCm 5 or later when a device is asked for.
package hip

import (
	"bytes"
	"math"
	"runtime"
	"strings"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/dylib"
	"github.com/ireerun/ireerun/sdk/gpu"
)

// Driver returns the driver named "hip". A device's path is its index, or "GPU-" and its UUID.
func Driver() hal.Driver {
	return onSystem(runtime.GOOS, &gpu.Vendor{
		Name:        "hip",
		Maker:       "AMD",
		Format:      "rocm-hsaco-fb",
		Magic:       "HIP1",
		Masks:       []string{"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"},
		DeviceFiles: []string{"/dev/kfd", "/dev/dri/renderD*"},
		InfoFolders: []string{"/sys/class/kfd"},
		Symbols:     symbols,
		Attributes: gpu.Attributes{
			Block:           [3]uintptr{26, 27, 28},
			Grid:            [3]uintptr{29, 30, 31},
			BlockThreads:    56,
			Multiprocessors: 63,
			SharedMemory:    74,
		},
		GridThreads: math.MaxUint32, // The hardware takes a grid's size in threads.
		Sticky:      []gpu.Result{4, 214, 700, 702, 709, 710, 719},
		ResultText:  resultText,
		Identify:    identify,
		ImageChip:   imageChip,
		Excludes:    excludes,
	})
}

// HIP has no contexts to retain, and a kernel may use all of a workgroup's shared memory without asking.
var symbols = gpu.Symbols{
	Init:               "hipInit",
	DeviceGetCount:     "hipGetDeviceCount",
	DeviceGet:          "hipDeviceGet",
	DeviceGetName:      "hipDeviceGetName",
	DeviceGetUUID:      "hipDeviceGetUuid",
	DeviceGetAttribute: "hipDeviceGetAttribute",
	DeviceTotalMem:     "hipDeviceTotalMem",
	ContextSetCurrent:  "hipSetDevice",
	StreamCreate:       "hipStreamCreateWithFlags",
	StreamSynchronize:  "hipStreamSynchronize",
	StreamDestroy:      "hipStreamDestroy",
	EventCreate:        "hipEventCreateWithFlags",
	EventRecord:        "hipEventRecord",
	EventQuery:         "hipEventQuery",
	EventSynchronize:   "hipEventSynchronize",
	EventDestroy:       "hipEventDestroy",
	MemGetInfo:         "hipMemGetInfo",
	MemAlloc:           "hipMalloc",
	MemFree:            "hipFree",
	HostRegister:       "hipHostRegister",
	HostUnregister:     "hipHostUnregister",
	CopyHostToDevice:   "hipMemcpyHtoDAsync",
	CopyDeviceToHost:   "hipMemcpyDtoHAsync",
	CopyDeviceToDevice: "hipMemcpyDtoDAsync",
	Fill8:              "hipMemsetD8Async",
	Fill16:             "hipMemsetD16Async",
	Fill32:             "hipMemsetD32Async",
	ModuleLoad:         "hipModuleLoadDataEx",
	ModuleGetFunction:  "hipModuleGetFunction",
	ModuleUnload:       "hipModuleUnload",
	FuncGetAttribute:   "hipFuncGetAttribute",
	LaunchKernel:       "hipModuleLaunchKernel",
}

func resultText(library *gpu.Library, result gpu.Result) (name, text string) {
	ask := func(symbol string) string {
		function := library.Function(symbol)
		if function == 0 {
			return ""
		}
		return dylib.TextAt(function.Call(uintptr(result)))
	}
	const errorUnknown = 999
	name = ask("hipGetErrorName")
	if name == "hipErrorUnknown" && result != errorUnknown { // Its name for every number that it does not know.
		return "", ""
	}
	return name, ask("hipGetErrorString")
}

// The plain symbol hipGetDeviceProperties fills ROCm 5's struct in every release. Later headers call it R0000.
const (
	propertiesBytes = 792
	archNameOffset  = 396
)

func identify(library *gpu.Library, device uintptr) (gpu.Chip, error) {
	var properties [4 * propertiesBytes]byte // With room to spare, in case a release writes a larger struct.
	if err := library.Call("hipGetDeviceProperties", uintptr(unsafe.Pointer(&properties)), device); err != nil {
		return gpu.Chip{}, err
	}
	return gpu.Chip{Name: chipAt(properties[archNameOffset:])}, nil
}

// imageChip reads the target from the code object's metadata. Compilers write it as amdgcn-amd-amdhsa--gfx942, or as
// amdgpu9.42-amd-amdhsa-unknown-gfx942.
func imageChip(image []byte) string {
	_, target, _ := bytes.Cut(image, []byte("-amd-amdhsa-"))
	_, target, _ = bytes.Cut(target, []byte("-"))
	return chipAt(target)
}

// chipAt returns the chip that text starts with, without features such as ":xnack-", or "" if there is none.
func chipAt(text []byte) string {
	if !bytes.HasPrefix(text, []byte("gfx")) {
		return ""
	}
	const longest = 32
	text = text[:min(len(text), longest)]
	rest := bytes.TrimLeft(text, "abcdefghijklmnopqrstuvwxyz0123456789-")
	return string(text[:len(text)-len(rest)])
}

// excludes leaves it to the library to judge code for a family of chips, such as gfx11-generic.
func excludes(compiledFor, device string) bool {
	return compiledFor != device && !strings.HasSuffix(compiledFor, "-generic")
}
