/* The contract between ireerun and a driver in C, C++ or Rust. The guide is docs/c-drivers.md.
 *
 * A driver is a shared library, libireerun-driver-NAME.so, that exports ireerun_driver_entry and needs nothing of
 * ireerun's to link. It is loaded into a plugin process of its own for each open device, and is never unloaded.
 * Its name ends in .dll on Windows, and in .dylib on macOS.
 * ireerun owns semaphores, ordering, validation and lifetimes, so a driver only loads code and runs checked commands.
 *
 * Growth   A struct that starts with a size may gain fields at its end, where zero means what it meant before.
 *          The other structs never change. A library that is built today works with every later ireerun.
 * Results  ireerun provides each struct that a function fills in, zeroed but for its size.
 * Text     Strings are UTF-8 and end in a zero byte. A list of strings ends in NULL. NULL stands for an empty one.
 * Lifetime What a function is given lasts only for the call, unless its comment says otherwise.
 * Failure  No exception, panic or longjmp may leave a function. A crash, a hang or exit() is reported to the caller.
 * Output   Print to stderr. The host passes it on, and quotes the last lines after a crash.
 * Signals  A system call may fail with EINTR. A signal handler must be installed with SA_ONSTACK.
 */
#ifndef IREERUN_DRIVER_H
#define IREERUN_DRIVER_H

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises when this header gains something. Test it with #if to build against several releases. */
#define IREERUN_VERSION 1

enum {
  IREERUN_MAX_LISTINGS = 256,
  IREERUN_MAX_LANES = 256,
  IREERUN_STREAM_DEPTH = 4 /* The most submissions that are started on one stream and not yet finished. */
};

/* ---- Errors ---- */

/* What a function returns. The caller sees the same code. */
typedef uint32_t ireerun_code;
enum {
  IREERUN_OK = 0,
  IREERUN_CANCELLED = 1,
  IREERUN_INVALID_ARGUMENT = 3, /* Such as a damaged executable. */
  IREERUN_NOT_FOUND = 5,
  IREERUN_RESOURCE_EXHAUSTED = 8, /* No memory. */
  IREERUN_FAILED_PRECONDITION = 9,
  IREERUN_OUT_OF_RANGE = 11,
  IREERUN_UNIMPLEMENTED = 12,
  IREERUN_INTERNAL = 13,
  IREERUN_UNAVAILABLE = 14,
  IREERUN_INCOMPATIBLE = 18, /* Code for another chip. */
  IREERUN_DEVICE_LOST = 31,  /* Only a new process can clear the fault, so ireerun starts one. */
  IREERUN_DECLINED = 256     /* No error, and only for a device's pin and start. */
};

/* Why a function failed. ireerun adds the names of the device, executable and export. */
typedef struct ireerun_error {
  uint32_t size;
  uint32_t command; /* 1 plus the index of the command that failed, or 0 if that is not known. */
  uint32_t has_workgroup;
  uint32_t workgroup[3];
  char message[1024];
} ireerun_error;

/* Writes a message as printf does, and returns code. */
#if defined(__MINGW_PRINTF_FORMAT)
__attribute__((format(__MINGW_PRINTF_FORMAT, 3, 4)))
#elif defined(__GNUC__)
__attribute__((format(printf, 3, 4)))
#endif
static inline ireerun_code ireerun_fail(ireerun_error *error, ireerun_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  return code;
}

/* ---- Work ---- */

/* Bytes whose bounds have been checked. Only a dispatch's binding can be empty, and both its pointers may then be NULL. */
typedef struct ireerun_range {
  uint8_t *host;   /* The first byte, if memory is NULL. Those of a constant are mapped read-only. */
  void *memory;    /* A handle from allocate or import_block. */
  uint64_t offset; /* Where the bytes start in memory. */
  uint64_t length;
} ireerun_range;

