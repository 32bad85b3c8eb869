/* The order of queued requests. Each step costs O(packages with work + log queued). */
#include "runtime/scheduling/scheduler.h"

static size_t level_of(const elk_ticket *ticket)
{
    return (uint32_t)ticket->priority % ELK_TURN_LEVELS;
}

void elk_scheduler_init(elk_scheduler *scheduler)
{
    *scheduler = (elk_scheduler){0};
    elk_list_init(&scheduler->flows);
    elk_list_init(&scheduler->ready);
    elk_list_init(&scheduler->started);
}

void elk_scheduler_add_flow(elk_scheduler *scheduler, elk_flow *flow, const elk_estimate *estimate,
                            uint64_t cache_token, bool in_order)
{
    *flow = (elk_flow){.cache_token = cache_token,
                       .in_order = in_order,
                       .estimate = *estimate,
                       .held_from = ELK_NOT_HELD};
    elk_list_init(&flow->ready_link);
    elk_list_init(&flow->queue);
    elk_list_insert_before(&scheduler->flows, &flow->link);
}

void elk_scheduler_remove_flow(elk_flow *flow)
{
    elk_list_remove(&flow->link);
}

void elk_ticket_init(elk_ticket *ticket, const elk_scheduler *scheduler, elk_flow *flow,
                     const elk_job *job)
{
    *ticket = (elk_ticket){.flow = flow, .priority = job->priority};
    ticket->work = elk_estimate_job(&flow->estimate, &scheduler->rates, job, &ticket->workload);
}

int64_t elk_ticket_run_time(const elk_scheduler *scheduler, const elk_ticket *ticket)
{
    return elk_estimate_work(&ticket->flow->estimate, &scheduler->rates, ticket->work);
}

elk_ticket *elk_flow_oldest(const elk_flow *flow)
{
    return elk_list_empty(&flow->queue) ? NULL : ELK_CONTAINER(flow->queue.next, elk_ticket, link);
}

/* A client's n-th queued ticket belongs to the n-th round from now. Counting what is queued, rather
 * than what was ever submitted, keeps cancelled and expired work from setting a client back. */
static void assign_round(elk_scheduler *scheduler, elk_ticket *ticket)
{
    if (!ticket->turns) ticket->turns = &scheduler->anonymous;
    const size_t level = level_of(ticket);
    const uint64_t ahead = ticket->turns->levels[level].queued++;
    const uint64_t round = scheduler->rounds[level] + 1 + ahead;
    uint64_t *last_round = &ticket->turns->levels[level].last_round;
    if (ahead == 0 || round > *last_round) *last_round = round;
    ticket->round = *last_round;
}

void elk_scheduler_enqueue(elk_scheduler *scheduler, elk_ticket *ticket)
{
    elk_flow *flow = ticket->flow;
    ticket->sequence = scheduler->next_sequence++;
    assign_round(scheduler, ticket);
    if (elk_list_empty(&flow->queue)) elk_list_insert_before(&scheduler->ready, &flow->ready_link);
    elk_list_insert_before(&flow->queue, &ticket->link);
    flow->ranked = elk_tree_insert(flow->ranked, ticket);
    scheduler->queued++;
}

void elk_scheduler_withdraw(elk_scheduler *scheduler, elk_ticket *ticket)
{
    elk_flow *flow = ticket->flow;
    elk_list_remove(&ticket->link);
    flow->ranked = elk_tree_remove(flow->ranked, ticket);
    if (elk_list_empty(&flow->queue)) elk_list_remove(&flow->ready_link);
    ticket->turns->levels[level_of(ticket)].queued--;
    scheduler->queued--;
}

void elk_scheduler_promote(elk_scheduler *scheduler, elk_ticket *ticket)
{
    if (ticket->priority == INT32_MAX) return;
    elk_flow *flow = ticket->flow;
    flow->ranked = elk_tree_remove(flow->ranked, ticket);
    ticket->turns->levels[level_of(ticket)].queued--;
    ticket->priority = INT32_MAX;
    assign_round(scheduler, ticket);
    flow->ranked = elk_tree_insert(flow->ranked, ticket);
}

/* The ticket by which a flow is ranked, or NULL if the flow cannot start anything. */
static elk_ticket *contender(const elk_flow *flow)
{
    if (flow->in_order && (flow->active.runs || elk_flow_oldest(flow)->sequence >= flow->held_from))
        return NULL;
    return elk_tree_first(flow->ranked);
}

