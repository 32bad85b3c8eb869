/* Deadlines of requests that nobody is waiting for. */
#ifndef ELK_RUNTIME_REQUESTS_TIMER_H
#define ELK_RUNTIME_REQUESTS_TIMER_H

#include "runtime/handles/engine.h"

/* The order of an engine's `deadlines`. */
bool elk_deadline_precedes(const elk_heap_node *a, const elk_heap_node *b);

/* Has `request` abandoned at its deadline, unless it completes first. The lock is held. */
elk_status elk_timer_watch(elk_request *request);

#endif
