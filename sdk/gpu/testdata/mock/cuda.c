// The mock as libcuda. The compiler holds each definition to the real header's prototype, and the header's macros
// choose the symbols, so an old one without its _v2 does not exist here.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "mock.h"

const struct vendor vendor = {
    .invalid_value = CUDA_ERROR_INVALID_VALUE,
    .out_of_memory = CUDA_ERROR_OUT_OF_MEMORY,
    .not_initialized = CUDA_ERROR_NOT_INITIALIZED,
    .no_device = CUDA_ERROR_NO_DEVICE,
    .invalid_context = CUDA_ERROR_INVALID_CONTEXT,
    .invalid_handle = CUDA_ERROR_INVALID_HANDLE,
    .invalid_image = CUDA_ERROR_INVALID_PTX,
    .wrong_chip = CUDA_ERROR_NO_BINARY_FOR_GPU,
    .not_found = CUDA_ERROR_NOT_FOUND,
    .not_ready = CUDA_ERROR_NOT_READY,
    .illegal_address = CUDA_ERROR_ILLEGAL_ADDRESS,
    .already_registered = CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
    .chip = 90,
    .first_gpu = -1,
    .shared_limit = 227 << 10,
    .shared_without_asking = 48 << 10,
    .grid_threads_limit = UINT64_MAX,
};

// A context is the address of its count of holders.
static int contexts[64];

static const char* name_of(CUresult result) {
  switch (result) {
#define NAME(name) \
  case name:       \
    return #name;
    NAME(CUDA_ERROR_INVALID_VALUE)
    NAME(CUDA_ERROR_OUT_OF_MEMORY)
    NAME(CUDA_ERROR_NO_DEVICE)
    NAME(CUDA_ERROR_INVALID_PTX)
    NAME(CUDA_ERROR_NO_BINARY_FOR_GPU)
    NAME(CUDA_ERROR_NOT_FOUND)
    NAME(CUDA_ERROR_ILLEGAL_ADDRESS)
    NAME(CUDA_ERROR_NOT_SUPPORTED)
    NAME(CUDA_ERROR_UNKNOWN)
    default:
      return NULL;
  }
}

CUresult cuGetErrorName(CUresult result, const char** name) {
  return (*name = name_of(result)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult result, const char** text) {
  *text = !name_of(result) ? NULL : result == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the vendor's text";
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned flags) {
  ENTER(NOTHING);
  return mock_init(flags);
}
CUresult cuDriverGetVersion(int* version) {
  ENTER(NOTHING);
  *version = settings.cuda_version ? settings.cuda_version : CUDA_VERSION;
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int* count) {
  ENTER(STARTED);
  *count = settings.gpus;
  return CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice* device, int index) {
  ENTER(STARTED);
  REQUIRE(is_gpu(index));
  *device = index;
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  ENTER(STARTED);
  return mock_name(name, size, device);
}
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  ENTER(STARTED);
  return mock_uuid(uuid->bytes, device);
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  ENTER(STARTED);
  REQUIRE(is_gpu(device));
  *bytes = settings.memory;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  ENTER(STARTED);
  REQUIRE(is_gpu(device));
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
      *value = GRID_X_LIMIT;
      break;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      *value = GRID_YZ_LIMIT;
      break;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
      *value = BLOCK_LIMIT;
      break;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      *value = BLOCK_Z_LIMIT;
      break;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      *value = BLOCK_LIMIT;
      break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      *value = vendor.shared_limit;
      break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      *value = MULTIPROCESSORS;
      break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      *value = settings.chip / 10;
      break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      *value = settings.chip % 10;
      break;
    default:
      return violation(CUDA_ERROR_INVALID_VALUE, "attribute %d", attribute);
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ENTER(STARTED);
  REQUIRE(is_gpu(device));
  trace("make context");
  contexts[device]++;
  *context = (CUcontext)&contexts[device];
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  ENTER(STARTED);
  REQUIRE(is_gpu(device) && contexts[device]-- > 0);
  trace("destroy context");
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER(STARTED);
  uintptr_t gpu = ((uintptr_t)context - (uintptr_t)contexts) / sizeof *contexts;
  REQUIRE(gpu < (uintptr_t)settings.gpus && contexts[gpu] > 0);
  current_gpu = gpu;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  ENTER(CURRENT);
  REQUIRE(flags == CU_STREAM_NON_BLOCKING);
  return mock_stream_create((void**)stream);
}
CUresult cuStreamSynchronize(CUstream stream) {
  ENTER(CURRENT);
  return mock_stream_synchronize(stream);
}
CUresult cuStreamDestroy(CUstream stream) {
  ENTER(CURRENT);
  return mock_stream_destroy(stream);
}
CUresult cuEventCreate(CUevent* event, unsigned flags) {
  ENTER(CURRENT);
  return mock_event_create((void**)event, flags & CU_EVENT_BLOCKING_SYNC);
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER(CURRENT);
  return mock_event_record(event, stream);
}
CUresult cuEventQuery(CUevent event) {
  ENTER(CURRENT);
  return mock_event_query(event);
}
CUresult cuEventSynchronize(CUevent event) {
  ENTER(CURRENT);
  return mock_event_synchronize(event);
}
CUresult cuEventDestroy(CUevent event) {
  ENTER(CURRENT);
  return destroy_object(event, "event");
}

