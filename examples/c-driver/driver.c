/* A whole driver, for a simulated chip with memory of its own and six built-in kernels.
 * An executable is text that names the kernel of each export, one to a line. The guide is docs/c-drivers.md. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ireerun_driver.h"

#ifdef _WIN32
#include <malloc.h>
#define aligned_alloc(alignment, size) _aligned_malloc(size, alignment)
#define aligned_free _aligned_free
#else
#define aligned_free free
#endif

/* ---- The chip. A real driver calls its vendor's library instead. ---- */

enum { SCALE_ADD, REVERSE, MARK, SCATTER, CHURN, FAIL, KERNEL_COUNT };

/* These are the conformance suite's kernels, as sdk/conformance/kernels/kernels.mlir defines them. */
static const struct kernel {
  const char *name;
  uint32_t constant_count, binding_count;
} kernels[KERNEL_COUNT] = {{"scale_add", 2, 3}, {"reverse", 0, 2}, {"mark", 0, 1}, {"scatter", 8, 8}, {"churn", 1, 1}, {"fail", 1, 1}};

static uint8_t *bytes_of(ireerun_range range) {
  return range.memory ? (uint8_t *)range.memory + range.offset : range.host;
}

/* Runs workgroup number i, counting with X fastest. Returns 0 if the kernel faults. */
static int run_workgroup(int kernel, const ireerun_command *dispatch, uint64_t i) {
  const uint32_t *constants = dispatch->constants;
  const uint32_t width = dispatch->grid[0];
  const uint64_t x = i % width;
  const uint64_t words_used = kernel == MARK ? i + 1 : width;
  uint32_t *words[8];
  for (uint32_t n = 0; n < kernels[kernel].binding_count; n++) {
    if (dispatch->bindings[n].length / 4 < words_used) return 0;
    words[n] = (uint32_t *)bytes_of(dispatch->bindings[n]);
  }
  switch (kernel) {
  case SCALE_ADD:
    words[2][x] = words[0][x] * constants[0] + words[1][x] + constants[1];
    return 1;
  case REVERSE:
    words[1][x] = words[0][width - 1 - x] + 1;
    return 1;
  case MARK:
    words[0][i] += i + 1;
    return 1;
  case SCATTER:
    for (int n = 0; n < 8; n++) words[n][x] = constants[n];
    return 1;
  case CHURN: {
    uint32_t word = x + 1;
    for (uint32_t round = 0; round < constants[0]; round++) word = (word ^ word >> 15) * 747796405u;
    words[0][x] = word;
    return 1;
  }
  default:
    return 0;
  }
}

/* ---- The device ---- */

enum { MAX_EXPORTS = 64 };

struct device {
  uint64_t capacity;
  volatile ireerun_lane *lane;
};

struct executable {
  int kernels[MAX_EXPORTS];
};

static int find_kernel(const uint8_t *name, size_t length) {
  for (int kernel = 0; kernel < KERNEL_COUNT; kernel++) {
    if (strlen(kernels[kernel].name) == length && memcmp(kernels[kernel].name, name, length) == 0) return kernel;
  }
  return -1;
}

static ireerun_code load(void *device, const ireerun_source *source, ireerun_executable *out, ireerun_error *error) {
  (void)device;
  struct executable parsed = {{0}};
  for (uint64_t at = 0; at < source->length;) {
    const uint8_t *line = source->data + at;
    const uint8_t *end = memchr(line, '\n', source->length - at);
    const int kernel = end ? find_kernel(line, end - line) : -1;
    if (kernel < 0) return ireerun_fail(error, IREERUN_INVALID_ARGUMENT, "line %u names no kernel", out->export_count + 1);
    if (out->export_count == MAX_EXPORTS) return ireerun_fail(error, IREERUN_OUT_OF_RANGE, "over %d exports", MAX_EXPORTS);
    parsed.kernels[out->export_count++] = kernel;
    at += end - line + 1;
  }
  out->handle = malloc(sizeof parsed);
  if (!out->handle) return ireerun_fail(error, IREERUN_RESOURCE_EXHAUSTED, "no memory for the executable");
  memcpy(out->handle, &parsed, sizeof parsed);
  return IREERUN_OK;
}

static void describe_export(void *device, void *handle, uint32_t index, ireerun_export *out) {
  (void)device;
  const struct executable *executable = handle;
  const struct kernel *kernel = &kernels[executable->kernels[index]];
  out->name = kernel->name;
  out->constant_count = kernel->constant_count;
  out->binding_count = kernel->binding_count;
}

