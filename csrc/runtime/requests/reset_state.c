/* Resetting a package's state, after the requests submitted so far and before later ones. */
#include "runtime/requests/dispatch.h"
#include "runtime/requests/waiting.h"

static bool has_requests_before_hold(const elk_flow *flow)
{
    const elk_ticket *oldest = elk_flow_oldest(flow);
    return flow->active.runs || (oldest && oldest->sequence < flow->held_from);
}

static elk_status reset_in_order(elk_package *package, elk_wait *wait)
    ELK_REQUIRES(package->engine->lock)
{
    elk_engine *engine = package->engine;
    package->uses++;
    package->flow.held_from = engine->scheduler.next_sequence;
    elk_status status = ELK_OK;
    while (status == ELK_OK && has_requests_before_hold(&package->flow))
        status = elk_wait_step(wait, &engine->changed, &engine->lock);
    if (status == ELK_OK) status = elk_state_reset(engine, package->history, package->program);
    package->flow.held_from = ELK_NOT_HELD;
    elk_package_end_use(package);
    elk_condition_broadcast(&engine->changed);
    return status;
}

elk_status elk_package_reset_state(elk_package *package)
{
    elk_engine *engine = package->engine;
    ELK_TRY(elk_check_may_wait("reset a package's state"));
    ELK_TRY(elk_engine_check_process(engine));
    elk_wait wait = elk_wait_begin(ELK_FOREVER);
    elk_mutex_lock(&engine->lock);
    elk_status status = elk_package_check_open(package);
    /* One reset at a time. */
    while (status == ELK_OK && package->flow.held_from != ELK_NOT_HELD) {
        status = elk_wait_step(&wait, &engine->changed, &engine->lock);
        if (status == ELK_OK) status = elk_package_check_open(package);
    }
    if (status == ELK_OK && package->history) status = reset_in_order(package, &wait);
    return elk_dispatch_and_return(engine, status);
}