CUresult cuMemGetInfo(size_t* left, size_t* total) {
  ENTER(CURRENT);
  *left = mock_free_bytes();
  *total = settings.memory;
  return CUDA_SUCCESS;
}
CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  ENTER(CURRENT);
  return mock_alloc((uint64_t*)address, size);
}
CUresult cuMemFree(CUdeviceptr address) {
  ENTER(CURRENT);
  return mock_free(address);
}
CUresult cuMemHostRegister(void* host, size_t size, unsigned flags) {
  ENTER(CURRENT);
  REQUIRE(flags == CU_MEMHOSTREGISTER_PORTABLE);
  return mock_register(host, size);
}
CUresult cuMemHostUnregister(void* host) {
  ENTER(CURRENT);
  return mock_unregister(host);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void* source, size_t size, CUstream stream) {
  ENTER(CURRENT);
  return mock_copy(TO_DEVICE, target, (uint64_t)source, size, stream);
}
CUresult cuMemcpyDtoHAsync(void* target, CUdeviceptr source, size_t size, CUstream stream) {
  ENTER(CURRENT);
  return mock_copy(TO_HOST, (uint64_t)target, source, size, stream);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
  ENTER(CURRENT);
  return mock_copy(WITHIN_DEVICE, target, source, size, stream);
}
CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t count, CUstream stream) {
  ENTER(CURRENT);
  return mock_fill(target, value, 1, count, stream);
}
CUresult cuMemsetD16Async(CUdeviceptr target, unsigned short value, size_t count, CUstream stream) {
  ENTER(CURRENT);
  return mock_fill(target, value, 2, count, stream);
}
CUresult cuMemsetD32Async(CUdeviceptr target, unsigned value, size_t count, CUstream stream) {
  ENTER(CURRENT);
  return mock_fill(target, value, 4, count, stream);
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options, void** values) {
  ENTER(CURRENT);
  REQUIRE(count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER && options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  size_t log_size = (uintptr_t)values[1];
  values[1] = 0;  // The real one writes back how much it used.
  return mock_load((void**)module, image, values[0], log_size);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  ENTER(CURRENT);
  return mock_function((void**)function, module, name);
}
CUresult cuModuleUnload(CUmodule module) {
  ENTER(CURRENT);
  return mock_unload(module);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  ENTER(CURRENT);
  REQUIRE(is_live(function, "kernel") && attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  *value = ((struct kernel*)function)->static_shared;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  ENTER(CURRENT);
  REQUIRE(is_live(function, "kernel") && attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  REQUIRE((unsigned)value <= vendor.shared_limit);
  ((struct kernel*)function)->dynamic_limit = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void** parameters,
                        void** extra) {
  ENTER(CURRENT);
  REQUIRE(!extra);
  return mock_launch(function, (unsigned[]){grid_x, grid_y, grid_z}, (unsigned[]){block_x, block_y, block_z}, shared,
                     stream, parameters);
}
