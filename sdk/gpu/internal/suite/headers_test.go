//go:build large && linux

package suite

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/gpu/internal/abi"
)

// The mock checks prototypes, since it defines every function under the real header, and uses each argument as that
// declares it. It also checks the numbers that only one driver knows: the layout of HIP's properties, and CUDA's
// attributes for its compute capability.

// fact is a number of ours, with the expressions that must equal it in HIP and in CUDA.
type fact struct {
	ours      any
	hip, cuda string
}

func (v vendor) facts() []fact {
	a := v.Attributes
	facts := []fact{
		{abi.Success, "hipSuccess", "CUDA_SUCCESS"},
		{abi.InvalidValue, "hipErrorInvalidValue", "CUDA_ERROR_INVALID_VALUE"},
		{abi.OutOfMemory, "hipErrorOutOfMemory", "CUDA_ERROR_OUT_OF_MEMORY"},
		{abi.NoDevice, "hipErrorNoDevice", "CUDA_ERROR_NO_DEVICE"},
		{abi.InvalidDevice, "hipErrorInvalidDevice", "CUDA_ERROR_INVALID_DEVICE"},
		{abi.InvalidImage, "hipErrorInvalidImage", "CUDA_ERROR_INVALID_IMAGE"},
		{abi.NoBinaryForGPU, "hipErrorNoBinaryForGpu", "CUDA_ERROR_NO_BINARY_FOR_GPU"},
		{abi.InvalidKernelFile, "hipErrorInvalidKernelFile", "CUDA_ERROR_INVALID_PTX"},
		{abi.OperatingSystem, "hipErrorOperatingSystem", "CUDA_ERROR_OPERATING_SYSTEM"},
		{abi.NotFound, "hipErrorNotFound", "CUDA_ERROR_NOT_FOUND"},
		{abi.NotReady, "hipErrorNotReady", "CUDA_ERROR_NOT_READY"},
		{abi.AlreadyRegistered, "hipErrorHostMemoryAlreadyRegistered", "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED"},
		{abi.NotPermitted, "", "CUDA_ERROR_NOT_PERMITTED"},
		{abi.NotSupported, "hipErrorNotSupported", "CUDA_ERROR_NOT_SUPPORTED"},
		{abi.Unknown, "hipErrorUnknown", "CUDA_ERROR_UNKNOWN"},
		{abi.StreamNonBlocking, "hipStreamNonBlocking", "CU_STREAM_NON_BLOCKING"},
		{abi.EventBlockingSync, "hipEventBlockingSync", "CU_EVENT_BLOCKING_SYNC"},
		{abi.EventDisableTiming, "hipEventDisableTiming", "CU_EVENT_DISABLE_TIMING"},
		{abi.HostRegisterPortable, "hipHostRegisterPortable", "CU_MEMHOSTREGISTER_PORTABLE"},
		{abi.JITErrorLog, "hipJitOptionErrorLogBuffer", "CU_JIT_ERROR_LOG_BUFFER"},
		{abi.JITErrorLogBytes, "hipJitOptionErrorLogBufferSizeBytes", "CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES"},
		{abi.FuncStaticShared, "HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES", "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES"},
		{abi.FuncMaxDynamicShared, "", "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"},
		{abi.UUIDBytes, "sizeof(hipUUID)", "sizeof(CUuuid)"},
		{4, "sizeof(hipError_t)", "sizeof(CUresult)"},
		{4, "sizeof(hipDevice_t)", "sizeof(CUdevice)"},
		{4, "sizeof(hipJitOption)", "sizeof(CUjit_option)"},
		{8, "sizeof(hipDeviceptr_t)", "sizeof(CUdeviceptr)"},
		{a.BlockThreads, "hipDeviceAttributeMaxThreadsPerBlock", "CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK"},
		{a.SharedMemory, "hipDeviceAttributeMaxSharedMemoryPerBlock", "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"},
		{a.Multiprocessors, "hipDeviceAttributeMultiprocessorCount", "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT"},
	}
	for i, axis := range []string{"X", "Y", "Z"} {
		facts = append(facts,
			fact{a.Grid[i], "hipDeviceAttributeMaxGridDim" + axis, "CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_" + axis},
			fact{a.Block[i], "hipDeviceAttributeMaxBlockDim" + axis, "CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_" + axis})
	}
	sticky := map[string]string{
		"hip": "Deinitialized ECCNotCorrectable IllegalAddress LaunchTimeOut ContextIsDestroyed Assert LaunchFailure",
		"cuda": `DEINITIALIZED ECC_UNCORRECTABLE NVLINK_UNCORRECTABLE CONTAINED ILLEGAL_ADDRESS LAUNCH_TIMEOUT CONTEXT_IS_DESTROYED
			ASSERT HARDWARE_STACK_ERROR ILLEGAL_INSTRUCTION MISALIGNED_ADDRESS INVALID_ADDRESS_SPACE INVALID_PC LAUNCH_FAILED
			TENSOR_MEMORY_LEAK MPS_CLIENT_TERMINATED EXTERNAL_DEVICE`,
	}
	names := strings.Fields(sticky[v.Name])
	for i, result := range v.Sticky {
		facts = append(facts, fact{result, v.errorPrefix + names[i], v.errorPrefix + names[i]})
	}
	for result := range v.Hints {
		facts = append(facts, fact{1, "", fmt.Sprintf("%d == CUDA_ERROR_STUB_LIBRARY || %[1]d == CUDA_ERROR_UNSUPPORTED_PTX_VERSION", result)})
	}
	return facts
}

