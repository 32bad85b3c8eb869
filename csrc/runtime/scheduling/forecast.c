/* Forecasts when a device would finish a job, from the estimates that admission uses. */
#include "runtime/composite.h"
#include "runtime/handles/package.h"
#include "runtime/scheduling/admission.h"

/* A device that looks slow gets no work, and so no chance to show otherwise. Its estimate is
 * discounted once it has been idle for this many runs, which bounds what trying it again can cost.
 */
enum { IDLE_RUNS_UNTIL_RETRY = 8 };

/* Active work that is late, as on a hung device, is expected to take as long again. */
static int64_t overdue(const elk_scheduler *scheduler, int64_t now_ns)
{
    if (!scheduler->active) return 0;
    int64_t late_ns = now_ns - scheduler->progress_ns;
    ELK_FOR_EACH (link, &scheduler->flows) {
        const elk_flow *flow = ELK_CONTAINER(link, elk_flow, link);
        late_ns -= elk_estimate_work(&flow->estimate, &scheduler->rates, flow->active);
        if (late_ns <= 0) return 0;
    }
    return late_ns;
}

static int64_t reload_time(const elk_scheduler *scheduler)
{
    int64_t longest_ns = 0;
    ELK_FOR_EACH (link, &scheduler->flows) {
        const elk_flow *flow = ELK_CONTAINER(link, elk_flow, link);
        if (!flow->cache_token || flow->cache_token != scheduler->resident_token) continue;
        longest_ns = elk_later(longest_ns, elk_estimate_upload(&flow->estimate, &scheduler->rates));
    }
    return longest_ns;
}

static elk_forecast make_forecast(const elk_scheduler *scheduler, const elk_ticket *ticket,
                                  int64_t now_ns)
{
    const elk_flow *flow = ticket->flow;
    const bool uploads = flow->cache_token && flow->cache_token != scheduler->resident_token;
    elk_forecast forecast = {
        .upload_ns = uploads ? elk_estimate_upload(&flow->estimate, &scheduler->rates) : 0,
        .run_ns = elk_ticket_run_time(scheduler, ticket),
        .eviction_ns = uploads ? reload_time(scheduler) : 0,
        .measured = elk_estimate_is_measured(&flow->estimate,
                                             ticket->work.other_runs ? &ticket->workload : NULL),
        .pending = scheduler->queued + scheduler->active,
        .since_ns = scheduler->progress_ns,
    };
    const int64_t own_ns = forecast.upload_ns + forecast.run_ns;
    forecast.wait_ns = elk_time_add(elk_time_to_finish(scheduler, ticket, now_ns) - own_ns,
                                    overdue(scheduler, now_ns));
    return forecast;
}

elk_forecast elk_package_forecast(elk_package *package, const elk_job *job)
{
    elk_mutex_lock(&package->engine->lock);
    const elk_scheduler *scheduler = &package->engine->scheduler;
    elk_ticket ticket;
    elk_ticket_init(&ticket, scheduler, &package->flow, job);
    const int64_t now_ns = elk_now_ns();
    const elk_forecast forecast = make_forecast(scheduler, &ticket, now_ns);
    if (!forecast.pending && (now_ns - forecast.since_ns) / IDLE_RUNS_UNTIL_RETRY > forecast.run_ns)
        elk_estimate_discount(&package->flow.estimate);
    elk_mutex_unlock(&package->engine->lock);
    return forecast;
}