/* The kinds of command. Any later kind will go only to devices that ask for it. */
enum {
  IREERUN_BARRIER = 0, /* Later commands see the effects of earlier ones. A device that runs in order can ignore it. */
  IREERUN_FILL = 1,    /* Repeats the low pattern_size bytes of pattern over target. */
  IREERUN_COPY = 2,    /* Copies source to target. They have one length, and do not overlap. */
  IREERUN_DISPATCH = 3 /* Runs an export once for each workgroup of a grid. */
};

typedef struct ireerun_command {
  uint32_t size;
  uint32_t kind;
  ireerun_range source;
  ireerun_range target;
  uint32_t pattern;
  uint32_t pattern_size; /* 1, 2 or 4. The target's start and length are multiples of it. */

  /* A dispatch is within the device's limits, and has at least the constants and bindings that its export declares. */
  void *executable;
  uint32_t export_index;
  uint32_t grid[3]; /* Never empty. That of an indirect dispatch has already been read. */
  uint32_t constant_count;
  uint32_t binding_count;
  const uint32_t *constants;
  const ireerun_range *bindings;
} ireerun_command;

/* Commands to run in order. Those between two barriers may also overlap. */
typedef struct ireerun_submission {
  uint32_t size;
  uint32_t stream; /* Below ireerun_device.streams, or 0. The calls for one stream never overlap. */
  uint32_t more;   /* A hint that another submission is waiting for this one, so the device had better stay awake. */
  uint32_t command_count;
  const ireerun_command *const *commands;
  /* Turns non-zero when nobody wants the result. Look at it between commands, then start nothing new and return.
   * No error is needed. The process is killed if that takes seconds. */
  const volatile uint32_t *cancel;
  /* NULL, unless the device has forget and these commands may come again, with at most other ranges and grids.
   * *kept is NULL the first time, and from then on what the device left there. One submission has it at a time. */
  void **kept;
} ireerun_submission;

/* One thread's breadcrumb, in memory that outlives the process. After a crash or a timeout, it tells ireerun which
 * dispatch and workgroup the thread was in. Using lanes is optional. Only its own thread writes a lane. */
typedef struct ireerun_lane {
  uint32_t workgroup[3];
  uint32_t scratch[5]; /* For the driver's own use. */
  uint32_t command;    /* 1 plus the index of the command being run. Set it to 0 when the thread is idle. */
  uint32_t has_workgroup;
  uint64_t stack_low; /* The bounds of the thread's stack, or 0. They tell which of several busy lanes faulted. */
  uint64_t stack_high;
  uint32_t stream;      /* That of the submission which the command is in. */
  uint32_t stack_guard; /* How many bytes below stack_low are inaccessible, or 0. */
  uint8_t reserved[64];
} ireerun_lane;

/* ---- Executables ---- */

/* An executable as the compiler wrote it. */
typedef struct ireerun_source {
  uint32_t size;
  uint32_t constant_count;
  const uint32_t *constants; /* The executable's own, as opposed to those of a dispatch. */
  const char *format;        /* One of the device's formats. */
  const uint8_t *data;       /* Untrusted, with no particular alignment and no zero at its end. */
  uint64_t length;
} ireerun_source;

/* Loaded code. Its strings, and those of its exports, must last until it is unloaded. */
typedef struct ireerun_executable {
  uint32_t size;
  uint32_t export_count;
  void *handle; /* The driver's own. */
  const char *name;
} ireerun_executable;

/* One entry point. Exports are numbered in the compiler's order. */
typedef struct ireerun_export {
  uint32_t size;
  uint32_t block[3]; /* The size of a workgroup in threads. */
  const char *name;  /* What a module looks it up by. */
  uint32_t constant_count;
  uint32_t binding_count;
  uint64_t shared_memory; /* The scratch bytes of a workgroup. */
} ireerun_export;

/* ---- Devices ---- */

/* An answer to a module's hal.device.query. ireerun itself answers for ids, formats and concurrency. */
typedef struct ireerun_query {
  const char *category;
  const char *key;
  int64_t value;
} ireerun_query;

