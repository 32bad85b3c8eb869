/* Latency tolerance and real-time admission. */
#include "runtime/scheduling/admission.h"

/* A periodic package that misses its period and two more is taken to have stopped. */
enum { PERIODS_UNTIL_SILENT = 3 };

static int64_t times(int64_t duration_ns, uint64_t count)
{
    int64_t product;
    return __builtin_mul_overflow(duration_ns, count, &product) ? ELK_FOREVER : product;
}

/* The queued work of `flow` that goes before a new request at `priority`. */
static elk_work work_before(const elk_flow *flow, int32_t priority)
{
    const elk_work work = elk_tree_work_from(flow->ranked, priority);
    return work.runs && flow->in_order ? elk_tree_work(flow->ranked) : work;
}

/* With `booked`, a periodic package counts with the time that it declared. */
static int64_t duration(const elk_scheduler *scheduler, const elk_flow *flow, elk_work work,
                        bool booked)
{
    if (booked && flow->settings.period_ns)
        return times(flow->settings.max_execution_ns, work.runs);
    return elk_estimate_work(&flow->estimate, &scheduler->rates, work);
}

static int64_t upload(const elk_scheduler *scheduler, const elk_flow *flow, bool booked)
{
    if (booked && flow->settings.period_ns) return 0; /* part of what it declared */
    return elk_estimate_upload(&flow->estimate, &scheduler->rates);
}

/* From now until `ticket` would be done: behind all the work if `booked`, else in its turn. */
static int64_t time_to_finish(const elk_scheduler *scheduler, const elk_ticket *ticket, bool booked,
                              int64_t now_ns)
{
    const elk_flow *own = ticket->flow;
    int64_t active_ns = 0, queued_ns = 0;
    bool evicted = own->cache_token != scheduler->resident_token;
    ELK_FOR_EACH (link, &scheduler->flows) {
        const elk_flow *flow = ELK_CONTAINER(link, elk_flow, link);
        const bool all = booked || (flow == own && flow->in_order);
        const elk_work queued =
            all ? elk_tree_work(flow->ranked) : work_before(flow, ticket->priority);
        active_ns = elk_time_add(active_ns, duration(scheduler, flow, flow->active, booked));
        queued_ns = elk_time_add(queued_ns, duration(scheduler, flow, queued, booked));
        if (!queued.runs || !flow->cache_token || flow->cache_token == own->cache_token) continue;
        evicted = true;
        if (flow->cache_token != scheduler->resident_token)
            queued_ns = elk_time_add(queued_ns, upload(scheduler, flow, booked));
    }
    if (ticket->forecast_ns && !booked) return elk_time_add(queued_ns, ticket->forecast_ns);
    queued_ns = elk_time_add(queued_ns, duration(scheduler, own, ticket->work, booked));
    if (own->cache_token && evicted)
        queued_ns = elk_time_add(queued_ns, upload(scheduler, own, booked));
    const int64_t remaining_ns = active_ns - (now_ns - scheduler->progress_ns);
    return elk_time_add(queued_ns, remaining_ns > 0 ? remaining_ns : 0);
}

int64_t elk_time_to_finish(const elk_scheduler *scheduler, const elk_ticket *ticket, int64_t now_ns)
{
    return time_to_finish(scheduler, ticket, false, now_ns);
}

static elk_status check_tolerance(const elk_scheduler *scheduler, const elk_ticket *ticket,
                                  int64_t now_ns)
{
    const int64_t tolerance_ns = ticket->flow->settings.latency_tolerance_ns;
    if (!tolerance_ns) return ELK_OK;
    const int64_t needed_ns = elk_time_to_finish(scheduler, ticket, now_ns);
    if (needed_ns <= tolerance_ns) return ELK_OK;
    if (!scheduler->active) elk_estimate_relax(&ticket->flow->estimate);
    return elk_fail(ELK_DEADLINE_EXCEEDED,
                    "the request would take about %.3f ms with the work ahead of it, and the "
                    "package's latency tolerance is %.3f ms",
                    elk_to_milliseconds(needed_ns), elk_to_milliseconds(tolerance_ns));
}

/* When the next of the other periodic packages must start. */
static int64_t earliest_due(const elk_scheduler *scheduler, const elk_flow *own, int64_t now_ns)
{
    int64_t due_ns = ELK_FOREVER;
    ELK_FOR_EACH (link, &scheduler->flows) {
        const elk_flow *flow = ELK_CONTAINER(link, elk_flow, link);
        const int64_t period_ns = flow->settings.period_ns;
        if (flow == own || !period_ns || !flow->last_arrival_ns) continue;
        if (now_ns - flow->last_arrival_ns > times(period_ns, PERIODS_UNTIL_SILENT)) continue;
        const int64_t wait_ns = elk_time_add(period_ns, flow->settings.period_tolerance_ns);
        due_ns = elk_earlier(due_ns, elk_time_add(flow->last_arrival_ns, wait_ns));
    }
    return due_ns;
}

static elk_status check_periods(const elk_scheduler *scheduler, const elk_ticket *ticket,
                                int64_t now_ns)
{
    const int64_t due_ns = earliest_due(scheduler, ticket->flow, now_ns);
    if (due_ns == ELK_FOREVER) return ELK_OK;
    const int64_t needed_ns = time_to_finish(scheduler, ticket, true, now_ns);
    if (needed_ns <= due_ns - now_ns) return ELK_OK;
    return elk_fail(ELK_DEADLINE_EXCEEDED,
                    "in real-time mode the request would keep the device for %.3f ms, and a "
                    "periodic package is due in %.3f ms",
                    elk_to_milliseconds(needed_ns), elk_to_milliseconds(due_ns - now_ns));
}

elk_status elk_admit(const elk_scheduler *scheduler, const elk_ticket *ticket, bool realtime,
                     int64_t now_ns)
{
    ticket->flow->last_arrival_ns = now_ns;
    ELK_TRY(check_tolerance(scheduler, ticket, now_ns));
    return realtime ? check_periods(scheduler, ticket, now_ns) : ELK_OK;
}

elk_status elk_check_timing(const elk_package_settings *settings)
{
    const int64_t period_ns = settings->period_ns, longest_ns = settings->max_execution_ns;
    const int64_t tolerance_ns = settings->period_tolerance_ns;
    if (settings->latency_tolerance_ns < 0 || settings->transfer_timeout_ns < 0 ||
        settings->execution_timeout_ns < 0 || period_ns < 0 || tolerance_ns < 0)
        return elk_fail(ELK_INVALID_ARGUMENT, "a package's times cannot be negative");
    if (!period_ns && !longest_ns && !tolerance_ns) return ELK_OK;
    if (longest_ns <= 0 || longest_ns > period_ns)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "max_execution is %.3f ms, and must be above 0 and at most the period of "
                        "%.3f ms",
                        elk_to_milliseconds(longest_ns), elk_to_milliseconds(period_ns));
    if (tolerance_ns > period_ns - longest_ns)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "the tolerance is %.3f ms, and must be at most the period less "
                        "max_execution, %.3f ms",
                        elk_to_milliseconds(tolerance_ns),
                        elk_to_milliseconds(period_ns - longest_ns));
    return ELK_OK;
}
