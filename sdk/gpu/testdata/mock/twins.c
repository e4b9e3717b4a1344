// What the kernels of the test modules and of the conformance suite do. Any other kernel does nothing here.
#include <string.h>

#include "mock.h"

static bool strayed;

// Returns a word of device memory.
static uint32_t* word(uint64_t address, uint64_t index) {
  static uint32_t nowhere;
  uint8_t* data = NULL;
  strayed |= !resolve(address, 4 * index + 4, &data);
  return data ? (uint32_t*)data + index : &nowhere;
}

struct workgroup {
  const uint64_t* args;
  const unsigned* grid;
  uint64_t x, y, z;
};

static void add(struct workgroup w) { *word(w.args[1], w.x) = *word(w.args[0], w.x) + w.args[2]; }

static void mark_rows(struct workgroup w) { *word(w.args[0], w.y) = w.y; }

static void scale_add(struct workgroup w) {
  *word(w.args[2], w.x) = *word(w.args[0], w.x) * w.args[3] + *word(w.args[1], w.x) + w.args[4];
}

static void reverse(struct workgroup w) { *word(w.args[1], w.x) = *word(w.args[0], w.grid[0] - 1 - w.x) + 1; }

static void mark(struct workgroup w) {
  uint64_t i = (w.z * w.grid[1] + w.y) * w.grid[0] + w.x;
  *word(w.args[0], i) += i + 1;
}

static void scatter(struct workgroup w) {
  for (int n = 0; n < 8; n++) *word(w.args[n], w.x) = w.args[8 + n];
}

static void churn(struct workgroup w) {
  uint32_t value = w.x + 1;
  for (uint64_t round = 0; round < w.args[1]; round++) value = (value ^ value >> 15) * 747796405;
  *word(w.args[0], w.x) = value;
}

// This one strays on purpose.
static void fail(struct workgroup w) {
  *word(w.args[0], (1ull << w.args[1]) - 1) = w.args[1];
  if (strayed) sticky_result = vendor.illegal_address;
  strayed = false;
}

#define TWIN(name) {#name, name}
static const struct {
  const char* name;
  void (*run)(struct workgroup);
} twins[] = {TWIN(add),  TWIN(mark_rows), TWIN(scale_add), TWIN(reverse),
             TWIN(mark), TWIN(scatter),   TWIN(churn),     TWIN(fail)};

bool run_twin(const struct kernel* kernel, const unsigned grid[3], const uint64_t* arguments) {
  for (size_t i = 0; i < sizeof twins / sizeof *twins; i++) {
    if (strcmp(kernel->name, twins[i].name)) continue;
    struct workgroup w = {.args = arguments, .grid = grid};
    for (w.z = 0; w.z < grid[2]; w.z++) {
      for (w.y = 0; w.y < grid[1]; w.y++) {
        for (w.x = 0; w.x < grid[0]; w.x++) twins[i].run(w);
      }
    }
  }
  return !strayed;
}
