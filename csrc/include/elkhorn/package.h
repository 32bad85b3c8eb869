/* Packages: models loaded on a device. */
#ifndef ELKHORN_PACKAGE_H
#define ELKHORN_PACKAGE_H

#include "elkhorn/description.h"
#include "elkhorn/device.h"
#include "elkhorn/model_file.h"

/* The shape that an input is to have. */
typedef struct elk_input_shape {
    const char *name; /* the input's, in the model or in one of its entry points */
    size_t index;     /* among the model's inputs, if `name` is NULL */
    int32_t rank;
    int32_t shape[ELK_MAX_RANK];
} elk_input_shape;

typedef struct elk_load_options {
    size_t size;
    /* For "sim" and a pool's "cpu" members, the uncompiled model: its bytes, or else its path.
     * Other devices ignore it. */
    const void *twin;
    size_t twin_size;
    const char *twin_path;
    bool pattern_outputs; /* "sim" needs no twin, and answers with meaningless bytes */
    /* With a minisign public key (the text of its file, or the key's line), the load is refused
     * unless `signature`, the text of a .minisig file, matches. Loading from a path, `signature`
     * defaults to the content of PATH.minisig. */
    const char *public_key;
    const char *signature;
    /* For a remote device, the name of a model that its server has. No model is passed then. */
    const char *name;
    /* Fixes these inputs at these shapes, even where the file's signature allows only others. At
     * most 4096, with no input twice. */
    const elk_input_shape *shapes;
    size_t shape_count;
} elk_load_options;

/* Loads a plain or compiled .tflite file, or a bare DWN1 package. The bytes are copied. `options`
 * may be NULL. */
ELK_API elk_status elk_package_load(elk_device *device, const void *model, size_t size,
                                    const elk_load_options *options, elk_package **out_package);
ELK_API elk_status elk_package_load_file(elk_device *device, const char *path,
                                         const elk_load_options *options,
                                         elk_package **out_package);

/* Another package of the same model on the same device handle. It shares the weights and the
 * plans, has a state of its own, and starts with the initial state and the default settings. Either
 * may be closed first. */
ELK_API elk_status elk_package_create_instance(elk_package *package, elk_package **out_package);

/* Joins the segments of a model, loaded on any devices, into one package on a device of its own.
 * Its inputs are the first segment's. A later segment takes, by name, those or the outputs of any
 * segment before it. Its outputs are the last segment's, and then any others that no segment takes.
 * It retains the segments until it is closed, and does not close them. A request that fails is
 * retracted from the segments that it has passed. */
ELK_API elk_status elk_pipeline_create(elk_package *const *segments, size_t count,
                                       elk_package **out_package);

/* Begins a close that must not wait for long: refuses new requests for good and, with a
 * `timeout_ns` above 0, waits for the pending ones. After ELK_DEADLINE_EXCEEDED they go on, and it
 * may be called again, with any mode. */
ELK_API elk_status elk_package_stop(elk_package *package, elk_stop_mode mode, int64_t timeout_ns);

/* Refuses new requests, waits for the pending ones and unloads the model. With `cancel`, the
 * queued ones are cancelled first. Idempotent; the handle stays valid until released.
 *
 * It aborts the pending requests and finishes in the background if the thread is interrupted
 * (ELK_CANCELLED), or a completion callback has run for 10 s (ELK_DEADLINE_EXCEEDED). */
ELK_API elk_status elk_package_close(elk_package *package, bool cancel);

/* The last release closes the package without cancelling. NULL is ignored. */
ELK_API void elk_package_retain(elk_package *package);
ELK_API void elk_package_release(elk_package *package);

/* Unique in the process, and never 0. */
ELK_API uint64_t elk_package_id(const elk_package *package);

/* The handle that it was loaded on. Retain it to keep it past the package. */
ELK_API elk_device *elk_package_device(const elk_package *package);

ELK_API bool elk_package_is_open(const elk_package *package);

/* Lives as long as the handle. */
ELK_API const elk_description *elk_package_description(const elk_package *package);

/* Returns a stateful package to its initial state, after the requests submitted so far. */
ELK_API elk_status elk_package_reset_state(elk_package *package);

/* Checks the loaded bytes against a minisign key and signature, as in elk_load_options. */
ELK_API elk_status elk_package_verify_signature(elk_package *package, const char *public_key,
                                                const char *signature);

/* Opens the loaded bytes as elk_model_file_open() would, with no copy. The result may outlive the
 * package. */
ELK_API elk_status elk_package_open_file(elk_package *package, elk_model_file **out_file);

/* The most demanding loaded package decides for the device. */
typedef enum elk_preference {
    ELK_PREFER_FAST = 0,
    ELK_PREFER_SUSTAINED = 1,
    ELK_PREFER_LOW_POWER = 2,
} elk_preference;

/* To change one, get them all, change it and set them. Zero turns a limit off. */
typedef struct elk_package_settings {
    size_t size;
    int64_t latency_tolerance_ns; /* refuse a request that is estimated to take longer */
    /* A periodic package, for real-time mode. 0 < max_execution <= period, and
     * period_tolerance <= period - max_execution. */
    int64_t period_ns;
    int64_t max_execution_ns;
    int64_t period_tolerance_ns;
    /* The watchdogs. Zero means the device's default. */
    int64_t transfer_timeout_ns;
    int64_t execution_timeout_ns;
    elk_preference preference;
    bool skip_selftest; /* exempt from the device's policy */
    void *context;      /* the caller's own, passed back in events */
} elk_package_settings;

ELK_API elk_status elk_package_get_settings(elk_package *package,
                                            elk_package_settings *out_settings);
ELK_API elk_status elk_package_set_settings(elk_package *package,
                                            const elk_package_settings *settings);

/* Registers, for self-tests, that one item of `inputs` gives `outputs`, each element within
 * `tolerance`. Both are copied. Refused for a stateful package, whose state a test would change,
 * and for one that `needs_shapes`. */
ELK_API elk_status elk_package_add_known_answer(elk_package *package, const void *const *inputs,
                                                const void *const *outputs, double tolerance);

#endif
