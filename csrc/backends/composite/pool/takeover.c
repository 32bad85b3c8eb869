/* Decides when a late job is worth starting again on another member. */
#include "backends/composite/pool/takeover.h"

/* Starting again wastes work, so it must promise to be twice as quick, beyond what sharing the
 * host's cores explains. */
#define JITTER_NS (2 * ELK_MILLISECOND)

static int64_t margin_over(int64_t cost_ns)
{
    return elk_time_add(JITTER_NS, elk_time_add(cost_ns, cost_ns));
}

static void look_again_at(elk_pool *pool, int64_t time_ns)
{
    elk_mutex_lock(&pool->lock);
    if (time_ns < pool->next_look_ns) {
        pool->next_look_ns = time_ns;
        elk_condition_signal(&pool->wake);
    }
    elk_mutex_unlock(&pool->lock);
}

/* A job moves like this once at most, so that it cannot be kept from ever ending. */
static bool claim_if_lagging(void *pool, elk_job *job)
{
    elk_pool_job *pool_job = job->context;
    const elk_replica *standby = pool_job->place.standby;
    if (!standby || pool_job->taken_over || pool_job->recalls || pool_job->failed ||
        !elk_device_is_healthy(elk_replica_device(standby)))
        return false;
    const elk_forecast forecast = elk_package_forecast(standby->package, job);
    const int64_t margin_ns = margin_over(elk_forecast_cost(&forecast));
    /* A job that is late is expected to take as long again. */
    pool_job->taken_over = llabs(pool_job->place.due_ns - elk_now_ns()) >= margin_ns;
    if (!pool_job->taken_over) look_again_at(pool, elk_time_add(pool_job->place.due_ns, margin_ns));
    return pool_job->taken_over;
}

static bool make_standby(void *finished, elk_job *job)
{
    const elk_pool_job *done = finished;
    elk_pool_job *pool_job = job->context;
    const elk_replica *idle = done->place.replica;
    if (job->program != done->job->program || job->copy || pool_job->taken_over ||
        idle == pool_job->place.replica || !elk_replica_can_run(idle, job))
        return false;
    pool_job->place.standby = idle;
    return claim_if_lagging(elk_pool_program_of(job->program)->pool, job);
}

void elk_takeover_watch(elk_pool *pool, elk_placement place)
{
    if (place.standby)
        look_again_at(pool, elk_time_add(place.due_ns, margin_over(place.standby_ns)));
}

void elk_takeover_offer(elk_pool *pool, const elk_pool_job *done)
{
    if (!elk_package_forecast(done->place.replica->package, done->job).pending)
        elk_recall_jobs(pool->group.engine, make_standby, (void *)done);
}

static void *watch(void *argument)
{
    elk_pool *pool = argument;
    elk_mutex_lock(&pool->lock);
    while (pool->watching) {
        if (elk_now_ns() < pool->next_look_ns) {
            elk_condition_wait_until(&pool->wake, &pool->lock, pool->next_look_ns);
        } else {
            pool->next_look_ns = ELK_FOREVER;
            elk_mutex_unlock(&pool->lock);
            elk_recall_jobs(pool->group.engine, claim_if_lagging, pool);
            elk_mutex_lock(&pool->lock);
        }
    }
    elk_mutex_unlock(&pool->lock);
    return NULL;
}

elk_status elk_takeover_start(elk_pool *pool)
{
    elk_mutex_lock(&pool->lock);
    pool->next_look_ns = ELK_FOREVER;
    const elk_status status = elk_thread_start("elk-takeover", watch, pool, &pool->watcher);
    pool->watching = status == ELK_OK;
    elk_mutex_unlock(&pool->lock);
    return status;
}

void elk_takeover_stop(elk_pool *pool)
{
    elk_mutex_lock(&pool->lock);
    const bool started = pool->watching;
    pool->watching = false;
    elk_condition_signal(&pool->wake);
    elk_mutex_unlock(&pool->lock);
    if (started) elk_thread_join(pool->watcher);
}
