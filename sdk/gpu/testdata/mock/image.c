// Reads kernels' signatures from AMD code objects and from PTX.
#define _GNU_SOURCE
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mock.h"

struct module {
  struct object object;
  size_t count;
  struct kernel* kernels;
};

static struct kernel* add_kernel(struct module* module) {
  module->kernels = realloc(module->kernels, ++module->count * sizeof *module->kernels);
  struct kernel* kernel = &module->kernels[module->count - 1];
  *kernel = (struct kernel){
      .object = {"kernel", current_gpu}, .module = module, .dynamic_limit = vendor.shared_without_asking};
  return kernel;
}

// A value of MessagePack. For an array or a map, number is how many items or pairs follow.
struct item {
  enum { NUMBER, TEXT, ARRAY, MAP } kind;
  uint64_t number;
  const char* text;
};

static uint64_t big_endian(const uint8_t** at, int bytes) {
  uint64_t value = 0;
  while (bytes--) value = value << 8 | *(*at)++;
  return value;
}

static struct item next_item(const uint8_t** at) {
  uint8_t tag = *(*at)++;
  if (tag < 0x80) return (struct item){NUMBER, tag, NULL};
  if (tag < 0xa0) return (struct item){tag < 0x90 ? MAP : ARRAY, tag & 15, NULL};
  if (tag == 0xc2 || tag == 0xc3) return (struct item){NUMBER, tag & 1, NULL};
  if (tag >= 0xcc && tag <= 0xcf) return (struct item){NUMBER, big_endian(at, 1 << (tag - 0xcc)), NULL};
  if (tag == 0xdc || tag == 0xde) return (struct item){tag == 0xdc ? ARRAY : MAP, big_endian(at, 2), NULL};
  if (tag >= 0xc0 && tag != 0xd9 && tag != 0xda) abort();
  struct item text = {TEXT, tag < 0xc0 ? tag & 31u : big_endian(at, 1 << (tag - 0xd9)), NULL};
  text.text = (const char*)*at;
  *at += text.number;
  return text;
}

static void skip_item(const uint8_t** at) {
  struct item item = next_item(at);
  for (uint64_t n = item.kind == MAP ? 2 * item.number : item.kind == ARRAY ? item.number : 0; n; n--) skip_item(at);
}

static bool is(struct item item, const char* text) {
  return item.number == strlen(text) && !memcmp(item.text, text, item.number);
}

#define EACH(at) for (uint64_t left = next_item(at).number; left; left--)

static void read_argument(const uint8_t** at, struct kernel* kernel) {
  unsigned size = 0;
  bool hidden = false;  // The runtime supplies those.
  EACH (at) {
    struct item key = next_item(at);
    if (is(key, ".size"))
      size = next_item(at).number;
    else if (is(key, ".value_kind"))
      hidden = !strncmp(next_item(at).text, "hidden_", 7);
    else
      skip_item(at);
  }
  if (!hidden) kernel->sizes[kernel->arguments++] = size;
}

static void read_kernel(const uint8_t** at, struct kernel* kernel) {
  EACH (at) {
    struct item key = next_item(at);
    if (is(key, ".name")) {
      struct item name = next_item(at);
      snprintf(kernel->name, sizeof kernel->name, "%.*s", (int)name.number, name.text);
    } else if (is(key, ".args")) {
      EACH (at) read_argument(at, kernel);
    } else if (is(key, ".reqd_workgroup_size")) {
      EACH (at) kernel->block[3 - left] = next_item(at).number;
    } else if (is(key, ".group_segment_fixed_size")) {
      kernel->static_shared = next_item(at).number;
    } else {
      skip_item(at);
    }
  }
}

static void read_metadata(const uint8_t* at, struct module* module) {
  EACH (&at) {
    struct item key = next_item(&at);
    if (is(key, "amdhsa.kernels")) {
      EACH (&at) read_kernel(&at, add_kernel(module));
    } else {
      skip_item(&at);
    }
  }
}

static int read_code_object(const uint8_t* image, struct module* module) {
  enum { NT_AMDGPU_METADATA = 32, MACH_GFX942 = 0x4c };
  REQUIRE((uintptr_t)image % 8 == 0);
  const Elf64_Ehdr* header = (const void*)image;
  if (header->e_machine != EM_AMDGPU) return vendor.invalid_image;
  if ((header->e_flags & 0xff) != MACH_GFX942 || settings.chip != 942) return vendor.wrong_chip;
  const Elf64_Shdr* sections = (const void*)(image + header->e_shoff);
  for (int i = 0; i < header->e_shnum; i++) {
    const Elf64_Nhdr* note = (const void*)(image + sections[i].sh_offset);
    if (sections[i].sh_type != SHT_NOTE || note->n_type != NT_AMDGPU_METADATA) continue;
    read_metadata((const uint8_t*)(note + 1) + (note->n_namesz + 3) / 4 * 4, module);
  }
  return 0;
}

static int read_ptx(const char* text, struct module* module, char* log, size_t log_size) {
  // Whatever followed the text in memory would show here, were the NUL missing.
  size_t length = strlen(text);
  while (length && text[length - 1] == '\n') length--;
  if (!strstr(text, "\n.version ") || text[length - 1] != '}') {
    snprintf(log, log_size, "ptxas fatal: this is not whole PTX");
    return vendor.invalid_image;
  }
  struct kernel* kernel = NULL;
  char *copy = strdup(text), *rest = copy;
  long chip = 0;
  for (char* line; (line = strsep(&rest, "\n"));) {
    unsigned bits;
    sscanf(line, ".target sm_%ld", &chip);
    if (!strncmp(line, ".visible .entry ", 16)) sscanf(line + 16, "%255[^(]", (kernel = add_kernel(module))->name);
    if (!kernel) continue;
    if (!strncmp(line, "\t.param ", 8) && strstr(line, kernel->name) && sscanf(line + 8, ".%*c%u", &bits) == 1) {
      kernel->sizes[kernel->arguments++] = bits / 8;
    }
    sscanf(line, ".%*3[maxreq]ntid %u, %u, %u", &kernel->block[0], &kernel->block[1], &kernel->block[2]);
  }
  free(copy);
  return chip > settings.chip ? vendor.wrong_chip : 0;
}

int mock_load(void** handle, const void* image, char* log, size_t log_size) {
  struct module* module = new_object("module", sizeof *module);
  bool is_elf = !strncmp(image, ELFMAG, SELFMAG);
  int result = is_elf ? read_code_object(image, module) : read_ptx(image, module, log, log_size);
  if (result)
    destroy_object(module, "module");
  else
    *handle = module;
  return result;
}

int mock_function(void** kernel, void* handle, const char* name) {
  REQUIRE(is_live(handle, "module"));
  struct module* module = handle;
  for (size_t i = 0; i < module->count; i++) {
    if (strcmp(module->kernels[i].name, name)) continue;
    *kernel = &module->kernels[i];
    return 0;
  }
  return vendor.not_found;
}

int mock_unload(void* module) {
  int result = destroy_object(module, "module");
  synchronize_gpu();  // A kernel of the module that is still queued now fails.
  return result;
}
