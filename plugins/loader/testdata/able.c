/* The example's chip with the optional abilities that the variable ABILITIES names. It says when each is first used,
 * and aborts if the loader breaks a promise of the header. */
#define _POSIX_C_SOURCE 200809L
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

#include "example.h"

enum { STREAMS = 3, MOST_QUEUED_COMMANDS = 1000, PAGE = 4096 };

#define REPORT_USE(name)                                                    \
  do {                                                                      \
    static atomic_flag used = ATOMIC_FLAG_INIT;                             \
    if (!atomic_flag_test_and_set(&used)) fputs("used " name "\n", stderr); \
  } while (0)

static int has(const char *ability) { return strstr(getenv("ABILITIES"), ability) != NULL; }

/* Objects that have been made and not yet given back. */
static atomic_int live;

/* ---- Streams: a thread for each, which stands for a queue of the chip's ---- */

struct job {
  const ireerun_submission *work;
  ireerun_code code;
  ireerun_error error;
};

static struct stream {
  struct device chip;
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  struct job jobs[IREERUN_STREAM_DEPTH];
  unsigned started, done, finished;
} streams[STREAMS];

static void *run_stream(void *argument) {
  struct stream *s = argument;
  pthread_mutex_lock(&s->mutex);
  for (;;) {
    while (s->done == s->started) pthread_cond_wait(&s->changed, &s->mutex);
    struct job *job = &s->jobs[s->done % IREERUN_STREAM_DEPTH];
    pthread_mutex_unlock(&s->mutex);
    job->code = execute(&s->chip, job->work, &job->error);
    pthread_mutex_lock(&s->mutex);
    s->done++;
    pthread_cond_broadcast(&s->changed);
  }
  return NULL;
}

/* Keeps the number of a recording's commands, which must be the same each time. */
static void keep(const ireerun_submission *work) {
  if (!work->kept) return;
  if (*work->kept) {
    REPORT_USE("kept");
    assert(*(uint32_t *)*work->kept == work->command_count);
    return;
  }
  *work->kept = malloc(sizeof(uint32_t));
  *(uint32_t *)*work->kept = work->command_count;
  live++;
}

static void forget(void *device, void *kept) {
  (void)device;
  REPORT_USE("forget");
  free(kept);
  live--;
}

static ireerun_code start(void *device, const ireerun_submission *work, ireerun_error *error) {
  (void)device;
  (void)error;
  if (work->command_count > MOST_QUEUED_COMMANDS) {
    REPORT_USE("declining");
    return IREERUN_DECLINED;
  }
  keep(work);
  struct stream *s = &streams[work->stream];
  if (work->stream > 0) REPORT_USE("another stream");
  if (s->started > s->finished) REPORT_USE("starting ahead");
  pthread_mutex_lock(&s->mutex);
  assert(s->started - s->finished < IREERUN_STREAM_DEPTH);
  s->jobs[s->started++ % IREERUN_STREAM_DEPTH] = (struct job){.work = work};
  pthread_cond_broadcast(&s->changed);
  pthread_mutex_unlock(&s->mutex);
  return IREERUN_OK;
}

static ireerun_code finish(void *device, const ireerun_submission *work, ireerun_error *error) {
  (void)device;
  struct stream *s = &streams[work->stream];
  pthread_mutex_lock(&s->mutex);
  while (s->done == s->finished) pthread_cond_wait(&s->changed, &s->mutex);
  const struct job *job = &s->jobs[s->finished++ % IREERUN_STREAM_DEPTH];
  pthread_mutex_unlock(&s->mutex);
  assert(job->work == work);
  *error = job->error;
  return job->code;
}

static ireerun_code execute_now(void *device, const ireerun_submission *work, ireerun_error *error) {
  (void)device;
  static _Thread_local int has_executed;
  static atomic_int threads;
  if (!has_executed) threads++;
  has_executed = 1;
  assert(threads == 1 || has("streams") || has("queues"));
  if (work->stream > 0) REPORT_USE("another stream");
  struct stream *s = &streams[work->stream];
  assert(s->started == s->finished);
  keep(work);
  return execute(&s->chip, work, error);
}

/* ---- Memory. A handle is the block's address, as in the example. ---- */

static ireerun_code allocate_counted(void *device, uint64_t length, void **memory, ireerun_error *error) {
  REPORT_USE("allocate");
  const ireerun_code code = allocate(device, length, memory, error);
  if (code == IREERUN_OK) live++;
  return code;
}

/* A handle does not tell an imported block from another, so a device that imports frees none. */
static void release_counted(void *device, void *memory) {
  if (!has("import")) release(device, memory);
  live--;
}

static ireerun_code import_block(void *device, uint8_t *block, uint64_t length, void **memory, ireerun_error *error) {
  REPORT_USE("import_block");
  assert((uintptr_t)block % PAGE == 0 && length > 0 && length % PAGE == 0);
  if (length > ((struct device *)device)->capacity) return ireerun_fail(error, IREERUN_RESOURCE_EXHAUSTED, "too large");
  *memory = block;
  live++;
  return IREERUN_OK;
}

static ireerun_code pin(void *device, uint8_t *block, uint64_t length, ireerun_error *error) {
  (void)device;
  (void)error;
  REPORT_USE("pin");
  assert(block && length > 0);
  live++;
  return IREERUN_OK;
}

static void unpin(void *device, uint8_t *block, uint64_t length) {
  (void)device;
  assert(block && length > 0);
  live--;
}

/* ---- Opening ---- */

static void close_device(void *device) {
  (void)device;
  fputs(live == 0 ? "used close\n" : "leaked\n", stderr);
}

static ireerun_code open_able(const ireerun_settings *settings, ireerun_device *out, ireerun_error *error) {
  const ireerun_code code = open_device(settings, out, error);
  for (int i = 0; i < STREAMS; i++) {
    streams[i].chip.lane = &settings->lanes[i];
    settings->lanes[i].stream = i;
  }
  out->execute = execute_now;
  out->forget = forget;
  out->close = close_device;
  out->allocate = has("allocate") ? allocate_counted : NULL;
  out->release = has("allocate") ? release_counted : NULL;
  if (has("import")) {
    out->import_block = import_block;
    out->import_alignment = PAGE;
  }
  if (has("pin")) {
    out->pin = pin;
    out->unpin = unpin;
  }
  if (has("streams")) out->streams = STREAMS;
  if (has("queues")) {
    out->start = start;
    out->finish = finish;
    for (int i = 0; i < STREAMS; i++) {
      pthread_t thread;
      pthread_mutex_init(&streams[i].mutex, NULL);
      pthread_cond_init(&streams[i].changed, NULL);
      pthread_create(&thread, NULL, run_stream, &streams[i]);
    }
  }
  return code;
}

const ireerun_driver *ireerun_driver_entry(uint32_t newest) {
  static ireerun_driver driver;
  driver = *example_entry(newest);
  driver.open = open_able;
  return &driver;
}
