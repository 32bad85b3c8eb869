/* Moving requests from the queue to the backend, and from anywhere to their end.
 *
 * Unless it says otherwise, a function here is called and returns with the engine's lock held. */
#ifndef ELK_RUNTIME_REQUESTS_DISPATCH_H
#define ELK_RUNTIME_REQUESTS_DISPATCH_H

#include "runtime/requests/request.h"

/* Queues an admitted request. */
void elk_dispatch_enqueue(elk_request *request, int64_t now_ns);

/* Drops the hold on a request and its package that queueing and starting each take. */
void elk_dispatch_let_go(elk_request *request);

/* Whether `request` is the only one on the device, and nothing holds it back. */
bool elk_dispatch_is_alone(const elk_request *request);

/* Gives a queued request to the backend, which may work on this thread if `may_run_inline`. Drops
 * the lock meanwhile. */
void elk_dispatch_start(elk_request *request, bool may_run_inline, int64_t now_ns);

/* Completes a request that is not complete. A failure's message is this thread's last error. */
void elk_dispatch_finish(elk_request *request, elk_status outcome, int64_t now_ns);

/* Cancels what `package` has queued, and returns how many requests that was. */
size_t elk_dispatch_cancel_queued(elk_package *package);

/* Starts what can start, releases the lock and runs the callbacks that are due. Whoever has changed
 * the queue unlocks with this. */
void elk_dispatch_and_unlock(elk_engine *engine);

/* Gives up on a request for `reason`, ELK_CANCELLED or ELK_DEADLINE_EXCEEDED. It completes now or,
 * if its job is pinned, when the pin is dropped. The lock is not held. */
void elk_dispatch_abandon(elk_request *request, elk_status reason);

/* Holds the queue back and waits until the backend has no job. One pause at a time. If the thread
 * is interrupted it fails, with the queue running and the lock released. */
elk_status elk_dispatch_pause(elk_engine *engine);

/* Ends the pause, and releases the lock. */
void elk_dispatch_resume_and_unlock(elk_engine *engine);

#endif
