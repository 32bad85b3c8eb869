/* The thread pool. A run splits its tasks into one contiguous share for each thread. Each thread
 * works through its own share from the front, so that it meets the same rows in consecutive
 * operators, and then steals from the back of the others'. The caller waits for claimed tasks,
 * never for threads: one that is asleep or descheduled only loses its share. */
#include "base/thread_pool.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "base/os/clock.h"
#include "base/os/thread.h"

/* Longer than the serial steps between two parallel ones, and far shorter than a time slice. */
#define SPIN_NS (200 * ELK_MICROSECOND)
enum { SPINS_PER_YIELD = 64 };

typedef struct worker {
    /* Unclaimed tasks: the first in the low half, the end in the high half. A successful claim
     * proves that a run is in progress, and so makes the pool's `task` and `context` safe to read.
     */
    _Alignas(ELK_ALIGNMENT) _Atomic uint64_t share;
    elk_thread_pool *pool;
    elk_thread thread;
    int index; /* 0 is the caller */
} worker;

struct elk_thread_pool {
    int capacity;
    int started; /* threads that exist, with the caller; used by the caller alone */
    atomic_int width;
    atomic_bool spin, stopping;

    elk_mutex mutex;
    elk_condition run_began, run_ended, width_changed;
    atomic_int sleeping_workers, sleeping_callers;

    _Alignas(ELK_ALIGNMENT) atomic_size_t runs;
    atomic_int shares;
    elk_task task;
    void *context;

    _Alignas(ELK_ALIGNMENT) atomic_size_t unfinished;
    worker workers[];
};

