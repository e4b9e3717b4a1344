// The mock as libamdhip64. The compiler holds each definition to the real header's prototype.
#define __HIP_PLATFORM_AMD__
#pragma GCC visibility push(default)
#include <hip/hip_runtime_api.h>
#pragma GCC visibility pop
#include <stdio.h>
#include <string.h>

#include "mock.h"

const struct vendor vendor = {
    .invalid_value = hipErrorInvalidValue,
    .out_of_memory = hipErrorOutOfMemory,
    .not_initialized = hipErrorNotInitialized,
    .no_device = hipErrorNoDevice,
    .invalid_context = hipErrorInvalidContext,
    .invalid_handle = hipErrorInvalidHandle,
    .invalid_image = hipErrorInvalidImage,
    .wrong_chip = hipErrorNoBinaryForGpu,
    .not_found = hipErrorNotFound,
    .not_ready = hipErrorNotReady,
    .illegal_address = hipErrorIllegalAddress,
    .already_registered = hipErrorHostMemoryAlreadyRegistered,
    .chip = 942,
    .first_gpu = 0,
    .shared_limit = 64 << 10,
    .shared_without_asking = 64 << 10,
    .grid_threads_limit = UINT32_MAX,
};

const char* hipGetErrorName(hipError_t error) {
  switch (error) {
#define NAME(name) \
  case name:       \
    return #name;
    NAME(hipErrorInvalidValue)
    NAME(hipErrorOutOfMemory)
    NAME(hipErrorNoDevice)
    NAME(hipErrorInvalidImage)
    NAME(hipErrorNoBinaryForGpu)
    NAME(hipErrorNotFound)
    NAME(hipErrorIllegalAddress)
    NAME(hipErrorNotSupported)
    default:
      return "hipErrorUnknown";
  }
}

const char* hipGetErrorString(hipError_t error) {
  return error == hipErrorOutOfMemory ? "out of memory" : "the vendor's text";
}

hipError_t hipInit(unsigned flags) {
  ENTER(NOTHING);
  return mock_init(flags);
}
hipError_t hipGetDeviceCount(int* count) {
  ENTER(STARTED);
  *count = settings.gpus;
  return hipSuccess;
}
hipError_t hipDeviceGet(hipDevice_t* device, int index) {
  ENTER(STARTED);
  REQUIRE(is_gpu(index));
  *device = index;
  return hipSuccess;
}
hipError_t hipDeviceGetName(char* name, int size, hipDevice_t device) {
  ENTER(STARTED);
  return mock_name(name, size, device);
}
hipError_t hipDeviceGetUuid(hipUUID* uuid, hipDevice_t device) {
  ENTER(STARTED);
  return mock_uuid(uuid->bytes, device);
}
hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t device) {
  ENTER(STARTED);
  REQUIRE(is_gpu(device));
  *bytes = settings.memory;
  return hipSuccess;
}
hipError_t hipSetDevice(int device) {
  ENTER(STARTED);
  REQUIRE(is_gpu(device));
  current_gpu = device;
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  ENTER(STARTED);
  REQUIRE(is_gpu(device));
  switch (attribute) {
    case hipDeviceAttributeMaxGridDimX:
      *value = GRID_X_LIMIT;
      break;
    case hipDeviceAttributeMaxGridDimY:
    case hipDeviceAttributeMaxGridDimZ:
      *value = GRID_YZ_LIMIT;
      break;
    case hipDeviceAttributeMaxBlockDimX:
    case hipDeviceAttributeMaxBlockDimY:
      *value = BLOCK_LIMIT;
      break;
    case hipDeviceAttributeMaxBlockDimZ:
      *value = BLOCK_Z_LIMIT;
      break;
    case hipDeviceAttributeMaxThreadsPerBlock:
      *value = BLOCK_LIMIT;
      break;
    case hipDeviceAttributeMaxSharedMemoryPerBlock:
      *value = vendor.shared_limit;
      break;
    case hipDeviceAttributeMultiprocessorCount:
      *value = MULTIPROCESSORS;
      break;
    default:
      return violation(hipErrorInvalidValue, "attribute %d", attribute);
  }
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  ENTER(STARTED);
  REQUIRE(is_gpu(device));
  memset(properties, 0, sizeof *properties);
  sprintf(properties->gcnArchName, "gfx%ld:sramecc+:xnack-", settings.chip);
  return hipSuccess;
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  ENTER(CURRENT);
  REQUIRE(flags == hipStreamNonBlocking);
  return mock_stream_create((void**)stream);
}
hipError_t hipStreamSynchronize(hipStream_t stream) {
  ENTER(CURRENT);
  return mock_stream_synchronize(stream);
}
hipError_t hipStreamDestroy(hipStream_t stream) {
  ENTER(CURRENT);
  return mock_stream_destroy(stream);
}
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  ENTER(CURRENT);
  return mock_event_create((void**)event, flags & hipEventBlockingSync);
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  ENTER(CURRENT);
  return mock_event_record(event, stream);
}
hipError_t hipEventQuery(hipEvent_t event) {
  ENTER(CURRENT);
  return mock_event_query(event);
}
hipError_t hipEventSynchronize(hipEvent_t event) {
  ENTER(CURRENT);
  return mock_event_synchronize(event);
}
hipError_t hipEventDestroy(hipEvent_t event) {
  ENTER(CURRENT);
  return destroy_object(event, "event");
}

