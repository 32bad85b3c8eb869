/* The interface between the runtime and the backends that run models.
 *
 * The runtime owns all policy: order, deadlines, admission and statistics. It starts jobs in the
 * order that it wants them done. A backend that holds several may overlap them, let one of a higher
 * priority pass, and complete them in any order. A stateful program has one job at most, so that
 * never reorders its requests.
 *
 * An entry is required unless it says "Optional". It is called with no lock of the runtime's held,
 * unless it says "Locked": then the device's lock is held, and perhaps those of the pools above it,
 * so it must not wait or call the functions at the end of this file. No entry may wait without a
 * bound. */
#ifndef ELK_RUNTIME_BACKEND_H
#define ELK_RUNTIME_BACKEND_H

#include "base/list.h"
#include "base/status.h"
#include "elkhorn/request.h"
#include "format/description.h"
#include "format/tensor.h"

typedef struct elk_backend elk_backend;

/* What one hardware request of a program costs, before any has been measured. */
typedef struct elk_cost {
    uint64_t cycles;        /* from the compiler; 0 if it gave none */
    uint64_t bytes;         /* over the link */
    uint64_t upload_bytes;  /* more bytes, when its parameters are not resident */
    uint64_t multiply_adds; /* on the host */
} elk_cost;

/* A model loaded on a backend, which embeds this in a struct of its own. */
typedef struct elk_program {
    elk_description *description; /* the runtime takes it over when `load` succeeds */
    elk_cost cost;
    uint64_t cache_token;    /* programs with different tokens evict each other; 0 caches nothing */
    bool has_raw_layout;     /* ELK_REQUEST_RAW_LAYOUT makes sense */
    _Atomic uint32_t copies; /* on other devices, each of which a self-test must try; else 0 */

    /* For a model loaded by name: text that is the same for the same file, and for no other. */
    const char *file_id;
} elk_program;

/* The most that is read of a model's .minisig file. Far above minisign's own limits on comments. */
enum { ELK_MAX_SIGNATURE_BYTES = 1 << 16 };

typedef struct elk_model_source {
    const uint8_t *data; /* aligned, and unchanged until `unload` returns */
    size_t size;
    const char *path;                /* NULL if loaded from bytes; valid during `load` */
    const elk_load_options *options; /* never NULL; valid during `load` */
    bool for_member;                 /* of a pool, which names the file and gives the warnings */
} elk_model_source;

/* A request as a backend sees it. Valid from `start` until elk_job_complete(). */
typedef struct elk_job {
    elk_program *program;
    const elk_description *description; /* the program's own, or one of its entry points' */
    uint32_t batch;

    /* NULL if each item has the described shapes, as in every batch of more than one. Otherwise
     * they are within ELK_MAX_TENSOR_BYTES, and need not fit the signature. */
    const elk_shape *input_shapes;
    const void *const *inputs; /* the caller's memory: touch it only while the job is pinned */

    /* Likewise, with the described shapes: the job fails if a result has another. If NULL, the
     * batch is 1 and the backend gets each output from elk_job_output(). No buffer is NULL, even if
     * empty. */
    void *const *outputs;
    int32_t priority;
    int64_t deadline_ns; /* ELK_FOREVER if none. The runtime enforces it. */
    int64_t transfer_timeout_ns, execution_timeout_ns; /* 0 for the backend's default */
    uint32_t flags;                                    /* elk_request_flags */
    uint8_t prefill;
    uint32_t copy; /* which of the program's copies must run it, counting from 1; 0 for any */
    elk_link link; /* the backend's, for its queue */
    void *context; /* the backend's */
} elk_job;