/* ireerun keeps the total within memory_bytes, unless the user raises the device's memory_limit. */
static ireerun_code allocate(void *handle, uint64_t length, void **memory, ireerun_error *error) {
  const struct device *device = handle;
  if (length <= device->capacity) *memory = aligned_alloc(256, (length + 255) / 256 * 256);
  if (!*memory) return ireerun_fail(error, IREERUN_RESOURCE_EXHAUSTED, "the chip has no room for %" PRIu64 " bytes", length);
  return IREERUN_OK;
}

static void release(void *device, void *memory) {
  (void)device;
  aligned_free(memory);
}

static void unload(void *device, void *executable) {
  (void)device;
  free(executable);
}

static void fill(const ireerun_command *command) {
  uint8_t *target = bytes_of(command->target);
  for (uint64_t at = 0; at < command->target.length; at += command->pattern_size) {
    memcpy(target + at, &command->pattern, command->pattern_size);
  }
}

static ireerun_code dispatch(const ireerun_command *command, const volatile uint32_t *cancel, ireerun_error *error) {
  const struct executable *executable = command->executable;
  const uint64_t workgroups = (uint64_t)command->grid[0] * command->grid[1] * command->grid[2];
  for (uint64_t i = 0; i < workgroups && !*cancel; i++) {
    if (!run_workgroup(executable->kernels[command->export_index], command, i)) {
      return ireerun_fail(error, IREERUN_OUT_OF_RANGE, "the kernel used memory outside its bindings");
    }
  }
  return IREERUN_OK;
}

/* A barrier needs nothing, because each command is complete before the next starts. */
static ireerun_code execute(void *handle, const ireerun_submission *work, ireerun_error *error) {
  const struct device *device = handle;
  ireerun_code code = IREERUN_OK;
  for (uint32_t i = 0; i < work->command_count && code == IREERUN_OK && !*work->cancel; i++) {
    const ireerun_command *command = work->commands[i];
    device->lane->command = i + 1; /* The host reads this after a crash or a timeout, */
    error->command = i + 1;        /* and this after an error. */
    switch (command->kind) {
    case IREERUN_FILL:
      fill(command);
      break;
    case IREERUN_COPY:
      memcpy(bytes_of(command->target), bytes_of(command->source), command->target.length);
      break;
    case IREERUN_DISPATCH:
      code = dispatch(command, work->cancel, error);
      break;
    }
  }
  device->lane->command = 0;
  return code;
}

/* ---- The driver ---- */

static const char chip_name[] = "Slate 1 (simulated)";
static const char *const ids[] = {"slate", NULL};
static const char *const formats[] = {"slate-text-v1", NULL};
static const ireerun_option options[] = {{"memory", IREERUN_OPTION_SIZE, "256MiB", "how much memory the chip has"}};

static ireerun_code list_devices(const ireerun_settings *settings, ireerun_listings *out, ireerun_error *error) {
  (void)settings;
  (void)error;
  out->count = 1;
  strcpy(out->items[0].path, "0");
  strcpy(out->items[0].name, chip_name);
  return IREERUN_OK;
}

static ireerun_code open_device(const ireerun_settings *settings, ireerun_device *out, ireerun_error *error) {
  static struct device device; /* A process opens only one. */
  if (settings->path[0] && strcmp(settings->path, "0") != 0) {
    return ireerun_fail(error, IREERUN_NOT_FOUND, "there is no chip \"%s\", only slate://0", settings->path);
  }
  device.capacity = strtoull(settings->options[0], NULL, 10);
  device.lane = &settings->lanes[0];
  *out = (ireerun_device){
      .handle = &device,
      .name = chip_name,
      .architecture = "slate1",
      .ids = ids,
      .formats = formats,
      .limits = {.grid = {1 << 20, 1 << 10, 1 << 10}},
      .load = load,
      .describe_export = describe_export,
      .unload = unload,
      .execute = execute,
      .allocate = allocate,
      .release = release,
      .memory_bytes = device.capacity,
  };
  return IREERUN_OK;
}

/* The simulated chip needs no file and no system call. Having this function is what allows a sandbox. */
static void needs(const ireerun_settings *settings, ireerun_needs *out) {
  out->memory = strtoull(settings->options[0], NULL, 10); /* Its memory is really the process's. */
}

const ireerun_driver *ireerun_driver_entry(uint32_t newest) {
  (void)newest;
  static const ireerun_driver driver = {
      .size = sizeof driver,
      .version = IREERUN_VERSION,
      .name = "slate",
      .release = "1.0.0",
      .summary = "An example in C that simulates an accelerator",
      .options = options,
      .option_count = sizeof options / sizeof options[0],
      .list = list_devices,
      .open = open_device,
      .needs = needs,
  };
  return &driver;
}
