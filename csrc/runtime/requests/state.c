/* Resetting a package's state, and undoing the requests whose results nobody got. */
#include "runtime/requests/state.h"

struct elk_state_history {
    elk_refcount references; /* the package's, and one for each change */
    elk_engine *engine;      /* retained */
    elk_program *program ELK_GUARDED_BY(engine->lock);
    uint64_t
        resets ELK_GUARDED_BY(engine->lock); /* a change from before the latest needs no undoing */
    uint64_t last_change ELK_GUARDED_BY(engine->lock); /* its request's id; 0 after a reset */
    bool lost ELK_GUARDED_BY(engine->lock);            /* a change could not be undone */
    bool has_job ELK_GUARDED_BY(engine->lock);
    elk_link
        to_undo ELK_GUARDED_BY(engine->lock); /* changes that wait for that job, newest first */
};

struct elk_state_change {
    elk_link link;              /* in its parent's `parts`, or in the history's `to_undo` */
    elk_state_history *history; /* retained */
    uint32_t flags;
    uint64_t resets, previous_change, request_id;

    /* It can be undone if it has either of these. */
    elk_link parts; /* on a pool's member or a pipeline's segments, newest first */
    void *snapshot; /* of the state before it */

    void (*free_snapshot)(void *snapshot); /* the backend's, which may be closed first */
};

elk_state_history *elk_state_history_create(elk_engine *engine)
{
    elk_state_history *history = malloc(sizeof *history);
    if (!history) return NULL;
    *history = (elk_state_history){.references = 1, .engine = engine};
    elk_engine_retain(engine);
    elk_mutex_lock(&history->engine->lock);
    elk_list_init(&history->to_undo);
    elk_mutex_unlock(&history->engine->lock);
    return history;
}

void elk_state_history_release(elk_state_history *history)
{
    if (!history || !elk_refcount_release(&history->references)) return;
    elk_engine_release(history->engine);
    free(history);
}

void elk_state_set_program(elk_engine *engine, elk_state_history *history, elk_program *program)
{
    elk_engine_assume_same(engine, history->engine);
    history->program = program;
}

/* Empties the list, and gives each change over to `take`, in order. */
static void take_all(elk_link *changes, void (*take)(elk_state_change *))
{
    elk_link *link = changes->next;
    elk_list_init(changes);
    while (link != changes) {
        elk_state_change *change = ELK_CONTAINER(link, elk_state_change, link);
        link = link->next;
        take(change);
    }
}

void elk_state_change_free(elk_state_change *change)
{
    if (!change) return;
    take_all(&change->parts, elk_state_change_free);
    if (change->snapshot) change->free_snapshot(change->snapshot);
    elk_state_history_release(change->history);
    free(change);
}

/* `history` is the change's own, and has no job. */
static void undo_now(elk_state_history *history, elk_state_change *change)
    ELK_REQUIRES(history->engine->lock)
{
    if (change->resets != history->resets) return;
    const bool can_restore = change->snapshot && history->program;
    if (history->last_change != change->request_id ||
        (!can_restore && elk_list_empty(&change->parts))) {
        history->lost = true;
        return;
    }
    elk_backend *backend = history->engine->backend;
    if (can_restore) backend->ops->restore_state(backend, history->program, change->snapshot);
    take_all(&change->parts, elk_state_undo);
    history->last_change = change->previous_change;
}

void elk_state_undo(elk_state_change *change)
{
    elk_state_history *history = change->history;
    elk_mutex_lock(&history->engine->lock);
    const bool must_wait = history->has_job;
    if (must_wait)
        elk_list_insert_before(&history->to_undo, &change->link);
    else
        undo_now(history, change);
    elk_mutex_unlock(&history->engine->lock);
    if (!must_wait) elk_state_change_free(change);
}

static void note_reset(elk_state_history *history) ELK_REQUIRES(history->engine->lock)
{
    history->resets++;
    history->last_change = 0;
    history->lost = false;
}