/* ireerun refuses a dispatch that passes a limit before the device sees it. Zero means no limit. */
typedef struct ireerun_limits {
  uint32_t grid[3];         /* Workgroups along X, Y and Z. */
  uint32_t block[3];        /* Threads of a workgroup along each axis. */
  uint64_t grid_threads[3]; /* Workgroups times the export's block, along each axis. */
  uint32_t block_threads;   /* Threads of a workgroup in all. */
  uint32_t constant_count;
  uint32_t binding_count;
  uint32_t binding_alignment; /* Of a binding's offset in allocated memory: a power of two, up to 256. */
  uint64_t shared_memory;
} ireerun_limits;

/* An open device. Its strings and lists must last until it is closed.
 *
 * With one stream and no start, execute is always called on the same thread, which is not that of open.
 * Every other function may be called on any thread, also during an execute.
 * Memory and executables are released only after all work that uses them has ended. */
typedef struct ireerun_device {
  uint32_t size;
  uint32_t concurrency;       /* How many workgroups run at once. Zero means one. */
  void *handle;               /* The driver's own, and the first argument of each function below. */
  const char *name;           /* Required. For people: "Acme X1". */
  const char *architecture;   /* The instruction set or chip. */
  const char *const *ids;     /* Required. Matched against the pattern by which a module asks for its device. */
  const char *const *formats; /* Required. The executable formats that load takes. */
  const ireerun_query *queries;
  uint32_t query_count;
  uint32_t streams; /* How many independent submissions may be under way at once. Zero means one. */
  ireerun_limits limits;

  /* Required. execute returns when all the commands' effects are complete, or none is still under way. */
  ireerun_code (*load)(void *device, const ireerun_source *source, ireerun_executable *out, ireerun_error *error);
  void (*describe_export)(void *device, void *executable, uint32_t index, ireerun_export *out);
  ireerun_code (*execute)(void *device, const ireerun_submission *work, ireerun_error *error);

  /* Optional. close is called last, unless the process is killed. forget is given a *kept that is not NULL, once its
   * commands will not come again; the memory and executables that they named may be gone by then. */
  void (*unload)(void *device, void *executable);
  void (*forget)(void *device, void *kept);
  void (*close)(void *device);

  /* Optional, together: memory that the host cannot map. Every binding is then in such memory, and only fills and
   * copies see host memory. ireerun asks for large blocks and pools them. A block is aligned to 256 and has any
   * content, and its handle is not NULL. Without these, the device works on host memory that ireerun provides. */
  ireerun_code (*allocate)(void *device, uint64_t length, void **memory, ireerun_error *error);
  void (*release)(void *device, void *memory);
  uint64_t memory_bytes; /* How much there is, or 0 if that is not known. */

  /* Optional, with allocate: uses the host's block as the device's memory, so that tensors need no copy. What a
   * submission writes there must be visible to the host once it is complete. release ends that use. */
  ireerun_code (*import_block)(void *device, uint8_t *block, uint64_t length, void **memory, ireerun_error *error);
  uint64_t import_alignment; /* Of a block's address and length: a power of two. Nothing is imported if it exceeds a page. */

  /* Optional, together: prepares writable host memory before copies use it, for instance by page-locking it.
   * An error fails the work that needs the block. If copies can do without, as when there is no more memory to lock,
   * return IREERUN_DECLINED instead. No unpin follows that. */
  ireerun_code (*pin)(void *device, uint8_t *block, uint64_t length, ireerun_error *error);
  void (*unpin)(void *device, uint8_t *block, uint64_t length);

  /* Optional, together: queues of the device's own, one for each stream. execute is then called only on an empty one.
   *
   * start queues the commands behind those on the stream, as if after a barrier, and never waits for the device.
   * The submission, and all that it points to, stays as it is until its finish has returned. start may instead queue
   * nothing and return IREERUN_DECLINED; the commands then go to execute. After an error no finish follows, so none
   * of the commands may still be under way.
   *
   * finish is given the stream's oldest submission, and returns as execute does. If it fails, those behind it may
   * still run. Each of them is finished too. */
  ireerun_code (*start)(void *device, const ireerun_submission *work, ireerun_error *error);
  ireerun_code (*finish)(void *device, const ireerun_submission *work, ireerun_error *error);
} ireerun_device;