typedef struct elk_backend_ops {
    /* Releases the hardware, joins the backend's threads and frees it. Every program has been
     * unloaded. Never called on one of those threads. */
    void (*close)(elk_backend *backend);

    /* ---- Programs. These may run beside jobs, resets, self-tests and each other. ---- */

    /* Validates and prepares a model. The runtime has checked the form of the options' `shapes`,
     * and the backend finds the inputs that they name. */
    elk_status (*load)(elk_backend *backend, const elk_model_source *source,
                       elk_program **out_program);

    /* Optional. Makes a program that shares `program`'s weights, plans and description (see
     * elk_description_share()), with an initial state of its own. Either may be unloaded first: the
     * source's bytes last until both are. */
    elk_status (*instantiate)(elk_backend *backend, elk_program *program,
                              elk_program **out_program);

    /* Optional. A new description of `entry`, which is the program's or one of its entry points',
     * for one shape of each of its inputs. The shapes need not fit the signature. */
    elk_status (*describe)(elk_backend *backend, elk_program *program, const elk_description *entry,
                           const elk_shape *input_shapes, elk_description **out_description);

    /* Frees a program, but not its description. elk_job_complete() has been called for each of its
     * jobs, and may not have returned yet. */
    void (*unload)(elk_backend *backend, elk_program *program);

    /* ---- Jobs ---- */

    /* Starts `job` and returns without waiting for it. On success the backend calls
     * elk_job_complete() exactly once, from any thread; on failure it never does. Calls come one
     * at a time, perhaps from inside elk_job_complete(). */
    elk_status (*start)(elk_backend *backend, elk_job *job);

    /* Optional. As `start`, but no other job is active and the caller has nothing else to do, so
     * the backend may work on this thread. It calls elk_job_check() between operators or short
     * waits and, if that fails, returns soon, leaving the rest to its own thread. `start` may be
     * called meanwhile. */
    elk_status (*run_inline)(elk_backend *backend, elk_job *job);

    /* Optional. Says that `job` has been abandoned, for a backend that does not poll. It must not
     * block. The job may have just completed, or `start` may not have been called yet; its memory
     * and its program are valid. */
    void (*cancel)(elk_backend *backend, elk_job *job);

    /* ---- State. The program is stateful and has no job. ---- */

    /* Returns it to its initial state. Unless the backend `forwards`, it must not block. */
    elk_status (*reset_state)(elk_backend *backend, elk_program *program);

    /* Optional, all three or none, for a state in this process's memory. With them the runtime can
     * undo a request. `save_state` makes a snapshot, which is not NULL. */
    elk_status (*save_state)(elk_backend *backend, elk_program *program, void **out_snapshot);

    /* Locked. It cannot fail. It may leave anything in the snapshot, which is then only freed. */
    void (*restore_state)(elk_backend *backend, elk_program *program, void *snapshot);

    /* May be called with any lock held, and after `unload` and `close`. */
    void (*free_snapshot)(void *snapshot);

    /* ---- The device ---- */

    /* Required with ELK_CAN_RESET. No job is active or starts meanwhile. ELK_CANCELLED means that
     * elk_check_interrupt() failed, and says nothing of the device. */
    elk_status (*reset)(elk_backend *backend);

    /* Optional, with ELK_CAN_SELFTEST: a check that comes before the known answers. As `reset`. */
    elk_status (*selftest)(elk_backend *backend);

    /* Optional, with ELK_CAN_PREFER. Locked. Applies from the next job at the latest. */
    void (*prefer)(elk_backend *backend, elk_preference preference);

    /* Optional. Fills in `resets` and the fields after it. May run beside anything but `close`, as
     * may the listing entries below. */
    void (*read_stats)(elk_backend *backend, elk_device_stats *stats);

    /* Optional, for a device that hands its work to others: visits the ones that finally run it. */
    elk_status (*list_members)(elk_backend *backend, elk_device_visitor visit, void *user_data);

    /* Required with ELK_CAN_LOAD_BY_NAME, which also lets `load` get a name and an empty model. */
    elk_status (*list_served_names)(elk_backend *backend, elk_name_visitor visit, void *user_data);

    /* ---- For a device that is built from other open devices: see composite.h ---- */

    /* Optional. As elk_device_list_member_stats(). */
    elk_status (*list_member_stats)(elk_backend *backend, elk_member_visitor visit,
                                    void *user_data);

    /* Optional. Passes on a change of the rates that estimates assume; 0 for an unchanged one. */
    void (*assume_rates)(elk_backend *backend, double clock_hz, double bandwidth);

    /* Required if a program has `copies`. The URI of the device that has one, counting from 1. */
    const char *(*name_copy)(const elk_program *program, uint32_t copy);

    /* Optional. Locked, and may ask the members. `forecast` gives the time that `job` would take if
     * it were started now. That job has not been admitted, and its `program` is not set. */
    bool (*is_healthy)(elk_backend *backend);
    int64_t (*forecast)(elk_backend *backend, const elk_program *program, const elk_job *job);
} elk_backend_ops;

/* The level of a device whose members differ, which any level asked for conflicts with. */
#define ELK_PERFORMANCE_MIXED ((elk_performance)(ELK_PERFORMANCE_MAX + 1))

