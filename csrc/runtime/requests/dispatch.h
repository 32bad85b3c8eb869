/* Moving requests from the queue to the backend, and from anywhere to their completion. */
#ifndef ELK_RUNTIME_REQUESTS_DISPATCH_H
#define ELK_RUNTIME_REQUESTS_DISPATCH_H

#include "runtime/requests/request.h"

/* Makes the request's ticket, for its package and client as they are now. */
void elk_dispatch_make_ticket(elk_request *request) ELK_REQUIRES(request->engine->lock);

/* Queues a request that has a ticket and has been admitted. */
void elk_dispatch_enqueue(elk_request *request, int64_t now_ns) ELK_REQUIRES(request->engine->lock);

/* Whether nothing stands between such a request and the backend, so that it can skip the queue. */
bool elk_dispatch_is_alone(const elk_request *request) ELK_REQUIRES(request->engine->lock);

/* Gives such a request, or a self-test, to the backend, which has no job and may work on this
 * thread. Drops the lock meanwhile. */
void elk_dispatch_run_now(elk_request *request, int64_t now_ns) ELK_REQUIRES(request->engine->lock);

/* Completes a request that is not complete. A failure's message is this thread's last error. */
void elk_dispatch_finish(elk_request *request, elk_status outcome, int64_t now_ns)
    ELK_REQUIRES(request->engine->lock);

/* Cancels what `package` has queued, and returns how many requests that was. */
size_t elk_dispatch_cancel_queued(elk_package *package) ELK_REQUIRES(package->engine->lock);

/* Starts what can start, runs the callbacks that are due and releases the lock. Whoever has changed
 * the queue unlocks with this. */
void elk_dispatch_and_unlock(elk_engine *engine) ELK_RELEASES(engine->lock);

/* The same, and returns `status` with the message that it had. */
elk_status elk_dispatch_and_return(elk_engine *engine, elk_status status)
    ELK_RELEASES(engine->lock);

/* Gives up on a request for `reason`, ELK_CANCELLED or ELK_DEADLINE_EXCEEDED. It completes now or,
 * if its job is pinned, when the pin is dropped. */
void elk_dispatch_abandon(elk_request *request, elk_status reason)
    ELK_EXCLUDES(request->engine->lock);

/* Holds the queue back and waits until the backend has no job. One pause at a time. It fails, and
 * there is no pause, if the thread is interrupted. */
elk_status elk_dispatch_pause(elk_engine *engine) ELK_REQUIRES(engine->lock);
void elk_dispatch_resume(elk_engine *engine) ELK_REQUIRES(engine->lock);

#endif