/* ---- Drivers ---- */

/* The kinds of option, each with the one form in which a driver gets its value. */
enum {
  IREERUN_OPTION_TEXT = 0,
  IREERUN_OPTION_INTEGER = 1,  /* A decimal number. */
  IREERUN_OPTION_SIZE = 2,     /* A decimal number of bytes. Users write 64MiB. */
  IREERUN_OPTION_BOOL = 3,     /* "true" or "false". */
  IREERUN_OPTION_DURATION = 4, /* A decimal number of nanoseconds. Users write 2s. */
  IREERUN_OPTION_PATHS = 5     /* Paths joined by colons, or on Windows by semicolons. */
};

/* A setting under [devices.NAME.options]. ireerun checks and documents it. */
typedef struct ireerun_option {
  const char *name; /* Lower-case letters, digits and underscores. */
  uint64_t kind;
  const char *default_value; /* As a user would write it. NULL means empty, zero or false. */
  const char *help;
} ireerun_option;

typedef struct ireerun_settings {
  uint32_t size;
  /* Non-zero if nothing of one submission's data may be left for a later one, as in scratch memory.
   * ireerun clears the memory of tensors itself. */
  uint32_t zero_memory;
  const char *path;           /* What follows "NAME://". It is "" for the default device. */
  const char *const *options; /* A value for each of the driver's options, in their order. */
  /* For open: IREERUN_MAX_LANES lanes, which last until the device is closed. It is NULL for list. */
  volatile ireerun_lane *lanes;
  uint64_t sandboxed; /* Non-zero if the process will be confined once open has returned. */
} ireerun_settings;

typedef struct ireerun_listing {
  char path[128]; /* What open takes. It may be empty if there is one device. */
  char name[128];
} ireerun_listing;

typedef struct ireerun_listings {
  uint32_t size;
  uint32_t count;
  ireerun_listing items[IREERUN_MAX_LISTINGS]; /* The default device is first. */
} ireerun_listings;

/* What a driver must still be able to do in a sandbox, beyond computing, mapping memory, starting threads and printing.
 * A module's native kernels can do all of it too. A path stands for a file, or for all that is under a folder.
 * The lists must last until open is called. */
typedef struct ireerun_needs {
  uint32_t size;
  uint32_t reserved;
  const char *const *libraries; /* Can be read, but only during load. */
  const char *const *read;
  const char *const *write;
  const char *const *calls; /* Further system calls, by Linux's names. */
  uint64_t stack_size;      /* The bytes of stack that the device maps for each thread that runs kernels. */
  uint64_t memory;          /* Added to the bytes that the process may hold. */
} ireerun_needs;

typedef struct ireerun_driver {
  uint32_t size;    /* sizeof(ireerun_driver) */
  uint32_t version; /* IREERUN_VERSION */
  const char *name; /* The NAME of the library's file: lower-case letters, digits and hyphens. */
  const char *release; /* The driver's own version, for people. */
  const char *summary;
  const ireerun_option *options;
  uint64_t option_count;

  /* Required. list says what open could open. If there is nothing, its error says why and what to do. */
  ireerun_code (*list)(const ireerun_settings *settings, ireerun_listings *out, ireerun_error *error);
  ireerun_code (*open)(const ireerun_settings *settings, ireerun_device *out, ireerun_error *error);

  /* Optional. Without it the driver cannot be opened in a sandbox. It is called before open, which runs unconfined. */
  void (*needs)(const ireerun_settings *settings, ireerun_needs *out);
} ireerun_driver;

/* The one function to export. It returns a description that lasts for ever.
 *
 * It and the library's constructors must be quick, touch no hardware, and keep no file open: a sandbox closes those.
 * newest is the highest version that the caller takes. A library that was built with a later header may still describe
 * itself as that version, if it then uses no field beyond a struct's size. */
#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
const ireerun_driver *ireerun_driver_entry(uint32_t newest);

#ifdef __cplusplus
}
#endif

#endif
