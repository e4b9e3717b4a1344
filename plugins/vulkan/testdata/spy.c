// Stands in for Vulkan's loader, and passes every call on to it. It counts some, and fails some on request.
//
// The counts and the requests are in the file that VULKAN_SPY names, which the test or the benchmark makes.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <vulkan/vulkan.h>

static struct {
  // Bytes of all allocations, imported ones too.
  _Atomic int64_t held, peak;
  _Atomic int64_t recordings;
  // Submissions that have not been waited for.
  _Atomic int64_t in_flight, most_in_flight;
  // Bytes that pipeline caches started with.
  _Atomic int64_t cached;
  // Requests: fail allocations of this many bytes or more, and lose the device at the next wait.
  _Atomic int64_t refuse_from, lose_device;
} *shared;

enum { MOST_ALLOCATIONS = 4096 };
static struct {
  VkDeviceMemory memory;
  int64_t size;
} allocations[MOST_ALLOCATIONS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static PFN_vkGetInstanceProcAddr real_GetInstanceProcAddr;
static PFN_vkGetDeviceProcAddr real_GetDeviceProcAddr;
static PFN_vkAllocateMemory real_AllocateMemory;
static PFN_vkFreeMemory real_FreeMemory;
static PFN_vkBeginCommandBuffer real_BeginCommandBuffer;
static PFN_vkQueueSubmit real_QueueSubmit;
static PFN_vkWaitForFences real_WaitForFences;
static PFN_vkCreatePipelineCache real_CreatePipelineCache;

__attribute__((constructor)) static void start(void) {
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("VULKAN_SPY"), O_RDWR), 0);
  void *loader = dlopen("libvulkan.so.1", RTLD_NOW);
  if (shared == MAP_FAILED || !loader) abort();
  real_GetInstanceProcAddr = (PFN_vkGetInstanceProcAddr)dlsym(loader, "vkGetInstanceProcAddr");
}

static void add(_Atomic int64_t *count, _Atomic int64_t *most, int64_t amount) {
  int64_t now = *count += amount;
  if (now > *most) *most = now;
}

// Gives the entry of one allocation to another. A free entry has a null one.
static void replace_allocation(VkDeviceMemory old, VkDeviceMemory new, int64_t size) {
  pthread_mutex_lock(&lock);
  int i = 0;
  while (allocations[i].memory != old) {
    if (++i == MOST_ALLOCATIONS) abort();
  }
  add(&shared->held, &shared->peak, size - allocations[i].size);
  allocations[i].memory = new;
  allocations[i].size = size;
  pthread_mutex_unlock(&lock);
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info, const VkAllocationCallbacks *callbacks,
                               VkDeviceMemory *memory) {
  int64_t size = (int64_t)info->allocationSize;
  if (shared->refuse_from && size >= shared->refuse_from) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  VkResult result = real_AllocateMemory(device, info, callbacks, memory);
  if (result == VK_SUCCESS) replace_allocation(VK_NULL_HANDLE, *memory, size);
  return result;
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *callbacks) {
  replace_allocation(memory, VK_NULL_HANDLE, 0);
  real_FreeMemory(device, memory, callbacks);
}

static VkResult BeginCommandBuffer(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info) {
  shared->recordings++;
  return real_BeginCommandBuffer(commands, info);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
  add(&shared->in_flight, &shared->most_in_flight, 1);
  return real_QueueSubmit(queue, count, infos, fence);
}

static VkResult WaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all, uint64_t timeout) {
  VkResult result = real_WaitForFences(device, count, fences, all, timeout);
  shared->in_flight--;
  if (!shared->lose_device) return result;
  shared->lose_device = 0;
  return VK_ERROR_DEVICE_LOST;
}

static VkResult CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info, const VkAllocationCallbacks *callbacks,
                                    VkPipelineCache *cache) {
  shared->cached += (int64_t)info->initialDataSize;
  return real_CreatePipelineCache(device, info, callbacks, cache);
}

#define WATCH(function)                          \
  if (real && !strcmp(name, "vk" #function)) {   \
    real_##function = (PFN_vk##function)real;    \
    return (PFN_vkVoidFunction)function;         \
  }

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
  PFN_vkVoidFunction real = real_GetDeviceProcAddr(device, name);
  WATCH(AllocateMemory)
  WATCH(FreeMemory)
  WATCH(BeginCommandBuffer)
  WATCH(QueueSubmit)
  WATCH(WaitForFences)
  WATCH(CreatePipelineCache)
  return real;
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
  PFN_vkVoidFunction real = real_GetInstanceProcAddr(instance, name);
  WATCH(GetDeviceProcAddr)
  return real;
}
