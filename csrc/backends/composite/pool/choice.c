/* Chooses a member for a job by comparing the members' forecasts. */
#include "backends/composite/pool/choice.h"

typedef struct survey {
    size_t count;
    struct offer {
        size_t replica;
        elk_forecast forecast;
    } offers[ELK_MAX_MEMBERS];
    int64_t assumed_run_ns; /* for a member that has not been measured */
} survey;

bool elk_replica_can_run(const elk_replica *replica, const elk_job *job)
{
    const bool is_default_call = job->outputs && job->description->entry_index == ELK_MAIN_ENTRY;
    if (!is_default_call && !replica->runs_every_call) return false;
    if (job->flags & ELK_REQUEST_RAW_LAYOUT) return replica->has_raw_layout;
    return !(replica->is_twin && job->flags & ELK_REQUEST_PROFILE);
}

static uint64_t find_candidates(const elk_pool_program *program, const elk_job *job,
                                uint64_t excluded)
{
    uint64_t able = 0, healthy = 0;
    for (size_t i = 0; i < program->base.copies; i++) {
        const elk_replica *replica = &program->replicas[i];
        if (excluded >> i & 1 || !elk_replica_can_run(replica, job)) continue;
        able |= UINT64_C(1) << i;
        if (elk_device_is_healthy(elk_replica_device(replica))) healthy |= UINT64_C(1) << i;
    }
    const uint64_t named = job->copy ? UINT64_C(1) << (job->copy - 1) : 0;
    if (healthy & named) return named;
    return healthy ? healthy : able;
}

/* The best measured time or, while there is none, the worst that anything suggests. One figure for
 * all spreads the first jobs evenly, however wrong the cost model is. */
static int64_t assume_run(const survey *members)
{
    int64_t best_ns = ELK_FOREVER, worst_ns = 0;
    for (size_t i = 0; i < members->count; i++) {
        const elk_forecast *forecast = &members->offers[i].forecast;
        if (forecast->measured) best_ns = elk_earlier(best_ns, forecast->run_ns);
        worst_ns = elk_later(worst_ns, elk_later(forecast->run_ns, forecast->wait_ns));
    }
    return best_ns != ELK_FOREVER ? best_ns : worst_ns;
}

static void take_survey(survey *members, const elk_pool_program *program, const elk_job *job,
                        uint64_t excluded)
{
    const uint64_t candidates = find_candidates(program, job, excluded);
    members->count = 0;
    for (size_t i = 0; i < ELK_MAX_MEMBERS; i++)
        if (candidates >> i & 1)
            members->offers[members->count++] =
                (struct offer){i, elk_package_forecast(program->replicas[i].package, job)};
    members->assumed_run_ns = assume_run(members);
}

static int64_t time_to_finish(const survey *members, elk_forecast forecast)
{
    if (!forecast.measured) {
        int64_t queue_ns;
        forecast.run_ns = elk_later(forecast.run_ns, members->assumed_run_ns);
        if (__builtin_mul_overflow(forecast.run_ns, forecast.pending, &queue_ns))
            return ELK_FOREVER;
        forecast.wait_ns = elk_later(forecast.wait_ns, queue_ns);
    }
    return elk_forecast_total(&forecast);
}

/* The time to finish, plus the upload that another model would need after being evicted. That keeps
 * models where their weights are cached. Work that an idle member has missed is taken off both
 * uploads, or a model with many parameters would never spread, however long its queue. */
static int64_t price(const survey *members, const elk_forecast *forecast,
                     const elk_replica *replica) ELK_REQUIRES(replica->pool->lock)
{
    /* An idle member with nothing to evict is judged by its own estimate, so it gets measured. */
    const bool is_free_to_try = !forecast->pending && !forecast->eviction_ns;
    const int64_t finish_ns =
        is_free_to_try ? elk_forecast_total(forecast) : time_to_finish(members, *forecast);
    const int64_t paid_ns =
        elk_earlier(replica->missed_ns, forecast->upload_ns + forecast->eviction_ns);
    return elk_time_add(finish_ns, forecast->eviction_ns) - paid_ns;
}

static void forget_stale_misses(const elk_forecast *forecast, elk_replica *replica)
    ELK_REQUIRES(replica->pool->lock)
{
    if (forecast->pending || forecast->since_ns != replica->idle_since_ns) replica->missed_ns = 0;
    replica->idle_since_ns = forecast->since_ns;
}

/* Credits the idle members that lost to `winner` by their uploads alone. */
static void count_misses(const survey *members, const elk_forecast *winner,
                         elk_pool_program *program) ELK_REQUIRES(program->pool->lock)
{
    if (!winner->pending) return;
    for (size_t i = 0; i < members->count; i++) {
        elk_forecast warm = members->offers[i].forecast;
        warm.upload_ns = 0;
        if (warm.pending || time_to_finish(members, warm) >= time_to_finish(members, *winner))
            continue;
        elk_replica *replica = &program->replicas[members->offers[i].replica];
        elk_mutex_assume_held(&replica->pool->lock);
        replica->missed_ns = elk_time_add(replica->missed_ns, members->assumed_run_ns);
    }
}

/* Finds an idle member that could take the job over. Without one, a member that is slower than it
 * looked could come to hold all of the pool's jobs. */
static void find_standby(const survey *members, const elk_replica *replicas, elk_placement *place)
{
    for (size_t i = 0; i < members->count; i++) {
        const elk_forecast *forecast = &members->offers[i].forecast;
        const int64_t cost_ns = elk_forecast_cost(forecast);
        if (forecast->pending || (place->standby && place->standby_ns <= cost_ns)) continue;
        place->standby = &replicas[members->offers[i].replica];
        place->standby_ns = cost_ns;
    }
}

elk_placement elk_pool_choose(elk_pool_program *program, const elk_job *job, uint64_t excluded)
{
    survey members;
    take_survey(&members, program, job, excluded);
    const struct offer *best = NULL;
    int64_t lowest_ns = ELK_FOREVER;
    elk_mutex_lock(&program->pool->lock);
    for (const struct offer *offer = members.offers; offer < members.offers + members.count;
         offer++) {
        elk_replica *replica = &program->replicas[offer->replica];
        elk_mutex_assume_held(&replica->pool->lock);
        forget_stale_misses(&offer->forecast, replica);
        const int64_t price_ns = price(&members, &offer->forecast, replica);
        if (!best || price_ns < lowest_ns) best = offer, lowest_ns = price_ns;
    }
    if (best) count_misses(&members, &best->forecast, program);
    elk_mutex_unlock(&program->pool->lock);
    if (!best) return (elk_placement){0};
    elk_placement place = {.replica = &program->replicas[best->replica],
                           .due_ns = elk_deadline_in(elk_forecast_total(&best->forecast))};
    if (best->forecast.pending) find_standby(&members, program->replicas, &place);
    return place;
}

int64_t elk_pool_soonest(const elk_pool_program *program, const elk_job *job)
{
    survey members;
    take_survey(&members, program, job, 0);
    int64_t soonest_ns = ELK_FOREVER;
    for (size_t i = 0; i < members.count; i++)
        soonest_ns = elk_earlier(soonest_ns, time_to_finish(&members, members.offers[i].forecast));
    return soonest_ns;
}
