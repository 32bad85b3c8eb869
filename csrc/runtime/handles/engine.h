/* An open device as the runtime holds it: one backend, one queue and one lock. */
#ifndef ELK_RUNTIME_HANDLES_ENGINE_H
#define ELK_RUNTIME_HANDLES_ENGINE_H

#include "base/heap.h"
#include "base/os/thread.h"
#include "base/refcount.h"
#include "runtime/health/statistics.h"
#include "runtime/scheduling/scheduler.h"

enum { ELK_DEFAULT_MAX_PENDING = 256, ELK_MAX_PENDING = 1 << 20 };

/* A thread that starts when first needed and sleeps on the engine's lock. */
typedef struct elk_helper {
    elk_thread thread;
    elk_condition wake;
    bool started;
} elk_helper;

struct elk_engine {
    elk_refcount references; /* keep this struct, not the device */
    elk_device_info info;
    uint32_t capabilities;
    int32_t capacity;
    elk_performance performance;
    unsigned forks;       /* how many lay behind the process that opened it */
    elk_backend *backend; /* until the last handle has closed */

    elk_mutex lock;        /* guards the fields from here to `prefer_lock` */
    elk_condition changed; /* a count fell or a flag was cleared */
    elk_device_settings settings;
    elk_scheduler scheduler;
    elk_statistics statistics;
    elk_link packages; /* of every handle, oldest first */
    elk_link finished; /* requests whose callbacks are due */
    elk_link forwards; /* requests that another device is working on */
    int32_t pending;   /* requests submitted and not complete */
    bool dispatching;  /* a thread is starting jobs */
    bool paused;       /* for a reset or a self-test */
    bool faulted, failed_selftest;
    int64_t last_fault_ns;
    bool stopping;

    elk_helper timer;
    int64_t timer_due_ns; /* when it wakes by itself */
    elk_heap deadlines;

    elk_helper caller;          /* runs the callbacks that other threads have no time for */
    elk_link deferred;          /* the requests that those belong to */
    elk_link running_callbacks; /* on any thread, oldest first */

    elk_helper tester;
    int64_t last_test_ns;
    bool test_wanted; /* by the next request */
    bool has_verdict; /* for that request */
    elk_error verdict;

    /* Orders the calls to `prefer`. Taken before `lock`, and a pool's before its members'. */
    elk_mutex prefer_lock;

    /* Orders the calls to event callbacks. Taken before `lock`, and a member's before its pool's.
     */
    elk_mutex notify_lock;
    elk_link listeners; /* guarded by notify_lock */
};

/* A handle's wish to hear of events. */
typedef struct elk_listener {
    elk_link link;
    elk_event_callback callback; /* may be NULL */
    void *user_data;
} elk_listener;

/* With one reference and no backend yet. NULL if there is no memory. */
elk_engine *elk_engine_create(const elk_device_info *info);
elk_status elk_engine_open(elk_engine *engine, const elk_driver *driver,
                           const elk_open_options *options);

/* What elk_engine_open() does once the driver has given a backend. `max_pending` may be 0. */
void elk_engine_install(elk_engine *engine, elk_backend *backend, int32_t max_pending);

/* Joins the threads and closes the backend. Every package has been unloaded. */
void elk_engine_close(elk_engine *engine);

void elk_engine_retain(elk_engine *engine);
void elk_engine_release(elk_engine *engine);

/* Opened before a fork: its threads are gone and its locks may be held, so nothing may touch it. */
bool elk_engine_is_inherited(const elk_engine *engine);

/* Takes the lock, or fails with ELK_CLOSED if the engine is inherited. */
elk_status elk_engine_lock(elk_engine *engine);

/* ELK_UNSUPPORTED, naming `what`, if the device lacks `capability`. */
elk_status elk_engine_require(const elk_engine *engine, elk_capability capability,
                              const char *what);

/* Starts `helper` with `body` if need be, and wakes it. The lock is held. */
elk_status elk_engine_wake(elk_engine *engine, elk_helper *helper, const char *name,
                           void *(*body)(void *));

/* A listener is not called again once it has been removed. */
void elk_engine_add_listener(elk_engine *engine, elk_listener *listener);
void elk_engine_remove_listener(elk_engine *engine, elk_listener *listener);

/* Whether the backend has reported a fault, and not yet its recovery. The lock is not held. */
bool elk_engine_is_faulted(elk_engine *engine);

/* Tells the log and every listener. The lock is not held. */
void elk_engine_notify(elk_engine *engine, const elk_event *event);

/* The same for a member's event, which has been logged. */
void elk_engine_relay(elk_engine *engine, const elk_event *event);

elk_status elk_check_max_pending(int32_t max_pending);

#endif
