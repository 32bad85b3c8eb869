/* Keeps a stateful package's state in step with the results that its caller has been given.
 *
 * Only a success changes the state. If nobody gets its result, the change is undone from a
 * snapshot, or else the state is marked as lost. */
#ifndef ELK_RUNTIME_REQUESTS_STATE_H
#define ELK_RUNTIME_REQUESTS_STATE_H

#include "runtime/handles/engine.h"

/* What one request does to the state, and what is needed to undo that. */
typedef struct elk_state_change elk_state_change;

/* The changes to one package's state. It lives as long as the package or any of its changes. */
typedef struct elk_state_history elk_state_history;

/* NULL if there is no memory. */
elk_state_history *elk_state_history_create(elk_engine *engine);

/* Takes no lock. NULL is ignored. */
void elk_state_history_release(elk_state_history *history);

/* In all that follow, `engine` is the history's or the change's own. */

/* Says which program has the state: NULL from before it is unloaded. */
void elk_state_set_program(elk_engine *engine, elk_state_history *history, elk_program *program)
    ELK_REQUIRES(engine->lock);

/* Before a request's job starts. Fails if the state is lost. `flags` are elk_request_flags. */
elk_status elk_state_begin(elk_engine *engine, elk_state_history *history, uint32_t flags,
                           uint64_t request_id, elk_state_change **out_change)
    ELK_REQUIRES(engine->lock);

/* Then resets the state or takes a snapshot, as the flags ask. */
elk_status elk_state_prepare(elk_engine *engine, elk_state_change *change, elk_program *program)
    ELK_EXCLUDES(engine->lock);

/* Makes what a child request has changed a part of its parent's `change`, which takes it over. */
void elk_state_add_part(elk_engine *engine, elk_state_change *change, elk_state_change *part)
    ELK_REQUIRES(engine->lock);

/* When the job has ended, and before the next can start. Returns `change` if it stands, and so may
 * be retracted later. Otherwise frees it and returns NULL. */
elk_state_change *elk_state_end(elk_engine *engine, elk_state_change *change, bool succeeded,
                                bool retracted) ELK_REQUIRES(engine->lock);

/* Returns the state of `program`, which has no job, to the initial one. Drops the lock meanwhile.
 */
elk_status elk_state_reset(elk_engine *engine, elk_state_history *history, elk_program *program)
    ELK_REQUIRES(engine->lock);

/* Undoes and frees a change that stands, now or when the active job ends. Its engine's lock is not
 * held, though a parent's may be. */
void elk_state_undo(elk_state_change *change);

/* Takes no lock. NULL is ignored. */
void elk_state_change_free(elk_state_change *change);

#endif
