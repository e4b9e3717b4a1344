// Streams and events. An operation is checked when it is queued and again when it runs.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "mock.h"

// Past these, the real libraries keep the calling thread spinning.
enum { QUEUE_DEPTH = 1024, INLINE_COPY_BYTES = 64 << 10 };

struct operation {
  enum { COPY, FILL, LAUNCH } kind;
  enum direction direction;
  uint64_t target, source;  // A fill's source is its pattern.
  size_t size, width;
  bool pinned;
  void* staged;
  struct kernel* kernel;
  unsigned grid[3];
  uint64_t arguments[MAX_ARGUMENTS];
};

struct stream {
  struct object object;
  int number;
  uint64_t queued, done;
  int64_t busy_until;
  struct stream* next;
  struct operation operations[QUEUE_DEPTH];
};
static struct stream* streams;
static long kernels_ended;

struct event {
  struct object object;
  bool sleeps, polled;
  struct stream* stream;
  uint64_t position;
  int64_t due;
};

static int64_t now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static bool run_copy(struct operation* op) {
  uint8_t *target = (uint8_t*)op->target, *source = op->staged ? op->staged : (uint8_t*)op->source;
  if (op->pinned && pinning_of(op->direction == TO_HOST ? target : source, op->size) != PINNED) return false;
  if (op->direction != TO_HOST && !resolve(op->target, op->size, &target)) return false;
  if (op->direction != TO_DEVICE && !resolve(op->source, op->size, &source)) return false;
  if (target && source) memcpy(target, source, op->size);
  free(op->staged);
  return true;
}

static bool run(struct operation* op) {
  if (op->kind == COPY) return run_copy(op);
  if (op->kind == LAUNCH) {
    sticky_result = take_fault("kernel");
    return is_live(op->kernel->module, "module") && run_twin(op->kernel, op->grid, op->arguments);
  }
  uint8_t* target;
  if (!resolve(op->target, op->size, &target)) return false;
  for (size_t at = 0; target && at < op->size; at += op->width) memcpy(target + at, &op->source, op->width);
  return true;
}

// Tells whether a kernel that is held lies before a position.
static bool is_held(const struct stream* stream, uint64_t position) {
  long kernels = 0;
  for (uint64_t at = stream->done; at < position; at++) kernels += stream->operations[at % QUEUE_DEPTH].kind == LAUNCH;
  return kernels > 0 && !sticky_result && kernels_ended + kernels > kernels_allowed();
}

static int run_until(struct stream* stream, uint64_t position, int64_t due) {
  for (int64_t left; (left = due - now_us()) > 0;) pause_us(left);
  if (is_held(stream, position)) trace("held stream=%d", stream->number);
  while (is_held(stream, position)) pause_us(1000);
  while (stream->done < position && !sticky_result) {
    struct operation* op = &stream->operations[stream->done++ % QUEUE_DEPTH];
    if (op->kind == LAUNCH) {
      kernels_ended++;
      trace("ran stream=%d %s", stream->number, op->kernel->name);
    }
    if (!run(op)) {
      sticky_result = violation(vendor.illegal_address, "an operation used something out of range, freed or unpinned");
    }
  }
  return sticky_result;
}

void synchronize_gpu(void) {
  for (struct stream* stream = streams; stream; stream = stream->next) {
    if (is_live(stream, "stream")) run_until(stream, stream->queued, stream->busy_until);
  }
}

static bool overlap(uint64_t a, size_t a_size, uint64_t b, size_t b_size) { return a < b + b_size && b < a + a_size; }

// Tells whether a fill or a copy writes bytes that another reads or writes. What a kernel touches is not known.
static bool disturbs(const struct operation* writer, const struct operation* other) {
  if (writer->kind == LAUNCH || other->kind == LAUNCH) return false;
  bool reads_later = other->kind == COPY && !other->staged;
  return overlap(writer->target, writer->size, other->target, other->size) ||
         (reads_later && overlap(writer->target, writer->size, other->source, other->size));
}

// Tells whether the result of an operation depends on how its stream and another are interleaved.
static bool races(const struct stream* own, const struct operation* op) {
  for (const struct stream* stream = streams; stream; stream = stream->next) {
    for (uint64_t at = stream->done; stream != own && at < stream->queued; at++) {
      const struct operation* other = &stream->operations[at % QUEUE_DEPTH];
      if (disturbs(op, other) || disturbs(other, op)) return true;
    }
  }
  return false;
}

// Returns the next place in a stream's queue, which counts once stream->queued has been raised.
static struct operation* next_operation(struct stream* stream) {
  if (!is_live(stream, "stream") || stream->queued - stream->done == QUEUE_DEPTH) return NULL;
  return &stream->operations[stream->queued % QUEUE_DEPTH];
}

int mock_stream_create(void** handle) {
  struct stream* stream = *handle = new_object("stream", sizeof *stream);
  stream->number = streams ? streams->number + 1 : 0;
  stream->next = streams;
  streams = stream;
  return 0;
}

int mock_stream_synchronize(void* handle) {
  struct stream* stream = handle;
  REQUIRE(is_live(stream, "stream"));
  return run_until(stream, stream->queued, stream->busy_until);
}

int mock_stream_destroy(void* handle) {
  struct stream* stream = handle;
  REQUIRE(is_live(stream, "stream") && stream->done == stream->queued);
  return destroy_object(stream, "stream");
}

int mock_event_create(void** handle, bool sleeps) {
  struct event* event = *handle = new_object("event", sizeof *event);
  event->sleeps = sleeps;
  return 0;
}