elk_status elk_state_begin(elk_engine *engine, elk_state_history *history, uint32_t flags,
                           uint64_t request_id, elk_state_change **out_change)
{
    elk_engine_assume_same(engine, history->engine);
    if (history->lost && !(flags & ELK_REQUEST_FRESH_STATE))
        return elk_fail(ELK_DEVICE_LOST,
                        "the package's state is lost, because a request or a reset changed it, "
                        "broke off and could not be undone: reset_state() starts again from the "
                        "initial one");
    elk_state_change *change = malloc(sizeof *change);
    if (!change) return elk_out_of_memory();
    if (flags & ELK_REQUEST_FRESH_STATE) note_reset(history);
    *change = (elk_state_change){.history = history,
                                 .flags = flags,
                                 .resets = history->resets,
                                 .previous_change = history->last_change,
                                 .request_id = request_id};
    elk_list_init(&change->parts);
    elk_refcount_retain(&history->references);
    history->has_job = true;
    *out_change = change;
    return ELK_OK;
}

/* A reset that fails may have reached only some of a pipeline's segments. */
static elk_status reset_backend(elk_state_history *history, elk_program *program)
{
    elk_backend *backend = history->engine->backend;
    const elk_status status = backend->ops->reset_state(backend, program);
    elk_mutex_lock(&history->engine->lock);
    history->lost = status != ELK_OK;
    elk_mutex_unlock(&history->engine->lock);
    return status;
}

elk_status elk_state_reset(elk_engine *engine, elk_state_history *history, elk_program *program)
{
    elk_engine_assume_same(engine, history->engine);
    note_reset(history);
    elk_mutex_unlock(&engine->lock);
    const elk_status status = reset_backend(history, program);
    elk_mutex_lock(&engine->lock);
    return status;
}

elk_status elk_state_prepare(elk_engine *engine, elk_state_change *change, elk_program *program)
{
    elk_backend *backend = engine->backend;
    /* A backend that forwards the job passes its flags on instead. */
    if (backend->forwards) return ELK_OK;
    if (change->flags & ELK_REQUEST_FRESH_STATE) ELK_TRY(reset_backend(change->history, program));
    if (!(change->flags & ELK_REQUEST_UNDOABLE) || !backend->ops->save_state) return ELK_OK;
    void *snapshot;
    ELK_TRY(backend->ops->save_state(backend, program, &snapshot));
    change->snapshot = snapshot;
    change->free_snapshot = backend->ops->free_snapshot;
    return ELK_OK;
}

void elk_state_add_part(elk_engine *engine, elk_state_change *change, elk_state_change *part)
{
    (void)engine;
    elk_list_insert_before(change->parts.next, &part->link);
}

static void undo_waiting_changes(elk_state_history *history) ELK_REQUIRES(history->engine->lock)
{
    for (elk_link *link = history->to_undo.next, *next; link != &history->to_undo; link = next) {
        next = link->next;
        elk_state_change *change = ELK_CONTAINER(link, elk_state_change, link);
        undo_now(history, change);
        elk_state_change_free(change);
    }
    elk_list_init(&history->to_undo);
}

elk_state_change *elk_state_end(elk_engine *engine, elk_state_change *change, bool succeeded,
                                bool retracted)
{
    elk_state_history *history = change->history;
    elk_engine_assume_same(engine, history->engine);
    history->has_job = false;
    if (succeeded) {
        history->last_change = change->request_id;
        if (retracted) undo_now(history, change);
        if (!(change->flags & ELK_REQUEST_UNDOABLE))
            take_all(&change->parts, elk_state_change_free);
    } else {
        take_all(&change->parts, elk_state_undo);
        /* The reset may have reached only some of a pipeline's segments. */
        if (change->flags & ELK_REQUEST_FRESH_STATE && engine->backend->forwards)
            history->lost = true;
    }
    undo_waiting_changes(history);
    if (succeeded && !retracted) return change;
    elk_state_change_free(change);
    return NULL;
}
