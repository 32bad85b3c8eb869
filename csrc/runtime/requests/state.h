/* Keeps a stateful package's state in step with the results that its caller has been given.
 *
 * Unless it says otherwise, a function here is called with the lock of the package's engine. */
#ifndef ELK_RUNTIME_REQUESTS_STATE_H
#define ELK_RUNTIME_REQUESTS_STATE_H

#include "base/list.h"
#include "base/status.h"
#include "elkhorn/request.h"

/* What one request does to the state, and what is needed to undo that. */
typedef struct elk_state_change elk_state_change;

/* One package's. Guarded by the engine's lock. */
typedef struct elk_state_history {
    uint64_t resets;      /* a change from before the latest needs no undoing */
    uint64_t last_change; /* the id of the request that made it; 0 after a reset */
    bool lost;            /* a change could not be undone */
    bool resetting;       /* a thread is in elk_package_reset_state() */
    elk_link to_undo;     /* changes that wait for the active job to end, newest first */
} elk_state_history;

/* Before a request's job starts. Fails if the state is lost. */
elk_status elk_state_begin(elk_request *request);

/* Then resets or copies the state, as the request's flags ask. No lock is held. */
elk_status elk_state_prepare(elk_request *request);

/* When the job has ended, and before the next can start. */
void elk_state_end(elk_request *request, bool succeeded);

/* Makes what `child` has changed a part of its parent's change. The parent's lock is held. */
void elk_state_pass_to_parent(elk_request *child);

/* Needs no lock. NULL is ignored. */
void elk_state_change_free(elk_state_change *change);

#endif
