/* Queueing a request that has been created, and waiting for it. */
#ifndef ELK_RUNTIME_REQUESTS_SUBMIT_H
#define ELK_RUNTIME_REQUESTS_SUBMIT_H

#include "runtime/requests/request.h"

/* Finds room for a request, admits it and queues it. Drops the lock while it waits for room. Unlock
 * with elk_dispatch_and_unlock(), which starts it.
 *
 * The timer enforces its deadline, unless it has a parent to do that. */
elk_status elk_request_queue(elk_request *request) ELK_REQUIRES(request->engine->lock);

/* Waits until a request is complete, and abandons it at its deadline or if the thread is
 * interrupted. */
void elk_request_wait_as_submitter(elk_request *request) ELK_EXCLUDES(request->engine->lock);

#endif
