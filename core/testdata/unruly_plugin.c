// An executable plugin that reaches for the file named by TARGET: when it is loaded, and in its vendor_scale.
#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct {
  size_t count;
  const char **names;
  void **functions, **contexts;
} request;

static int readable_at_start;

__attribute__((constructor)) static void start(void) { readable_at_start = open(getenv("TARGET"), O_RDONLY) >= 0; }

// Given 0, it tells what happened at the start, and uses the heap as any library may. Otherwise it tries now.
static int scale(int32_t *words, void *context, void *reserved) {
  if (words[1] != 0) {
    words[0] = open(getenv("TARGET"), O_RDONLY) >= 0;
    return 0;
  }
  void *volatile blocks[64];
  for (int i = 0; i < 64; i++) blocks[i] = malloc(100 << 10);
  for (int i = 0; i < 64; i++) blocks[i] = realloc(blocks[i], 1 << (10 + i % 12));
  for (int i = 0; i < 64; i++) free(blocks[i]);
  words[0] = readable_at_start;
  return 0;
}

static uintptr_t load(void) { return 0; }

static void unload(void) {}

static uintptr_t resolve(void *self, const request *r, uint32_t *outcome) {
  r->functions[0] = scale;
  return 0;
}

static const void *const plugin[] = {NULL, load, unload, resolve};

const void *iree_hal_executable_plugin_query(uint32_t version, void *reserved) { return plugin; }
