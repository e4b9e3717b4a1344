/* The example driver, altered by statements that a test gives as macros. Each runs after the example's own function,
 * can use that function's arguments, and may return. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "example.h"

#include "alterations.h"

/* Nothing is mapped at this address. */
#define WILD ((void *)4096)

__attribute__((unused)) static void *crash(void *argument) {
  *(volatile int *)WILD = 1;
  return argument;
}

__attribute__((unused)) static void hang(void) {
  for (;;) pause();
}

__attribute__((unused)) static ireerun_code start_nothing(void *device, const ireerun_submission *work, ireerun_error *error) {
  (void)device;
  (void)work;
  (void)error;
  return IREERUN_OK;
}

__attribute__((unused)) static ireerun_code decline_pin(void *device, uint8_t *block, uint64_t length, ireerun_error *error) {
  (void)device;
  (void)block;
  (void)length;
  (void)error;
  return IREERUN_DECLINED;
}

__attribute__((constructor)) static void construct(void) { IN_CONSTRUCTOR; }

static ireerun_code altered_load(void *device, const ireerun_source *source, ireerun_executable *out, ireerun_error *error) {
  const ireerun_code code = load(device, source, out, error);
  IN_LOAD;
  return code;
}

static void altered_describe_export(void *device, void *executable, uint32_t index, ireerun_export *out) {
  describe_export(device, executable, index, out);
  IN_DESCRIBE_EXPORT;
}

static ireerun_code altered_allocate(void *device, uint64_t length, void **memory, ireerun_error *error) {
  const ireerun_code code = allocate(device, length, memory, error);
  IN_ALLOCATE;
  return code;
}

/* The statement runs for a submission that ends in a dispatch, with the lane at that command. */
static ireerun_code altered_execute(void *device, const ireerun_submission *work, ireerun_error *error) {
  const ireerun_code code = execute(device, work, error);
  volatile ireerun_lane *lane = ((struct device *)device)->lane;
  if (work->commands[work->command_count - 1]->kind == IREERUN_DISPATCH) {
    lane->command = work->command_count;
    IN_EXECUTE;
    lane->command = 0;
  }
  return code;
}

static ireerun_code altered_list(const ireerun_settings *settings, ireerun_listings *out, ireerun_error *error) {
  const ireerun_code code = list_devices(settings, out, error);
  IN_LIST;
  return code;
}

static ireerun_code altered_open(const ireerun_settings *settings, ireerun_device *out, ireerun_error *error) {
  const ireerun_code code = open_device(settings, out, error);
  out->load = altered_load;
  out->describe_export = altered_describe_export;
  out->allocate = altered_allocate;
  out->execute = altered_execute;
  IN_OPEN;
  return code;
}

static void altered_needs(const ireerun_settings *settings, ireerun_needs *out) {
  needs(settings, out);
  IN_NEEDS;
}

const ireerun_driver *ireerun_driver_entry(uint32_t newest) {
  static ireerun_driver driver;
  ireerun_driver *out = &driver;
  *out = *example_entry(newest);
  out->list = altered_list;
  out->open = altered_open;
  out->needs = altered_needs;
  IN_ENTRY;
  return out;
}