hipError_t hipMemGetInfo(size_t* left, size_t* total) {
  ENTER(CURRENT);
  *left = mock_free_bytes();
  *total = settings.memory;
  return hipSuccess;
}
hipError_t hipMalloc(void** address, size_t size) {
  ENTER(CURRENT);
  return mock_alloc((uint64_t*)address, size);
}
hipError_t hipFree(void* address) {
  ENTER(CURRENT);
  return mock_free((uint64_t)address);
}
hipError_t hipHostRegister(void* host, size_t size, unsigned flags) {
  ENTER(CURRENT);
  REQUIRE(flags == hipHostRegisterPortable);
  return mock_register(host, size);
}
hipError_t hipHostUnregister(void* host) {
  ENTER(CURRENT);
  return mock_unregister(host);
}

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t target, void* source, size_t size, hipStream_t stream) {
  ENTER(CURRENT);
  return mock_copy(TO_DEVICE, (uint64_t)target, (uint64_t)source, size, stream);
}
hipError_t hipMemcpyDtoHAsync(void* target, hipDeviceptr_t source, size_t size, hipStream_t stream) {
  ENTER(CURRENT);
  return mock_copy(TO_HOST, (uint64_t)target, (uint64_t)source, size, stream);
}
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t target, hipDeviceptr_t source, size_t size, hipStream_t stream) {
  ENTER(CURRENT);
  return mock_copy(WITHIN_DEVICE, (uint64_t)target, (uint64_t)source, size, stream);
}
hipError_t hipMemsetD8Async(hipDeviceptr_t target, unsigned char value, size_t count, hipStream_t stream) {
  ENTER(CURRENT);
  return mock_fill((uint64_t)target, value, 1, count, stream);
}
hipError_t hipMemsetD16Async(hipDeviceptr_t target, unsigned short value, size_t count, hipStream_t stream) {
  ENTER(CURRENT);
  return mock_fill((uint64_t)target, value, 2, count, stream);
}
hipError_t hipMemsetD32Async(hipDeviceptr_t target, int value, size_t count, hipStream_t stream) {
  ENTER(CURRENT);
  return mock_fill((uint64_t)target, value, 4, count, stream);
}

// The real one ignores its options too.
hipError_t hipModuleLoadDataEx(hipModule_t* module, const void* image, unsigned count, hipJitOption* options,
                               void** values) {
  ENTER(CURRENT);
  REQUIRE(count == 0 || (options && values));
  return mock_load((void**)module, image, NULL, 0);
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  ENTER(CURRENT);
  return mock_function((void**)function, module, name);
}
hipError_t hipModuleUnload(hipModule_t module) {
  ENTER(CURRENT);
  return mock_unload(module);
}

hipError_t hipFuncGetAttribute(int* value, hipFunction_attribute attribute, hipFunction_t function) {
  ENTER(CURRENT);
  REQUIRE(is_live(function, "kernel") && attribute == HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  *value = ((struct kernel*)function)->static_shared;
  return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                 hipStream_t stream, void** parameters, void** extra) {
  ENTER(CURRENT);
  REQUIRE(!extra);
  return mock_launch(function, (unsigned[]){grid_x, grid_y, grid_z}, (unsigned[]){block_x, block_y, block_z}, shared,
                     stream, parameters);
}
