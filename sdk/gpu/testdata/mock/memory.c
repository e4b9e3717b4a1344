// Device memory, and pinned host memory.
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "mock.h"

struct block {
  struct object object;
  uint64_t address;
  size_t size;
  uint8_t* data;
  struct block* next;
};
static struct block *blocks, *pins;
// The bytes of blocks whose freeing is waiting for the GPU.
static size_t unfreed;

size_t mock_free_bytes(void) {
  size_t left = settings.memory - unfreed;
  for (struct block* b = blocks; b; b = b->next) left -= b->object.gpu == current_gpu ? b->size : 0;
  return left;
}

static struct block* add(struct block** list, const char* kind, uint64_t address, size_t size) {
  struct block* block = new_object(kind, sizeof *block);
  block->address = address, block->size = size, block->next = *list;
  return *list = block;
}

static struct block* take(struct block** list, uint64_t address) {
  while (*list && (*list)->address != address) list = &(*list)->next;
  struct block* block = *list;
  if (block) *list = block->next;
  return block;
}

int mock_alloc(uint64_t* address, size_t size) {
  // No process can map these addresses, and blocks lie far apart.
  static uint64_t next = 0x0d00000000000100;
  REQUIRE(size > 0);
  if (size > mock_free_bytes()) return vendor.out_of_memory;
  uint8_t* data = NULL;
  if (!settings.hollow) {
    data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED) return violation(vendor.out_of_memory, "the host cannot back %zu bytes", size);
    memset(data, 0xcd, size < (1 << 20) ? size : (1 << 20));
  }
  *address = next += 1ull << 40;
  add(&blocks, "memory", *address, size)->data = data;
  return 0;
}

int mock_free(uint64_t address) {
  struct block* block = take(&blocks, address);
  size_t size = block ? block->size : 0;
  unfreed += size;
  synchronize_gpu();  // Work that still names the block now strays.
  unfreed -= size;
  if (block && block->data) munmap(block->data, block->size);
  return destroy_object(block, "memory");
}

static struct block* holder(struct block* list, uint64_t address, size_t size) {
  while (list && (address - list->address > list->size || size > list->size - (address - list->address)))
    list = list->next;
  return list;
}

bool resolve(uint64_t address, size_t size, uint8_t** data) {
  struct block* block = holder(blocks, address, size);
  if (!is_live(block, "memory")) return false;
  if (data) *data = block->data ? block->data + (address - block->address) : NULL;
  return true;
}

uint64_t offset_in_block(uint64_t address) { return address - holder(blocks, address, 0)->address; }

enum pinning pinning_of(const void* host, size_t size) {
  uint64_t start = (uintptr_t)host;
  if (holder(pins, start, size)) return PINNED;
  for (struct block* pin = pins; pin; pin = pin->next) {
    if (start < pin->address + pin->size && pin->address < start + size) return PARTLY_PINNED;
  }
  return UNPINNED;
}

int mock_register(void* host, size_t size) {
  REQUIRE(host && size > 0);
  if (pinning_of(host, size) != UNPINNED) return vendor.already_registered;
  __atomic_fetch_or((uint8_t*)host + size - 1, 0, __ATOMIC_RELAXED);  // It must be writable.
  add(&pins, "pin", (uintptr_t)host, size);
  return 0;
}

int mock_unregister(void* host) {
  struct block* pin = take(&pins, (uintptr_t)host);
  synchronize_gpu();
  return destroy_object(pin, "pin");
}