/* Among all flows, or with `token` not 0, among those that have it. */
static elk_ticket *best_contender(const elk_scheduler *scheduler, uint64_t token)
{
    elk_ticket *best = NULL;
    ELK_FOR_EACH (link, &scheduler->ready) {
        const elk_flow *flow = ELK_CONTAINER(link, elk_flow, ready_link);
        elk_ticket *ticket = !token || flow->cache_token == token ? contender(flow) : NULL;
        if (ticket && (!best || elk_ticket_precedes(ticket, best))) best = ticket;
    }
    return best;
}

/* The ticket that starts if `contender` wins. */
static elk_ticket *runner_for(elk_ticket *contender)
{
    return contender->flow->in_order ? elk_flow_oldest(contender->flow) : contender;
}

elk_ticket *elk_scheduler_next(const elk_scheduler *scheduler)
{
    elk_ticket *best = best_contender(scheduler, 0);
    if (!best) return NULL;
    const uint64_t token = best->flow->cache_token, resident = scheduler->resident_token;
    const bool would_evict = token && resident && token != resident;
    if (would_evict && !best->keeps_turn && scheduler->overtakers < ELK_MAX_OVERTAKERS) {
        elk_ticket *cached = best_contender(scheduler, resident);
        if (cached && cached->priority == best->priority &&
            scheduler->overtaken_ns + elk_ticket_run_time(scheduler, runner_for(cached)) <=
                ELK_MAX_OVERTAKING_NS)
            best = cached;
    }
    return runner_for(best);
}

bool elk_scheduler_should_interrupt(const elk_scheduler *scheduler, const elk_ticket *ticket)
{
    bool any_batch = false;
    ELK_FOR_EACH (link, &scheduler->started) {
        const elk_ticket *active = ELK_CONTAINER(link, elk_ticket, link);
        if (active->priority >= ticket->priority) return false;
        any_batch |= active->work.runs > 1;
    }
    return any_batch;
}

static void activate(elk_scheduler *scheduler, elk_ticket *ticket, int64_t now_ns)
{
    elk_flow *flow = ticket->flow;
    if (flow->cache_token) scheduler->resident_token = flow->cache_token;
    elk_list_insert_before(&scheduler->started, &ticket->link);
    flow->active = elk_work_add(flow->active, ticket->work);
    if (scheduler->active++ == 0) scheduler->progress_ns = now_ns;
}

void elk_scheduler_start(elk_scheduler *scheduler, elk_ticket *ticket, int64_t now_ns)
{
    elk_flow *flow = ticket->flow;
    const elk_ticket *best = best_contender(scheduler, 0);
    if (best && best->flow != flow) {
        scheduler->overtakers++;
        scheduler->overtaken_ns += elk_ticket_run_time(scheduler, ticket);
    } else {
        uint64_t *round = &scheduler->rounds[level_of(ticket)];
        if (ticket->round > *round) *round = ticket->round;
        scheduler->overtakers = 0;
        scheduler->overtaken_ns = 0;
    }
    elk_scheduler_withdraw(scheduler, ticket);
    activate(scheduler, ticket, now_ns);
}

bool elk_scheduler_is_idle_for(const elk_scheduler *scheduler, const elk_flow *flow)
{
    return !scheduler->queued && !scheduler->active && flow->held_from == ELK_NOT_HELD;
}

void elk_scheduler_start_alone(elk_scheduler *scheduler, elk_ticket *ticket, int64_t now_ns)
{
    ticket->sequence = scheduler->next_sequence++;
    scheduler->overtakers = 0;
    scheduler->overtaken_ns = 0;
    activate(scheduler, ticket, now_ns);
}

void elk_scheduler_finish(elk_scheduler *scheduler, elk_ticket *ticket, int64_t now_ns,
                          bool measured, int64_t upload_ns)
{
    elk_flow *flow = ticket->flow;
    if (measured) {
        /* Time spent behind another active ticket is not this one's. */
        const int64_t own_ns = now_ns - scheduler->progress_ns - upload_ns;
        elk_estimate_observe_upload(&flow->estimate, &scheduler->rates, upload_ns);
        if (ticket->work.other_runs)
            elk_estimate_observe_workload(&flow->estimate, &ticket->workload, own_ns);
        else
            elk_estimate_observe_run(&flow->estimate, &scheduler->rates, ticket->work.runs, own_ns);
    }
    elk_list_remove(&ticket->link);
    flow->active = elk_work_subtract(flow->active, ticket->work);
    scheduler->active--;
    scheduler->progress_ns = now_ns;
}
