// A strict stand-in for a GPU library. hip.c and cuda.c put the vendors' own prototypes in front of it.
//
// Device addresses are not host addresses. Queued work runs only once it has been waited for, so a missing wait gives
// stale data. Fills and copies on different streams must not share bytes that one of them writes. Freeing, unpinning
// and unloading wait for every stream.
// Kernels are checked against their image's metadata, and a few run as twins in C.
//
// It is steered by files beside the library, so each copy of the library is a machine of its own:
//   settings  lines of "KEY NUMBER", for the keys of struct settings
//   fault     "SYMBOL RESULT SKIP LASTING": after SKIP calls SYMBOL gives RESULT, once or from then on.
//             The result -1 is a crash, and -2 an abort on a thread of the library.
//             The symbol "kernel" is a fault in a running kernel, which sticks.
//   hold      "COUNT": while it exists, no kernel ends after the first COUNT
//   trace     what it was asked to do; a misuse is a line that starts with VIOLATION
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct settings {
  long gpus, memory, chip;  // The chip is 942 for gfx942, or 90 for sm_90.
  long kernel_us;           // How long each kernel takes.
  long init_seconds;        // How long the library takes to start.
  long cuda_version;        // Such as 12020, or 0 for the header's.
  long same_uuid;
  long hollow;  // Check ranges, but keep no data.
  long quiet;   // For benchmarks: trace only violations, and take no faults.
};
extern struct settings settings;

// What hip.c or cuda.c supplies, from its header.
struct vendor {
  int invalid_value, out_of_memory, not_initialized, no_device, invalid_context, invalid_handle;
  int invalid_image, wrong_chip, not_found, not_ready, illegal_address, already_registered;
  long chip;
  int first_gpu;  // The GPU that is current on a new thread, or -1.
  unsigned shared_limit, shared_without_asking;
  uint64_t grid_threads_limit;
};
extern const struct vendor vendor;

enum {
  GRID_X_LIMIT = 0x7fffffff,
  GRID_YZ_LIMIT = 65535,
  BLOCK_LIMIT = 1024,
  BLOCK_Z_LIMIT = 64,
  MULTIPROCESSORS = 132
};
enum { MAX_ARGUMENTS = 128 };

// ENTER starts each entry point. It takes the lock until the function returns.
enum need { NOTHING, STARTED, CURRENT };
#define ENTER(need)                                                              \
  __attribute__((cleanup(mock_leave))) int entered = mock_enter(__func__, need); \
  if (entered) return entered
int mock_enter(const char* symbol, enum need need);
void mock_leave(int* entered);
void trace(const char* format, ...) __attribute__((format(printf, 1, 2)));
int violation(int result, const char* format, ...) __attribute__((format(printf, 2, 3)));
#define REQUIRE(condition) \
  if (!(condition)) return violation(vendor.invalid_value, "%s needs %s", __func__, #condition)

// machine.c
extern _Thread_local int current_gpu;
extern int sticky_result;
int take_fault(const char* symbol);
// Returns how many kernels may end, of all that the library is ever given.
long kernels_allowed(void);
// Sleeps without the lock, so that other threads can call meanwhile.
void pause_us(int64_t time);
int mock_init(unsigned flags);
int mock_name(char* name, int size, int gpu);
int mock_uuid(char bytes[16], int gpu);
bool is_gpu(int gpu);

// Every handle starts with this. None is ever freed, so that a stale one is noticed.
struct object {
  const char* kind;
  int gpu;
};
void* new_object(const char* kind, size_t size);
bool is_live(const void* handle, const char* kind);
int destroy_object(void* handle, const char* kind);

// memory.c
int mock_alloc(uint64_t* address, size_t size);
int mock_free(uint64_t address);
size_t mock_free_bytes(void);
int mock_register(void* host, size_t size);
int mock_unregister(void* host);
// Tells whether a range lies in one block of the current GPU, and if so where its data is, which is null if hollow.
bool resolve(uint64_t address, size_t size, uint8_t** data);
uint64_t offset_in_block(uint64_t address);
enum pinning { UNPINNED, PINNED, PARTLY_PINNED };
enum pinning pinning_of(const void* host, size_t size);

// image.c
struct kernel {
  struct object object;
  struct module* module;
  char name[256];
  unsigned arguments, sizes[MAX_ARGUMENTS];
  unsigned block[3], static_shared, dynamic_limit;
};
int mock_load(void** module, const void* image, char* log, size_t log_size);
int mock_unload(void* module);
int mock_function(void** kernel, void* module, const char* name);

// twins.c
// Runs the twin of a kernel, if it has one. The result is false if it strays from its memory.
bool run_twin(const struct kernel* kernel, const unsigned grid[3], const uint64_t* arguments);

// stream.c
enum direction { TO_DEVICE, TO_HOST, WITHIN_DEVICE };
int mock_stream_create(void** stream);
int mock_stream_synchronize(void* stream);
// Waits for all that is queued on the current GPU.
void synchronize_gpu(void);
int mock_stream_destroy(void* stream);
int mock_event_create(void** event, bool sleeps);
int mock_event_record(void* event, void* stream);
int mock_event_query(void* event);
int mock_event_synchronize(void* event);
int mock_copy(enum direction direction, uint64_t target, uint64_t source, size_t size, void* stream);
int mock_fill(uint64_t target, uint32_t pattern, size_t width, size_t count, void* stream);
int mock_launch(void* kernel, const unsigned grid[3], const unsigned block[3], unsigned shared, void* stream,
                void** parameters);
