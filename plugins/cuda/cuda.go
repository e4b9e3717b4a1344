// Package cuda is the driver for NVIDIA GPUs. It loads libcuda, of CUDA 11.6 or later, when a device is asked for.
package cuda

import (
	"bytes"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/dylib"
	"github.com/ireerun/ireerun/sdk/gpu"
)

// Driver returns the driver named "cuda". A device's path is its index, or "GPU-" and its UUID.
func Driver() hal.Driver {
	return onSystem(runtime.GOOS, &gpu.Vendor{
		Name:        "cuda",
		Maker:       "NVIDIA",
		Format:      "cuda-nvptx-fb",
		Magic:       "CDA1",
		NoGPU:       "check that nvidia-smi lists one",
		Masks:       []string{"CUDA_VISIBLE_DEVICES"},
		DeviceFiles: []string{"/dev/nvidia*", "/dev/dxg"},
		InfoFolders: []string{"/proc/driver/nvidia"},
		Symbols:     symbols,
		Attributes: gpu.Attributes{
			BlockThreads:    1,
			Block:           [3]uintptr{2, 3, 4},
			Grid:            [3]uintptr{5, 6, 7},
			Multiprocessors: 16,
			SharedMemory:    97,
		},
		Sticky: []gpu.Result{4, 214, 220, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911},
		Hints: map[gpu.Result]string{
			stubLibrary:           "that is the answer of the toolkit's stub, which is only for linking",
			unsupportedPTXVersion: "update the NVIDIA driver, or compile for an older level, as with --iree-cuda-target=sm_80",
		},
		ResultText: resultText,
		Identify:   identify,
		ImageChip:  imageChip,
		Excludes:   excludes,
	})
}

const (
	stubLibrary           = 34
	unsupportedPTXVersion = 222

	capabilityMajor, capabilityMinor = 75, 76
)

// Where a name has a _v2, the plain symbol is an old function, often with 32-bit sizes.
var symbols = gpu.Symbols{
	Init:               "cuInit",
	DeviceGetCount:     "cuDeviceGetCount",
	DeviceGet:          "cuDeviceGet",
	DeviceGetName:      "cuDeviceGetName",
	DeviceGetUUID:      "cuDeviceGetUuid_v2",
	DeviceGetAttribute: "cuDeviceGetAttribute",
	DeviceTotalMem:     "cuDeviceTotalMem_v2",
	ContextRetain:      "cuDevicePrimaryCtxRetain",
	ContextRelease:     "cuDevicePrimaryCtxRelease_v2",
	ContextSetCurrent:  "cuCtxSetCurrent",
	StreamCreate:       "cuStreamCreate",
	StreamSynchronize:  "cuStreamSynchronize",
	StreamDestroy:      "cuStreamDestroy_v2",
	EventCreate:        "cuEventCreate",
	EventRecord:        "cuEventRecord",
	EventQuery:         "cuEventQuery",
	EventSynchronize:   "cuEventSynchronize",
	EventDestroy:       "cuEventDestroy_v2",
	MemGetInfo:         "cuMemGetInfo_v2",
	MemAlloc:           "cuMemAlloc_v2",
	MemFree:            "cuMemFree_v2",
	HostRegister:       "cuMemHostRegister_v2",
	HostUnregister:     "cuMemHostUnregister",
	CopyHostToDevice:   "cuMemcpyHtoDAsync_v2",
	CopyDeviceToHost:   "cuMemcpyDtoHAsync_v2",
	CopyDeviceToDevice: "cuMemcpyDtoDAsync_v2",
	Fill8:              "cuMemsetD8Async",
	Fill16:             "cuMemsetD16Async",
	Fill32:             "cuMemsetD32Async",
	ModuleLoad:         "cuModuleLoadDataEx",
	ModuleGetFunction:  "cuModuleGetFunction",
	ModuleUnload:       "cuModuleUnload",
	FuncGetAttribute:   "cuFuncGetAttribute",
	FuncSetAttribute:   "cuFuncSetAttribute",
	LaunchKernel:       "cuLaunchKernel",
}

func resultText(library *gpu.Library, result gpu.Result) (name, text string) {
	ask := func(symbol string) string {
		var address uintptr
		function := library.Function(symbol)
		if function == 0 || gpu.Result(function.Call(uintptr(result), uintptr(unsafe.Pointer(&address)))) != 0 {
			return ""
		}
		return dylib.TextAt(address)
	}
	if result == stubLibrary { // The stub answers no question, not even this one.
		return "CUDA_ERROR_STUB_LIBRARY", ""
	}
	return ask("cuGetErrorName"), ask("cuGetErrorString")
}

func identify(library *gpu.Library, device uintptr) (gpu.Chip, error) {
	major, err := library.Attribute(device, capabilityMajor)
	if err != nil {
		return gpu.Chip{}, err
	}
	minor, err := library.Attribute(device, capabilityMinor)
	if err != nil {
		return gpu.Chip{}, err
	}
	answers := map[string]int64{"compute_capability_major": int64(major), "compute_capability_minor": int64(minor)}
	var version int32
	if library.Call("cuDriverGetVersion", uintptr(unsafe.Pointer(&version))) == nil { // It only helps to pick a target.
		answers["driver_version"] = int64(version)
	}
	return gpu.Chip{
		Name:    fmt.Sprintf("sm_%d%d", major, minor),
		Queries: map[string]map[string]int64{"cuda.device": answers},
	}, nil
}

// imageChip reads the target of PTX or of a cubin.
func imageChip(image []byte) string {
	if bytes.HasPrefix(image, []byte("\x7fELF")) {
		return cubinChip(image)
	}
	_, target, found := bytes.Cut(image, []byte("\n.target sm_"))
	if !found {
		return ""
	}
	target = target[:min(len(target), len("100a"))]
	return "sm_" + string(target[:len(target)-len(bytes.TrimLeft(target, "0123456789af"))])
}

// cubinChip reads the ELF header's flags, whose layout depends on its ABI version.
func cubinChip(image []byte) string {
	const abiVersion, flags = 8, 48
	switch {
	case len(image) <= flags+1:
		return ""
	case image[abiVersion] == 7:
		return fmt.Sprint("sm_", image[flags])
	case image[abiVersion] == 8:
		return fmt.Sprint("sm_", image[flags+1])
	}
	return ""
}

// excludes knows that no code runs on an older chip. Whether it runs on a newer one is left to the library.
func excludes(compiledFor, device string) bool { return generation(compiledFor) > generation(device) }

func generation(chip string) int {
	number, _ := strconv.Atoi(strings.TrimRight(strings.TrimPrefix(chip, "sm_"), "af"))
	return number
}
