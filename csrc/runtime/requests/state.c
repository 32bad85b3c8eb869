/* Resetting a package's state, and undoing the requests whose results nobody got. */
#include "runtime/requests/state.h"

#include "runtime/requests/dispatch.h"
#include "runtime/requests/waiting.h"

struct elk_state_change {
    elk_link link;        /* in its parent's `parts`, or in the package's `to_undo` */
    elk_package *package; /* referenced */
    uint64_t resets, previous_change, request_id;

    /* It can be undone if it has either of these. */
    elk_link parts; /* on a pool's member or a pipeline's segments, newest first */
    void *snapshot; /* of the state before it */

    void (*free_snapshot)(void *snapshot); /* the backend's, which may be closed first */
};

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
    elk_package_unreference(change->package);
    free(change);
}

static void undo(elk_state_change *change);

/* The package has no job. */
static void undo_now(elk_state_change *change)
{
    elk_package *package = change->package;
    elk_state_history *history = &package->history;
    if (change->resets != history->resets) return;
    /* A package that is not open may have been unloaded. */
    const bool can_restore = change->snapshot && package->open;
    if (history->last_change != change->request_id ||
        (!can_restore && elk_list_empty(&change->parts))) {
        history->lost = true;
        return;
    }
    elk_backend *backend = package->engine->backend;
    if (can_restore) backend->ops->restore_state(backend, package->program, change->snapshot);
    take_all(&change->parts, undo);
    history->last_change = change->previous_change;
}

/* Takes `change` over. Its package's lock is not held, though a parent's may be. */
static void undo(elk_state_change *change)
{
    elk_package *package = change->package;
    elk_mutex_lock(&package->engine->lock);
    const bool must_wait = package->flow.active_runs > 0;
    if (must_wait)
        elk_list_insert_before(&package->history.to_undo, &change->link);
    else
        undo_now(change);
    elk_mutex_unlock(&package->engine->lock);
    if (!must_wait) elk_state_change_free(change);
}

static void note_reset(elk_state_history *history)
{
    history->resets++;
    history->last_change = 0;
    history->lost = false;
}

elk_status elk_state_begin(elk_request *request)
{
    elk_package *package = request->package;
    elk_state_history *history = &package->history;
    const uint32_t flags = request->job.flags;
    if (history->lost && !(flags & ELK_REQUEST_FRESH_STATE))
        return elk_fail(ELK_DEVICE_LOST,
                        "the package's state is lost, because a request or a reset changed it, "
                        "broke off and could not be undone: reset_state() starts again from the "
                        "initial one");
    elk_state_change *change = malloc(sizeof *change);
    if (!change) return elk_out_of_memory();
    if (flags & ELK_REQUEST_FRESH_STATE) note_reset(history);
    *change = (elk_state_change){.package = package,
                                 .resets = history->resets,
                                 .previous_change = history->last_change,
                                 .request_id = request->id};
    elk_list_init(&change->parts);
    elk_package_reference(package);
    request->change = change;
    return ELK_OK;
}

/* A reset that fails may have reached only some of a pipeline's segments. No lock is held. */
static elk_status reset_backend(elk_package *package)
{
    elk_engine *engine = package->engine;
    const elk_status status = engine->backend->ops->reset_state(engine->backend, package->program);
    elk_mutex_lock(&engine->lock);
    package->history.lost = status != ELK_OK;
    elk_mutex_unlock(&engine->lock);
    return status;
}

elk_status elk_state_prepare(elk_request *request)
{
    elk_backend *backend = request->engine->backend;
    /* A backend that forwards the job passes its flags on instead. */
    if (backend->forwards) return ELK_OK;
    if (request->job.flags & ELK_REQUEST_FRESH_STATE) ELK_TRY(reset_backend(request->package));
    if (!(request->job.flags & ELK_REQUEST_UNDOABLE) || !backend->ops->save_state) return ELK_OK;
    void *snapshot;
    ELK_TRY(backend->ops->save_state(backend, request->job.program, &snapshot));
    request->change->snapshot = snapshot;
    request->change->free_snapshot = backend->ops->free_snapshot;
    return ELK_OK;
}

static void undo_now_and_free(elk_state_change *change)
{
    undo_now(change);
    elk_state_change_free(change);
}

void elk_state_end(elk_request *request, bool succeeded)
{
    elk_state_history *history = &request->package->history;
    elk_state_change *change = request->change;
    if (succeeded) {
        history->last_change = request->id;
        if (request->retracted) undo_now(change);
        if (!(request->job.flags & ELK_REQUEST_UNDOABLE))
            take_all(&change->parts, elk_state_change_free);
    } else {
        take_all(&change->parts, undo);
        /* The reset may have reached only some of a pipeline's segments. */
        if (request->job.flags & ELK_REQUEST_FRESH_STATE && request->engine->backend->forwards)
            history->lost = true;
    }
    if (!succeeded || request->retracted) {
        request->change = NULL;
        elk_state_change_free(change);
    }
    take_all(&history->to_undo, undo_now_and_free);
}

void elk_state_pass_to_parent(elk_request *child)
{
    /* A child that has failed may still have a job, which owns the change. */
    if (child->outcome != ELK_OK || !child->change) return;
    elk_list_insert_before(child->parent->change->parts.next, &child->change->link);
    child->change = NULL;
}

void elk_request_retract(elk_request *request)
{
    if (elk_engine_lock(request->engine) != ELK_OK) return;
    request->retracted = true;
    elk_state_change *change = NULL;
    if (request->state == ELK_REQUEST_DONE && request->outcome == ELK_OK) {
        change = request->change;
        request->change = NULL;
    }
    elk_mutex_unlock(&request->engine->lock);
    if (change)
        undo(change);
    else
        elk_request_abort(request);
}

static bool has_requests_before_hold(const elk_flow *flow)
{
    const elk_ticket *oldest = elk_flow_oldest(flow);
    return flow->active_runs || (oldest && oldest->sequence < flow->held_from);
}

/* Lets the requests submitted so far finish, and holds later ones back. Releases the lock. */
static elk_status reset_in_turn(elk_package *package, elk_wait *wait)
{
    elk_engine *engine = package->engine;
    package->history.resetting = true;
    package->uses++;
    package->flow.held_from = engine->scheduler.next_sequence;
    elk_status status = ELK_OK;
    while (status == ELK_OK && has_requests_before_hold(&package->flow))
        status = elk_wait_step(wait);
    if (status == ELK_OK) {
        note_reset(&package->history);
        elk_mutex_unlock(&engine->lock);
        status = reset_backend(package);
        elk_mutex_lock(&engine->lock);
    }
    elk_error result;
    elk_error_save(&result, status);
    package->flow.held_from = UINT64_MAX;
    package->history.resetting = false;
    elk_package_end_use(package);
    elk_condition_broadcast(&engine->changed);
    elk_dispatch_and_unlock(engine);
    return elk_error_restore(&result);
}

elk_status elk_package_reset_state(elk_package *package)
{
    elk_engine *engine = package->engine;
    ELK_TRY(elk_check_may_wait("reset a package's state"));
    ELK_TRY(elk_package_lock(package));
    elk_wait wait = elk_wait_begin(&engine->changed, &engine->lock, ELK_FOREVER);
    elk_status status = ELK_OK;
    while (status == ELK_OK && package->history.resetting) status = elk_wait_step(&wait);
    if (status == ELK_OK) status = elk_package_check_open(package);
    if (status == ELK_OK && package->description->summary.stateful)
        return reset_in_turn(package, &wait);
    elk_mutex_unlock(&engine->lock);
    return status;
}