func TestNumbersMatchTheRealHeaders(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		source := v.header
		for _, f := range v.facts() {
			if theirs := map[string]string{"hip": f.hip, "cuda": f.cuda}[v.Name]; theirs != "" {
				source += fmt.Sprintf("_Static_assert((%s) == %d, %[1]q);\n", theirs, f.ours)
			}
		}
		path := filepath.Join(t.TempDir(), "facts.c")
		check(os.WriteFile(path, []byte(source), 0o600))
		if _, err := output("cc", "-fsyntax-only", "-isystem", v.include, path); err != nil {
			t.Error(err)
		}
		t.Run("on Windows", func(t *testing.T) {
			const mingw = "x86_64-w64-mingw32-gcc"
			if _, err := exec.LookPath(mingw); err != nil {
				t.Skip("this needs MinGW, which scripts/with-wine installs")
			}
			if _, err := output(mingw, "-fsyntax-only", "-idirafter", v.include, path); err != nil {
				t.Error(err)
			}
		})
	})
}

// The driver resolves every symbol before it starts a library, so an answer from the first call proves that it could.
// CUDA's is the toolkit's stub, which has the symbols of the real one.
func TestRealLibrariesHaveEverySymbol(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		exported := must(output("nm", "--dynamic", "--defined-only", "--without-symbol-versions", filepath.Join(v.real, v.realFile())))
		for _, symbol := range slices.AppendSeq(slices.Clone(v.otherSymbols), maps.Values(v.symbols())) { // Also those that the driver can do without.
			if !strings.Contains(exported, " "+symbol+"\n") {
				t.Errorf("the library has no %s", symbol)
			}
		}
		t.Setenv(v.Masks[0], "-1") // In case this machine has a GPU.
		_, err := v.Open(t.Context(), hal.Settings{Options: hal.Options{"library_path": v.real}})
		if v.Name == "cuda" {
			wantError(t, err, hal.Internal, "cuInit failed with CUDA_ERROR_STUB_LIBRARY (34)", "--cuda_dylib_path")
			return
		}
		wantError(t, err, hal.Unavailable, "no AMD GPU was found by "+v.real, "failed with hipError",
			`HIP_VISIBLE_DEVICES="-1"`, "--hip_dylib_path", "IREE_HIP_DYLIB_PATH")
	})
}

func (v vendor) realFile() string { return strings.TrimSuffix(v.Libraries[0], ".1") }
