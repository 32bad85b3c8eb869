/* Enforcing the deadlines of requests whose submitter does not wait for them. */
#ifndef ELK_RUNTIME_REQUESTS_TIMER_H
#define ELK_RUNTIME_REQUESTS_TIMER_H

#include "runtime/requests/request.h"

/* Has `request` abandoned at its deadline, unless it completes first. */
elk_status elk_timer_watch(elk_request *request) ELK_REQUIRES(request->engine->lock);

#endif
