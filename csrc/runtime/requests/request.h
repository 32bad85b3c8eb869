/* The inside of a request. */
#ifndef ELK_RUNTIME_REQUESTS_REQUEST_H
#define ELK_RUNTIME_REQUESTS_REQUEST_H

#include "runtime/handles/package.h"
#include "runtime/requests/operands.h"

struct elk_client {
    elk_refcount references;
    elk_engine *engine;
    int32_t max_pending;
    int32_t pending; /* guarded by the engine's lock, as is `turns` */
    elk_turns turns;
};

struct elk_request {
    elk_refcount references;
    uint64_t id;
    elk_package *package;
    elk_engine *engine;
    elk_request_options options;
    elk_job job;
    bool is_selftest; /* takes no room, and is left out of the statistics */

    /* For a request that does another device's job. */
    elk_request *parent; /* retained */
    int32_t first_step;  /* these three are as in elk_forwarding */
    elk_status (*place_output)(void *user_data, size_t index, const elk_shape *shape,
                               void **out_data);
    void (*on_return)(void *user_data, elk_status status);

    /* For the thread that is inside elk_run() or waits for room. */
    elk_thread submitter;
    bool runs_inline;
    int64_t next_poll_ns;

    /* Written with the engine's lock held. */
    _Atomic elk_request_state state;
    _Atomic elk_status abandoned; /* why nobody wants the result any more, or ELK_OK */
    atomic_bool retracted;

    /* Guarded by the engine's lock, and constant once the state is ELK_REQUEST_DONE. */
    elk_status outcome;
    char *message; /* NULL for success, or if there was no memory */
    elk_timing timing;
    elk_timing_event *events; /* `first_events` until there are more */
    size_t event_capacity;
    elk_timing_event first_events[2];

    /* Guarded by the engine's lock. */
    elk_condition done;
    elk_ticket ticket;
    elk_heap_node deadline_node;
    elk_link finished_link;
    bool pinned;
    int64_t upload_ns;
    elk_state_change *change; /* a stateful request's, from its start until it fails or is undone */
    elk_request *child;       /* does this one's job on another device */
    elk_link forward_link;    /* in the engine's `forwards`, while there is one */

    elk_result results[]; /* one for each output, and then the lists that the job points to */
};

/* Validates the arguments, and makes a request that has not been submitted. */
elk_status elk_request_create(elk_package *package, const elk_operands *operands,
                              const elk_request_options *given, elk_request **out_request);

/* Admits and queues a request. The deadline of one that is `attended` is watched by its submitter
 * or its parent. The engine's lock is held on success. */
elk_status elk_request_enter(elk_request *request, bool attended);

/* Waits until an attended request is complete, giving it up at its deadline or if the thread is
 * interrupted. No lock is held. */
void elk_request_attend(elk_request *request);

/* Waits until the request is complete, and cannot be interrupted. No lock is held. */
void elk_request_await(elk_request *request);

/* Asks whether the submitter is interrupted, if it is time to. On the submitter, with no lock held.
 */
bool elk_request_is_interrupted(elk_request *request, int64_t now_ns);

/* How long the submitter may sleep. */
int64_t elk_request_next_check(const elk_request *request);

/* Sets this thread's last error for ELK_CANCELLED or ELK_DEADLINE_EXCEEDED, and returns it. */
elk_status elk_request_explain(const elk_request *request, elk_status reason);

/* The outcome of a complete request, with its message as this thread's last error. */
elk_status elk_request_outcome(const elk_request *request);

#endif