/* An open device. A backend embeds this in a struct of its own and fills it in before `open`
 * returns. */
struct elk_backend {
    const elk_backend_ops *ops;
    uint32_t capabilities; /* elk_capability */
    int capacity;          /* the most jobs that it holds at once */
    bool interleaves;      /* holds one more, if urgent, and runs it between the parts of a batch */
    bool forwards;         /* its jobs are done by packages on other open devices */
    double clock_hz;       /* for estimates; 0 if unknown */
    double bandwidth;      /* likewise, in bytes a second */
    elk_performance performance; /* the level that it opened at; 0 if it has none */
};

/* The runtime's side of an open device: what a backend reports to. */
typedef struct elk_engine elk_engine;

/* One URI scheme. */
typedef struct elk_driver {
    const char *scheme;

    /* Each open gets a backend of its own, rather than sharing the one for that device. */
    bool private_backends;

    /* Optional, where that holds for only some of its devices. */
    bool (*is_private)(const elk_device_info *info);

    /* Its devices are listed as attached, and may be picked when no URI is given. */
    bool attached;

    /* Visits the devices that `address` can mean, in order of preference. `address` is what
     * follows "scheme:", or "" for any. Visits none if there is no such device, and for an
     * `address` may then say why with ELK_DEVICE_NOT_FOUND. Fails with
     * ELK_INVALID_ARGUMENT if `address` is misspelt. `path`, where not empty, identifies a
     * device. Opens nothing. */
    elk_status (*find)(const char *address, elk_device_visitor visit, void *user_data);

    /* `options` is never NULL and is valid during the call. `engine` outlives the backend. */
    elk_status (*open)(const elk_device_info *info, const elk_open_options *options,
                       elk_engine *engine, elk_backend **out_backend);
} elk_driver;

/* Every driver, ending with NULL. Defined in backends/drivers.c. */
extern const elk_driver *const elk_drivers[];

/* What a backend calls. Hold no lock that an entry above takes: these may re-enter the backend. */

/* A request can be abandoned (deadline, abort, Ctrl-C) while its job runs on; its caller then
 * frees the buffers. Pinning holds that off, so keep pins short or poll elk_job_check(). The
 * first pin may change the pointers in `inputs`, so that none overlaps an output. On failure the
 * job is abandoned, or out of memory: wind it down and complete it with that status. */
elk_status elk_job_pin(elk_job *job);
void elk_job_unpin(elk_job *job);

/* The memory for an output of a pinned job whose `outputs` is NULL, once its shape is known. Fails
 * if there is no memory, or if the caller gave a buffer of another shape. A later call for the same
 * output replaces an earlier one. A job that succeeds has asked for every output. */
elk_status elk_job_output(elk_job *job, size_t index, const elk_shape *shape, void **out_data);

/* Memory that the string outputs of a pinned job must refer to, which lasts as long as the caller's
 * request. Fails beyond ELK_MAX_STRING_BYTES in all. For one thread at a time. */
elk_status elk_job_string_bytes(elk_job *job, size_t size, char **out_bytes);

/* Fails if the job has been abandoned. Cheap enough to call between operators. */
elk_status elk_job_check(elk_job *job);

/* Notes a span of work, for the request's timing and the runtime's estimates. */
void elk_job_record(elk_job *job, elk_timing_event event);

/* Reports an expired watchdog, and returns the error for the job. `stage` completes the sentence
 * "the transfer watchdog expired after 2000 ms while ...". */
typedef enum elk_watchdog { ELK_WATCHDOG_TRANSFER, ELK_WATCHDOG_EXECUTION } elk_watchdog;
elk_status elk_job_watchdog_expired(elk_job *job, elk_watchdog watchdog, int64_t timeout_ns,
                                    const char *stage);

/* Ends the job and drops its pin; a failure's message is this thread's last error. If the job is
 * pinned, `status` is what the caller sees: so write outputs and commit state under the last pin.
 */
void elk_job_complete(elk_job *job, elk_status status);

/* The device has failed, with this thread's last error, and lost its cached parameters. It counts
 * as unhealthy until elk_engine_recovered(). */
void elk_engine_fault(elk_engine *engine, elk_status status);
void elk_engine_recovered(elk_engine *engine);

/* The chip has raised a thermal warning. `celsius` is NaN if unknown. */
void elk_engine_thermal_warning(elk_engine *engine, double celsius);

#endif
