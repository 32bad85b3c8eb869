/* The thread pool runs each task once, whatever its threads are doing. */
#include <stdatomic.h>

#include "base/os/clock.h"
#include "base/thread_pool.h"
#include "check.h"

enum { THREADS = 5, MOST_TASKS = 40 };

/* Plain fields, so that ThreadSanitizer checks the pool's ordering. */
typedef struct tally {
    int runs[MOST_TASKS];
    int runs_by_worker[THREADS];
} tally;

static void count_run(void *context, size_t index, int worker)
{
    tally *seen = context;
    CHECK(index < MOST_TASKS && worker >= 0 && worker < THREADS);
    seen->runs[index]++;
    seen->runs_by_worker[worker]++;
}

static tally run_and_count(elk_thread_pool *pool, size_t count)
{
    tally seen = {0};
    elk_thread_pool_run(pool, count, count_run, &seen);
    for (size_t i = 0; i < MOST_TASKS; i++) CHECK_EQUAL(seen.runs[i], i < count);
    return seen;
}

static void test_each_task_runs_once_while_the_limit_changes(void)
{
    elk_thread_pool *pool;
    CHECK_OK(elk_thread_pool_create(THREADS, &pool));
    uint64_t random = 1;
    for (int i = 0; i < 3000; i++) {
        if (i % 50 == 0)
            elk_thread_pool_limit(pool, random_between(&random, 1, THREADS), i % 100 == 0);
        run_and_count(pool, (size_t)random_between(&random, 0, MOST_TASKS));
    }
    elk_thread_pool_destroy(pool);
}

static void meet_the_others(void *context, size_t index, int worker)
{
    (void)index, (void)worker;
    atomic_int *arrived = context;
    const int64_t deadline_ns = elk_deadline_in(60 * ELK_SECOND);
    for (++*arrived; *arrived < THREADS; elk_sleep_until(elk_deadline_in(ELK_MILLISECOND)))
        CHECK(elk_now_ns() < deadline_ns);
}

static void test_sleeping_workers_all_join_a_run(void)
{
    elk_thread_pool *pool;
    CHECK_OK(elk_thread_pool_create(THREADS, &pool));
    for (int i = 0; i < 3; i++) {
        atomic_int arrived = 0;
        elk_thread_pool_run(pool, THREADS, meet_the_others, &arrived);
        elk_thread_pool_limit(pool, 1, false);
        elk_sleep_until(elk_deadline_in(5 * ELK_MILLISECOND));
        elk_thread_pool_limit(pool, THREADS, false);
    }
    elk_thread_pool_destroy(pool);
}

static void test_the_caller_works_alone_without_a_pool_or_under_a_limit_of_one(void)
{
    CHECK_EQUAL(run_and_count(NULL, MOST_TASKS).runs_by_worker[0], MOST_TASKS);
    elk_thread_pool *pool;
    CHECK_OK(elk_thread_pool_create(THREADS, &pool));
    elk_thread_pool_limit(pool, 1, true);
    CHECK_EQUAL(run_and_count(pool, MOST_TASKS).runs_by_worker[0], MOST_TASKS);
    elk_thread_pool_limit(pool, THREADS + 1, true);
    CHECK_EQUAL(elk_thread_pool_width(pool), THREADS);
    elk_thread_pool_destroy(pool);
}

static void test_a_thread_count_out_of_range_is_refused(void)
{
    elk_thread_pool *pool;
    CHECK_FAILS(elk_thread_pool_create(0, &pool), ELK_INVALID_ARGUMENT, "not 0");
    CHECK_FAILS(elk_thread_pool_create(ELK_MAX_THREADS + 1, &pool), ELK_INVALID_ARGUMENT, "257");
}

int main(void)
{
    RUN(test_each_task_runs_once_while_the_limit_changes);
    RUN(test_sleeping_workers_all_join_a_run);
    RUN(test_the_caller_works_alone_without_a_pool_or_under_a_limit_of_one);
    RUN(test_a_thread_count_out_of_range_is_refused);
}
