/* A parallel loop over an operator's independent items. Small loops stay on one thread. */
#include "graph/operators/parallel.h"

#include <stdatomic.h>

enum {
    /* A few microseconds of work, in elements. Handing less to a thread takes longer than doing it.
     */
    SMALLEST_TASK = 1 << 14,

    /* More than one, so that a thread that starts late holds up the others less. */
    TASKS_PER_THREAD = 2,
};

typedef struct division {
    const elk_run *run;
    elk_items_function function;
    uint64_t count, tasks;
    _Atomic(const char *) problem;
} division;

static void run_task(void *context, size_t index, int worker)
{
    division *work = context;
    const char *problem = work->function(work->run, work->count * index / work->tasks,
                                         work->count * (index + 1) / work->tasks, worker);
    if (problem) atomic_store(&work->problem, problem);
}

elk_status elk_parallel_for(const elk_run *run, size_t count, size_t item_cost,
                            elk_items_function function)
{
    const size_t width = (size_t)elk_thread_pool_width(run->pool);
    const size_t affordable = width > 1 ? count * item_cost / SMALLEST_TASK : 1;
    const size_t tasks = elk_min_size(elk_min_size(affordable, count), width * TASKS_PER_THREAD);
    const char *problem;
    if (tasks > 1) {
        division work = {.run = run, .function = function, .count = count, .tasks = tasks};
        elk_thread_pool_run(run->pool, tasks, run_task, &work);
        problem = atomic_load(&work.problem);
    } else {
        problem = function(run, 0, count, 0);
    }
    return problem ? elk_fail(ELK_INVALID_ARGUMENT, "%s", problem) : ELK_OK;
}