int mock_event_record(void* handle, void* stream) {
  struct event* event = handle;
  REQUIRE(is_live(event, "event") && is_live(stream, "stream"));
  event->stream = stream;
  event->position = event->stream->queued, event->due = event->stream->busy_until, event->polled = false;
  return 0;
}

int mock_event_query(void* handle) {
  struct event* event = handle;
  REQUIRE(is_live(event, "event") && event->stream);
  bool first = !event->polled;
  event->polled = true;
  if (first || now_us() < event->due || is_held(event->stream, event->position)) return vendor.not_ready;
  return run_until(event->stream, event->position, 0);
}

int mock_event_synchronize(void* handle) {
  struct event* event = handle;
  REQUIRE(is_live(event, "event") && event->stream && event->sleeps);
  return run_until(event->stream, event->position, event->due);
}

int mock_copy(enum direction direction, uint64_t target, uint64_t source, size_t size, void* handle) {
  struct stream* stream = handle;
  struct operation* op = next_operation(stream);
  REQUIRE(op && size > 0);
  REQUIRE(direction == TO_HOST ? !resolve(target, 0, NULL) : resolve(target, size, NULL));
  REQUIRE(direction == TO_DEVICE ? !resolve(source, 0, NULL) : resolve(source, size, NULL));
  REQUIRE(target + size <= source || source + size <= target);
  op->kind = COPY, op->direction = direction, op->target = target, op->source = source, op->size = size;
  op->pinned = false, op->staged = NULL;
  if (direction != WITHIN_DEVICE) {
    enum pinning pinning = pinning_of((void*)(direction == TO_HOST ? target : source), size);
    op->pinned = pinning == PINNED;
    bool would_spin =
        !op->pinned && stream->done < stream->queued && (direction == TO_HOST || size > INLINE_COPY_BYTES);
    REQUIRE(pinning != PARTLY_PINNED && !would_spin);
    if (direction == TO_DEVICE && !op->pinned && !settings.hollow)
      op->staged = memcpy(malloc(size), (void*)source, size);
  }
  REQUIRE(!races(stream, op));
  static const char* const names[] = {"upload", "download", "copy"};
  trace("%s gpu=%d bytes=%zu pinned=%d", names[direction], current_gpu, size, op->pinned);
  stream->queued++;
  return 0;
}

int mock_fill(uint64_t target, uint32_t pattern, size_t width, size_t count, void* handle) {
  struct stream* stream = handle;
  struct operation* op = next_operation(stream);
  REQUIRE(op && count > 0 && target % width == 0 && resolve(target, width * count, NULL));
  op->kind = FILL, op->target = target, op->source = pattern, op->width = width, op->size = width * count;
  REQUIRE(!races(stream, op));
  trace("fill gpu=%d bytes=%zu offset=%" PRIu64, current_gpu, op->size, offset_in_block(target));
  stream->queued++;
  return 0;
}

static int check_launch(const struct kernel* kernel, const unsigned grid[3], const unsigned block[3], unsigned shared) {
  REQUIRE(is_live(kernel, "kernel") && is_live(kernel->module, "module"));
  REQUIRE(grid[0] <= GRID_X_LIMIT && grid[1] <= GRID_YZ_LIMIT && grid[2] <= GRID_YZ_LIMIT);
  REQUIRE((uint64_t)block[0] * block[1] * block[2] <= BLOCK_LIMIT && block[2] <= BLOCK_Z_LIMIT);
  REQUIRE(shared <= kernel->dynamic_limit && shared + kernel->static_shared <= vendor.shared_limit);
  for (int axis = 0; axis < 3; axis++) {
    REQUIRE(grid[axis] > 0 && (uint64_t)grid[axis] * block[axis] <= vendor.grid_threads_limit);
    REQUIRE(block[axis] == kernel->block[axis]);
  }
  return 0;
}

int mock_launch(void* function, const unsigned grid[3], const unsigned block[3], unsigned shared, void* handle,
                void** parameters) {
  struct stream* stream = handle;
  struct kernel* kernel = function;
  struct operation* op = next_operation(stream);
  REQUIRE(op && parameters);
  int result = check_launch(kernel, grid, block, shared);
  if (result) return result;
  char text[MAX_ARGUMENTS * 24] = "", *end = text;
  for (unsigned i = 0; i < kernel->arguments; i++) {
    uint64_t value = 0;
    REQUIRE(kernel->sizes[i] == 4 || kernel->sizes[i] == 8);
    op->arguments[i] = *(uint64_t*)memcpy(&value, parameters[i], kernel->sizes[i]);
    bool is_address = kernel->sizes[i] == 8 && value;
    REQUIRE(!is_address || resolve(value, 0, NULL));
    if (!settings.quiet)
      end += sprintf(end, is_address ? " +%" PRIu64 : " %" PRIu64, is_address ? offset_in_block(value) : value);
  }
  op->kind = LAUNCH, op->kernel = kernel;
  memcpy(op->grid, grid, sizeof op->grid);
  trace("launch gpu=%d %s grid=%ux%ux%u block=%ux%ux%u shared=%u args%s", current_gpu, kernel->name, grid[0], grid[1],
        grid[2], block[0], block[1], block[2], shared, text);
  if (settings.kernel_us) {
    int64_t now = now_us();
    stream->busy_until = (stream->busy_until > now ? stream->busy_until : now) + settings.kernel_us;
  }
  stream->queued++;
  return 0;
}
