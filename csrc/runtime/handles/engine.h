/* An engine is an open device as the runtime holds it: one backend, one queue and one lock.
 *
 * That lock also guards the device's handles, packages, requests and clients. A thread that needs
 * several locks takes them in this order:
 *
 *   1. the manager's, or `listeners_lock`s as an event travels: from a member up to its pool;
 *   2. engines' `lock`s as work travels: from a pool or a pipeline down to its members;
 *   3. a backend's own. */
#ifndef ELK_RUNTIME_HANDLES_ENGINE_H
#define ELK_RUNTIME_HANDLES_ENGINE_H

#include "base/heap.h"
#include "base/os/thread.h"
#include "base/refcount.h"
#include "runtime/health/statistics.h"
#include "runtime/scheduling/scheduler.h"

enum { ELK_DEFAULT_MAX_PENDING = 256, ELK_MAX_PENDING = 1 << 20 };

/* How far the close of a device handle or of a package has come. */
typedef enum elk_stage {
    ELK_STAGE_OPEN,
    ELK_STAGE_STOPPED, /* it refuses new work */
    ELK_STAGE_CLOSING, /* one thread is closing it, and any other waits for that one */
    ELK_STAGE_CLOSED,
} elk_stage;

/* One of an engine's threads. It starts when first needed, and sleeps on the engine's lock. */
typedef struct elk_worker {
    elk_thread thread;
    elk_condition wake;
    bool started; /* guarded by the engine's lock */
} elk_worker;

struct elk_engine {
    elk_refcount references; /* keep this struct, and do not keep the device open */
    elk_device_info info;
    uint32_t capabilities;
    int32_t capacity;
    elk_performance performance;
    unsigned fork_depth;  /* of the process that opened it */
    elk_backend *backend; /* until the last handle has closed */

    elk_mutex listeners_lock; /* held while an event callback runs */
    elk_link listeners ELK_GUARDED_BY(listeners_lock);

    elk_mutex lock ELK_ACQUIRED_AFTER(listeners_lock);
    elk_condition changed; /* a count fell, a flag was cleared or a close went on */
    elk_device_settings settings ELK_GUARDED_BY(lock);
    elk_scheduler scheduler ELK_GUARDED_BY(lock);
    elk_statistics statistics ELK_GUARDED_BY(lock);
    elk_link packages ELK_GUARDED_BY(lock); /* of every handle, oldest first */
    elk_link finished ELK_GUARDED_BY(lock); /* requests whose callbacks are due */
    elk_link forwards ELK_GUARDED_BY(lock); /* requests that another device is working on */
    int32_t pending ELK_GUARDED_BY(lock);   /* requests submitted and not complete */
    bool dispatching ELK_GUARDED_BY(lock);  /* a thread is starting jobs */
    bool paused ELK_GUARDED_BY(lock);       /* for a reset or a self-test */
    bool faulted ELK_GUARDED_BY(lock);
    int64_t last_fault_ns ELK_GUARDED_BY(lock);
    bool stopping ELK_GUARDED_BY(lock); /* the workers are to return */

    elk_worker timer_worker;
    int64_t timer_due_ns ELK_GUARDED_BY(lock); /* when it wakes by itself */
    elk_heap deadlines ELK_GUARDED_BY(lock);

    elk_worker callback_worker; /* runs callbacks for the threads that enforce deadlines */
    elk_link deferred ELK_GUARDED_BY(lock);          /* the requests that those belong to */
    elk_link running_callbacks ELK_GUARDED_BY(lock); /* on any thread, oldest first */

    elk_worker selftest_worker;
    int64_t last_test_ns ELK_GUARDED_BY(lock);
    bool failed_selftest ELK_GUARDED_BY(lock);
    bool test_wanted ELK_GUARDED_BY(lock);     /* by the next request */
    bool has_test_result ELK_GUARDED_BY(lock); /* for that request */
    elk_error test_result ELK_GUARDED_BY(lock);
};

/* Tells the lock analysis that two pointers are one engine, as a request's and its package's are.
 */
static inline void elk_engine_assume_same(const elk_engine *locked, const elk_engine *same)
    ELK_REQUIRES(locked->lock) ELK_ASSERTS_HELD(same->lock)
{
    (void)locked, (void)same;
}

/* With one reference and no backend yet. NULL if there is no memory. */
elk_engine *elk_engine_create(const elk_device_info *info);
elk_status elk_engine_open(elk_engine *engine, const elk_driver *driver,
                           const elk_open_options *options);

/* What elk_engine_open() does once the driver has given a backend. `max_pending` may be 0. */
void elk_engine_install(elk_engine *engine, elk_backend *backend, int32_t max_pending);

/* Joins the workers and closes the backend. Every package has been unloaded. */
void elk_engine_close(elk_engine *engine) ELK_EXCLUDES(engine->lock);

/* Releasing takes no lock, so it may be done under this engine's if there is another reference. */
void elk_engine_retain(elk_engine *engine);
void elk_engine_release(elk_engine *engine);

/* Opened before a fork: its threads are gone and its locks may be held, so nothing may touch it. */
bool elk_engine_is_inherited(const elk_engine *engine);

/* ELK_CLOSED if it is inherited. A public call checks this before it takes a lock. */
elk_status elk_engine_check_process(const elk_engine *engine);

/* ELK_UNSUPPORTED, naming `what`, if the device lacks `capability`. */
elk_status elk_engine_require(const elk_engine *engine, elk_capability capability,
                              const char *what);

/* Starts `worker` with `body` if need be, and wakes it. */
elk_status elk_engine_wake(elk_engine *engine, elk_worker *worker, const char *name,
                           void *(*body)(void *)) ELK_REQUIRES(engine->lock);

elk_status elk_check_max_pending(int32_t max_pending);

#endif
