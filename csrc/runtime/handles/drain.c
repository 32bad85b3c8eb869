/* An endless stream of more urgent requests must not keep a close waiting for ever. */
#include "runtime/handles/drain.h"

#include "runtime/requests/request.h"

/* For this long, a close leaves the order of requests alone. */
#define GRACE_NS (2 * ELK_SECOND)

/* A member's progress does not wake the closer of its pool. */
#define LOOK_INTERVAL_NS (10 * ELK_MILLISECOND)

/* By a later request of a package that is not closing too. */
static bool is_overtaken(const elk_request *queued)
{
    ELK_FOR_EACH (link, &queued->engine->scheduler.started) {
        const elk_request *active = ELK_CONTAINER(link, elk_request, ticket.link);
        if (active->package->open && active->ticket.sequence > queued->ticket.sequence) return true;
    }
    return false;
}

/* The lock of the request's engine is held. */
static void hurry(elk_request *request)
{
    if (request->state == ELK_REQUEST_QUEUED && is_overtaken(request))
        elk_scheduler_promote(&request->engine->scheduler, &request->ticket);
    elk_request *child = request->child;
    if (!child) return;
    elk_mutex_lock(&child->engine->lock);
    hurry(child);
    elk_mutex_unlock(&child->engine->lock);
}

/* One queued request at a time, so that the urgent ones keep a share of the device. */
static void hurry_package(elk_package *package)
{
    if (package->flow.ranked)
        hurry(ELK_CONTAINER(elk_tree_first(package->flow.ranked), elk_request, ticket));
    ELK_FOR_EACH (link, &package->engine->forwards) {
        elk_request *parent = ELK_CONTAINER(link, elk_request, forward_link);
        if (parent->package == package) hurry(parent);
    }
}

void elk_drain(elk_package *package)
{
    elk_engine *engine = package->engine;
    const int64_t hurry_from_ns = package->stopped_ns + GRACE_NS;
    while (package->uses) {
        if (elk_now_ns() >= hurry_from_ns) hurry_package(package);
        elk_condition_wait_until(&engine->changed, &engine->lock,
                                 elk_later(hurry_from_ns, elk_deadline_in(LOOK_INTERVAL_NS)));
    }
}
