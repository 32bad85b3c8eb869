/* What the library and the remote device's shared object ask of each other.
 *
 * The remote device is kept apart so that a program that does not use it never loads gRPC. Tables
 * of functions join the two, so the library exports nothing but its public header. */
#ifndef ELK_BACKENDS_REMOTE_MODULE_H
#define ELK_BACKENDS_REMOTE_MODULE_H

#include "base/background.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/thread.h"
#include "runtime/backend.h"

/* Each entry is the library's function of that name, after "elk_". */
/* clang-format off */
#define ELK_HOST_FUNCTIONS(entry) \
    entry(set_error) entry(error_save) entry(error_restore) entry(log) entry(check_interrupt) \
    entry(sleep_interruptibly) entry(background_start) entry(background_wait) \
    entry(background_finish) entry(background_abandon) entry(region_allocate) \
    entry(region_string) entry(region_move) entry(description_create) \
    entry(shape_equal) entry(tensor_set_shape) entry(has_described_shape) \
    entry(check_described_output) entry(job_pin) entry(job_unpin) entry(job_check) \
    entry(job_output) entry(job_record) entry(job_complete) entry(engine_fault) \
    entry(engine_recovered) entry(job_string_bytes)
/* clang-format on */

typedef struct elk_remote_host {
#define ELK_HOST_FIELD(name) __typeof__(elk_##name) *(name);
    ELK_HOST_FUNCTIONS(ELK_HOST_FIELD)
#undef ELK_HOST_FIELD
} elk_remote_host;

typedef struct elk_remote_module {
    /* The release that it was built with. The rest means something only to that one. */
    const char *version;

    /* Called once, before the others. `host` lives as long as the process. */
    void (*attach)(const elk_remote_host *host);

    /* As in elk_driver, for "grpc" and "grpcs". */
    elk_status (*find)(const char *scheme, const char *address, elk_device_visitor visit,
                       void *user_data);
    elk_status (*open)(const elk_device_info *info, const elk_open_options *options,
                       elk_engine *engine, elk_backend **out_backend);
} elk_remote_module;

/* The file, beside the library's own, and its only symbol: an elk_remote_module. */
#define ELK_REMOTE_FILE "libelkhorn-remote.so"
#define ELK_REMOTE_SYMBOL "elk_remote_entry"

#endif