static void relax_processor(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

typedef bool (*predicate)(const elk_thread_pool *pool, size_t runs_seen);

static bool run_began(const elk_thread_pool *pool, size_t runs_seen)
{
    return pool->runs != runs_seen || pool->stopping;
}

static bool run_ended(const elk_thread_pool *pool, size_t runs_seen)
{
    (void)runs_seen;
    return pool->unfinished == 0;
}

static bool spin_until(const elk_thread_pool *pool, predicate holds, size_t runs_seen)
{
    for (int64_t deadline_ns = 0; pool->spin;) {
        for (int i = 0; i < SPINS_PER_YIELD; i++) {
            if (holds(pool, runs_seen)) return true;
            relax_processor();
        }
        const int64_t now_ns = elk_now_ns();
        if (!deadline_ns) deadline_ns = now_ns + SPIN_NS;
        if (now_ns > deadline_ns) break;
        elk_thread_yield(); /* the thread that is awaited may want this core */
    }
    return holds(pool, runs_seen);
}

static void wait_until(elk_thread_pool *pool, predicate holds, size_t runs_seen,
                       elk_condition *condition, atomic_int *sleepers)
{
    if (spin_until(pool, holds, runs_seen)) return;
    elk_mutex_lock(&pool->mutex);
    ++*sleepers;
    while (!holds(pool, runs_seen)) elk_condition_wait(condition, &pool->mutex);
    --*sleepers;
    elk_mutex_unlock(&pool->mutex);
}

static void wake(elk_thread_pool *pool, elk_condition *condition)
{
    /* Once the lock has been held, a thread that saw the old state is inside its wait. */
    elk_mutex_lock(&pool->mutex);
    elk_mutex_unlock(&pool->mutex);
    elk_condition_broadcast(condition);
}

static bool claim(worker *owner, bool from_front, size_t *out_index)
{
    uint64_t share = owner->share, rest;
    do {
        const uint32_t first = (uint32_t)share, end = (uint32_t)(share >> 32);
        if (first == end) return false;
        *out_index = from_front ? first : end - 1;
        rest = from_front ? share + 1 : share - (UINT64_C(1) << 32);
    } while (!atomic_compare_exchange_weak(&owner->share, &share, rest));
    return true;
}

static void run_tasks(elk_thread_pool *pool, int self)
{
    const int shares = pool->shares;
    if (self >= shares) return;
    size_t finished = 0, index;
    for (int i = 0; i < shares; i++)
        for (; claim(&pool->workers[(self + i) % shares], i == 0, &index); finished++)
            pool->task(pool->context, index, self);
    if (finished == 0) return;
    const bool was_last = atomic_fetch_sub(&pool->unfinished, finished) == finished;
    if (was_last && pool->sleeping_callers) wake(pool, &pool->run_ended);
}

static void wait_until_in_use(elk_thread_pool *pool, int self)
{
    if (self < pool->width) return;
    elk_mutex_lock(&pool->mutex);
    while (self >= pool->width && !pool->stopping)
        elk_condition_wait(&pool->width_changed, &pool->mutex);
    elk_mutex_unlock(&pool->mutex);
}

static void *work(void *argument)
{
    const worker *self = argument;
    elk_thread_pool *pool = self->pool;
    while (!pool->stopping) {
        wait_until_in_use(pool, self->index);
        const size_t runs_seen = pool->runs;
        run_tasks(pool, self->index);
        wait_until(pool, run_began, runs_seen, &pool->run_began, &pool->sleeping_workers);
    }
    return NULL;
}

/* Returns how many of the `wanted` threads exist. */
static int start_workers(elk_thread_pool *pool, int wanted)
{
    for (; pool->started < wanted; pool->started++) {
        worker *next = &pool->workers[pool->started];
        next->pool = pool;
        next->index = pool->started;
        if (elk_thread_start("elkhorn-worker", work, next, &next->thread) != ELK_OK)
            return pool->started;
    }
    return wanted;
}

elk_status elk_thread_pool_create(int threads, elk_thread_pool **out_pool)
{
    if (threads < 1 || threads > ELK_MAX_THREADS)
        return elk_fail(ELK_INVALID_ARGUMENT, "threads must be from 1 to %d, not %d",
                        ELK_MAX_THREADS, threads);
    elk_thread_pool *pool = elk_allocate_aligned(sizeof *pool + (size_t)threads * sizeof(worker));
    if (!pool) return elk_out_of_memory();
    pool->capacity = threads;
    pool->started = 1;
    pool->width = threads;
    pool->spin = true;
    elk_mutex_init(&pool->mutex);
    elk_condition_init(&pool->run_began);
    elk_condition_init(&pool->run_ended);
    elk_condition_init(&pool->width_changed);
    *out_pool = pool;
    return ELK_OK;
}

void elk_thread_pool_destroy(elk_thread_pool *pool)
{
    if (!pool) return;
    pool->stopping = true;
    wake(pool, &pool->run_began);
    wake(pool, &pool->width_changed);
    for (int i = 1; i < pool->started; i++) elk_thread_join(pool->workers[i].thread);
    elk_condition_destroy(&pool->width_changed);
    elk_condition_destroy(&pool->run_ended);
    elk_condition_destroy(&pool->run_began);
    elk_mutex_destroy(&pool->mutex);
    elk_free_aligned(pool);
}

void elk_thread_pool_limit(elk_thread_pool *pool, int threads, bool spin)
{
    if (!pool) return;
    pool->width = threads < 1 ? 1 : threads > pool->capacity ? pool->capacity : threads;
    pool->spin = spin;
    wake(pool, &pool->width_changed);
}

int elk_thread_pool_width(const elk_thread_pool *pool)
{
    return pool ? pool->width : 1;
}

void elk_thread_pool_run(elk_thread_pool *pool, size_t count, elk_task task, void *context)
{
    const size_t wanted = elk_min_size(count, (size_t)elk_thread_pool_width(pool));
    const size_t shares = wanted > 1 && count <= UINT32_MAX ? start_workers(pool, (int)wanted) : 1;
    if (shares == 1) {
        for (size_t i = 0; i < count; i++) task(context, i, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    pool->unfinished = count;
    pool->shares = (int)shares;
    for (uint64_t i = 0; i < shares; i++)
        pool->workers[i].share = (count * i / shares) | (count * (i + 1) / shares) << 32;
    pool->runs++;
    if (pool->sleeping_workers) wake(pool, &pool->run_began);
    run_tasks(pool, 0);
    wait_until(pool, run_ended, 0, &pool->run_ended, &pool->sleeping_callers);
}
