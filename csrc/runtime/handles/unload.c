/* Unloads packages once their requests are done. A request that more urgent ones keep overtaking
 * is promoted, so that they cannot hold a close up for ever. */
#include "runtime/handles/unload.h"

#include "runtime/handles/settings.h"
#include "runtime/requests/request.h"

/* For this long, a close leaves the order of requests alone. */
#define GRACE_NS (2 * ELK_SECOND)

/* A member's progress does not wake the thread that closes its pool, so that polls. */
#define POLL_INTERVAL_NS (10 * ELK_MILLISECOND)

/* By a later request of a package that is not closing too. */
static bool is_overtaken(const elk_request *queued) ELK_REQUIRES(queued->engine->lock)
{
    ELK_FOR_EACH (link, &queued->engine->scheduler.started) {
        const elk_ticket *active = ELK_CONTAINER(link, elk_ticket, link);
        const elk_package *package = ELK_CONTAINER(active->flow, elk_package, flow);
        elk_engine_assume_same(queued->engine, package->engine);
        if (package->stage == ELK_STAGE_OPEN && active->sequence > queued->ticket.sequence)
            return true;
    }
    return false;
}

/* Does the same for the child that does its job on another device. */
static void promote_if_overtaken(elk_engine *engine, elk_request *request)
    ELK_REQUIRES(engine->lock)
{
    elk_engine_assume_same(engine, request->engine);
    if (request->state == ELK_REQUEST_QUEUED && is_overtaken(request))
        elk_scheduler_promote(&engine->scheduler, &request->ticket);
    elk_request *child = request->child;
    if (!child) return;
    elk_mutex_lock(&child->engine->lock);
    promote_if_overtaken(child->engine, child);
    elk_mutex_unlock(&child->engine->lock);
}

/* One queued request at a time, so that the urgent ones keep a share of the device. */
static void promote_next_requests(elk_package *package) ELK_REQUIRES(package->engine->lock)
{
    elk_engine *engine = package->engine;
    if (package->flow.ranked)
        promote_if_overtaken(
            engine, ELK_CONTAINER(elk_tree_first(package->flow.ranked), elk_request, ticket));
    ELK_FOR_EACH (link, &engine->forwards) {
        elk_request *parent = ELK_CONTAINER(link, elk_request, forward_link);
        if (parent->package == package) promote_if_overtaken(engine, parent);
    }
}

static void wait_until_unused(elk_package *package) ELK_REQUIRES(package->engine->lock)
{
    elk_engine *engine = package->engine;
    const int64_t promote_from_ns = package->stopped_ns + GRACE_NS;
    while (package->uses) {
        if (elk_now_ns() >= promote_from_ns) promote_next_requests(package);
        elk_condition_wait_until(&engine->changed, &engine->lock,
                                 elk_later(promote_from_ns, elk_deadline_in(POLL_INTERVAL_NS)));
    }
}

static void unload(elk_package *package) ELK_REQUIRES(package->engine->lock)
{
    elk_engine *engine = package->engine;
    package->stage = ELK_STAGE_CLOSING;
    wait_until_unused(package);
    elk_scheduler_remove_flow(&package->flow);
    if (package->history) elk_state_set_program(engine, package->history, NULL);
    elk_known_answers_free(package->known_answers);
    elk_mutex_unlock(&engine->lock);

    engine->backend->ops->unload(engine->backend, package->program);
    elk_model_bytes_release(package->model);

    elk_mutex_lock(&engine->lock);
    elk_apply_preferences(engine);
    /* Last, because from here on the package may be freed and the backend closed. */
    elk_list_remove(&package->link);
    package->stage = ELK_STAGE_CLOSED;
    elk_condition_broadcast(&engine->changed);
}

static elk_package *first_in(const elk_scope *scope) ELK_REQUIRES(scope->engine->lock)
{
    ELK_FOR_EACH (link, &scope->engine->packages)
        if (elk_scope_covers(scope, elk_package_at(link))) return elk_package_at(link);
    return NULL;
}

void elk_unload(const elk_scope *scope)
{
    elk_engine *engine = scope->engine;
    for (elk_package *package; (package = first_in(scope));) {
        elk_engine_assume_same(engine, package->engine);
        if (package->stage == ELK_STAGE_CLOSING)
            elk_condition_wait(&engine->changed, &engine->lock);
        else
            unload(package);
    }
}
