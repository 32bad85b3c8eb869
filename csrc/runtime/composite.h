/* What the runtime offers a composite backend: a pool or a pipeline, whose jobs are done by
 * packages on other open devices, its members.
 *
 * Such a backend implements backend.h like any other, and uses its members through this header and
 * the public ones. It never sees the inside of an engine, a device, a package or a request.
 *
 * A composite device's lock is taken before a member's. A function here that "asks a member" takes
 * that member's lock and does not wait, so it may be called with the composite's held. */
#ifndef ELK_RUNTIME_COMPOSITE_H
#define ELK_RUNTIME_COMPOSITE_H

#include "base/os/clock.h"
#include "runtime/backend.h"

/* ---- Opening ---- */

/* Makes a device that no URI names, and its only handle. On success the device owns `backend`, and
 * `out_engine` is what the backend reports to. Refused on a thread that may not wait. */
elk_status elk_composite_open(const elk_device_info *info, elk_backend *backend,
                              elk_device **out_device, elk_engine **out_engine);

/* Visits the devices that `uri` can mean, in order of preference. Opens nothing. */
elk_status elk_member_find(const char *uri, elk_device_visitor visit, void *user_data);

/* As elk_device_open(), for a device that has been found, and with options that have been checked.
 * Unlike its URI, `info` goes on meaning that device while others come and go. */
elk_status elk_member_open(const elk_device_info *info, const elk_open_options *options,
                           elk_device **out_device);

/* Whether the two are the same device, and whether each open of one gets a backend of its own. */
bool elk_member_is_same_device(const elk_device_info *a, const elk_device_info *b);
bool elk_member_is_private(const elk_device_info *info);

/* Keeps in `refusal` the failure to report, of those from opening one device after another. It is
 * chosen as elk_device_open() chooses. */
void elk_member_note_refusal(elk_error *refusal, elk_status status);

/* ---- Members ---- */

/* Whether the two are handles on one open device. */
bool elk_members_are_shared(const elk_device *a, const elk_device *b);

/* The level that it opened at, as in elk_backend. */
elk_performance elk_member_performance(const elk_device *member);

/* Whether it has reported a fault, and not yet its recovery. Asks the member. */
bool elk_member_is_faulted(elk_device *member);

/* Sets the preference of every package of this handle. Runs no callbacks. */
void elk_member_prefer(elk_device *member, elk_preference preference);

/* Hears a member's events, without replacing its handle's own callback. */
typedef struct elk_subscription elk_subscription;

/* `callback` is called as an elk_event_callback is, but may ask the member and relay the event.
 * Unsubscribe before `member` is released. */
elk_status elk_member_subscribe(elk_device *member, elk_event_callback callback, void *user_data,
                                elk_subscription **out_subscription);

/* The callback has returned when this does, and is not called again. NULL is ignored. */
void elk_member_unsubscribe(elk_subscription *subscription);

/* Passes a member's event, which has been logged, to the composite device's handles. */
void elk_composite_relay_event(elk_engine *engine, const elk_event *event);

/* ---- Packages on members ---- */

/* Loads a copy of what the composite device was given. Its signature is not checked again. */
elk_status elk_member_load(elk_device *member, const elk_model_source *source,
                           elk_package **out_package);

/* What a member's backend said of a model, beyond its description. The fields are elk_program's. */
typedef struct elk_package_traits {
    elk_cost cost;
    bool has_raw_layout;
    const char *file_id; /* valid until the package is closed */
} elk_package_traits;

/* For a package that is open, and that nobody else can close. */
elk_package_traits elk_member_package_traits(const elk_package *package);

/* ---- Forecasts ---- */

/* What a member's estimates say of a job that it might be given. */
typedef struct elk_forecast {
    int64_t wait_ns;     /* for the work ahead of it */
    int64_t upload_ns;   /* of its parameters; 0 if they are resident */
    int64_t run_ns;      /* the rest of its own time */
    int64_t eviction_ns; /* what another package would then spend on uploading again */
    bool measured;       /* `run_ns` rests on a measurement, and not on the cost model alone */
    size_t pending;      /* requests on the device, queued or active */
    int64_t since_ns;    /* when the device last finished a request, or ceased to be idle */
} elk_forecast;

/* For `job`, if it were forwarded to `package` now. Asks the member. */
elk_forecast elk_package_forecast(elk_package *package, const elk_job *job);

/* How long until the job would be finished. */
static inline int64_t elk_forecast_total(const elk_forecast *forecast)
{
    return elk_time_add(forecast->wait_ns, forecast->upload_ns + forecast->run_ns);
}

/* The same, plus what the eviction would cost another package. */
static inline int64_t elk_forecast_cost(const elk_forecast *forecast)
{
    return elk_time_add(elk_forecast_total(forecast), forecast->eviction_ns);
}

/* ---- Forwarding jobs ---- */

typedef struct elk_forwarding {
    elk_package *package;
    const elk_description *entry; /* the package's description, or one of its entry points */

    /* As in elk_job. The shapes are not checked against the entry's signature. The lists are
     * copied. `outputs` is NULL exactly if `input_shapes` differ from the described ones, or the
     * entry has dynamic outputs. */
    uint32_t batch;
    const elk_shape *input_shapes;
    const void *const *inputs;
    void *const *outputs;

    /* Answers the member's calls of elk_job_output(), before the member commits any state. The
     * memory must stay valid until `on_return`. Called from any thread, with no lock held. */
    elk_status (*place_output)(void *user_data, size_t index, const elk_shape *shape,
                               void **out_data);

    uint32_t flags;     /* elk_request_flags, usually the job's */
    int32_t first_step; /* where the package's plan starts within the job's */

    /* Called once, as a completion callback is, when the member has let go of the buffers. A
     * failure's message is this thread's last error. */
    void (*on_return)(void *user_data, elk_status status);
    void *user_data;
} elk_forwarding;

/* Submits a child request with the job's priority, watchdogs and time left. The job must stay
 * pinned until `on_return` is called, and has one child at a time. Abandoning the job aborts the
 * child, whose watchdogs and timing events are reported as the job's. If the job then fails, what
 * the child did to a state is undone. On failure `on_return` is never called. */
elk_status elk_job_forward(elk_job *job, const elk_forwarding *forwarding);

/* Called with the lock of the job's device held. It may ask the members, but must not wait. */
typedef bool (*elk_job_filter)(void *user_data, elk_job *job);

/* Aborts the children of those jobs of `engine` for which `is_wanted` holds, oldest first. They
 * return with ELK_CANCELLED, unless they end otherwise meanwhile. */
void elk_recall_jobs(elk_engine *engine, elk_job_filter is_wanted, void *user_data);

#endif
