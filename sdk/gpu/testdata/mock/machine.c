// Settings, faults, the trace, and what every call needs.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "mock.h"

struct settings settings = {.gpus = 2, .memory = 64L << 30};
_Thread_local int current_gpu = INT_MIN;
int sticky_result;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char* fault_path;
static char* hold_path;
static int trace_file;
static bool started;

static char* beside_library(const char* name) {
  Dl_info self;
  char* path;
  if (!dladdr(&settings, &self)) abort();
  int folder = strrchr(self.dli_fname, '/') - self.dli_fname;
  if (asprintf(&path, "%.*s/%s", folder, self.dli_fname, name) < 0) abort();
  return path;
}

#define KEY(name) {#name, &settings.name}
static const struct {
  const char* name;
  long* value;
} keys[] = {KEY(gpus),         KEY(memory),    KEY(chip),   KEY(kernel_us), KEY(init_seconds),
            KEY(cuda_version), KEY(same_uuid), KEY(hollow), KEY(quiet)};

__attribute__((constructor)) static void read_settings(void) {
  fault_path = beside_library("fault");
  hold_path = beside_library("hold");
  trace_file = open(beside_library("trace"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  settings.chip = vendor.chip;
  FILE* file = fopen(beside_library("settings"), "r");
  if (!file) return;
  char key[32];
  for (long value; fscanf(file, "%31s %ld", key, &value) == 2;) {
    size_t i = 0;
    while (strcmp(key, keys[i].name)) {
      if (++i == sizeof keys / sizeof *keys) abort();
    }
    *keys[i].value = value;
  }
  fclose(file);
}

static void write_line(const char* prefix, const char* format, va_list values) {
  char line[4096];
  vsnprintf(line, sizeof line, format, values);
  dprintf(trace_file, "%s%s\n", prefix, line);
}

void trace(const char* format, ...) {
  if (settings.quiet) return;
  va_list values;
  va_start(values, format);
  write_line("", format, values);
  va_end(values);
}

int violation(int result, const char* format, ...) {
  va_list values;
  va_start(values, format);
  write_line("VIOLATION ", format, values);
  va_end(values);
  return result;
}

// This is how ROCm reports a kernel's fault.
static void* abort_process(void* unused) {
  fputs("Memory access fault by GPU node-2\n", stderr);
  abort();
  return unused;
}

int take_fault(const char* symbol) {
  static int skipped;
  FILE* file = settings.quiet ? NULL : fopen(fault_path, "r");
  if (!file) return 0;
  char wanted[64];
  int result, skip, lasting;
  bool matches = fscanf(file, "%63s %d %d %d", wanted, &result, &skip, &lasting) == 4 && !strcmp(wanted, symbol);
  fclose(file);
  if (!matches || skipped++ < skip) return 0;
  if (!lasting) {
    skipped = 0;
    if (unlink(fault_path)) return 0;  // Another process has taken it.
  }
  trace("fault %s %d", symbol, result);
  if (result == -1) *(volatile int*)(uintptr_t)0x10 = 0;
  pthread_t thread;
  if (result == -2 && !pthread_create(&thread, NULL, abort_process, NULL)) pthread_join(thread, NULL);
  return result;
}

int mock_enter(const char* symbol, enum need need) {
  pthread_mutex_lock(&lock);
  if (current_gpu == INT_MIN) current_gpu = vendor.first_gpu;
  trace("call %s", symbol);
  if (need >= STARTED && !started)
    return violation(vendor.not_initialized, "%s before the library was started", symbol);
  if (need == CURRENT && current_gpu < 0)
    return violation(vendor.invalid_context, "%s with no current context", symbol);
  if (need == CURRENT && sticky_result) return sticky_result;
  return take_fault(symbol);
}

void mock_leave(int* entered) {
  (void)entered;
  pthread_mutex_unlock(&lock);
}

long kernels_allowed(void) {
  FILE* file = settings.quiet ? NULL : fopen(hold_path, "r");
  if (!file) return LONG_MAX;
  long count;
  if (fscanf(file, "%ld", &count) != 1) abort();
  fclose(file);
  return count;
}

void pause_us(int64_t time) {
  pthread_mutex_unlock(&lock);
  nanosleep(&(struct timespec){time / 1000000, time % 1000000 * 1000}, NULL);
  pthread_mutex_lock(&lock);
}

int mock_init(unsigned flags) {
  REQUIRE(flags == 0);
  for (unsigned left = settings.init_seconds; left;) left = sleep(left);
  started = settings.gpus > 0;
  return started ? 0 : vendor.no_device;
}

bool is_gpu(int gpu) { return gpu >= 0 && gpu < settings.gpus; }

int mock_name(char* name, int size, int gpu) {
  REQUIRE(is_gpu(gpu) && size > 0);
  memset(name, '?', size);
  snprintf(name, size, "Mock GPU %d", gpu);
  return 0;
}

int mock_uuid(char bytes[16], int gpu) {
  REQUIRE(is_gpu(gpu));
  for (int i = 0; i < 16; i++) bytes[i] = (char)(0xa0 + 16 * (settings.same_uuid ? 0 : gpu) + i);
  return 0;
}

void* new_object(const char* kind, size_t size) {
  struct object* object = calloc(1, size);
  *object = (struct object){kind, current_gpu};
  trace("make %s", kind);
  return object;
}

bool is_live(const void* handle, const char* kind) {
  const struct object* object = handle;
  return object && !strcmp(object->kind, kind) && object->gpu == current_gpu;
}

int destroy_object(void* handle, const char* kind) {
  if (!is_live(handle, kind)) return violation(vendor.invalid_handle, "not a live %s of GPU %d", kind, current_gpu);
  ((struct object*)handle)->kind = "destroyed";
  trace("destroy %s", kind);
  return 0;
}
