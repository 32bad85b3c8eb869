/* Table look-ups, shared among threads. */
#include "graph/lookup.h"

#include "kernels/kernels.h"

/* Less than this takes no longer than waking a thread. */
enum { LOOKUP_TASK_BYTES = 64 << 10 };

static void lookup_task(void *context, size_t index, int worker)
{
    (void)worker;
    const elk_run *run = context;
    const elk_lookup *lookup = run->parameters;
    const size_t first = index * LOOKUP_TASK_BYTES;
    run->kernels->elementwise.lookup(
        (const uint8_t *)run->inputs[0] + first, (uint8_t *)run->outputs[0] + first,
        elk_min_size(LOOKUP_TASK_BYTES, lookup->count - first), lookup->table);
}

elk_status elk_run_lookup(const elk_run *run)
{
    const elk_lookup *lookup = run->parameters;
    elk_thread_pool_run(run->pool, elk_divide_up(lookup->count, LOOKUP_TASK_BYTES), lookup_task,
                        (void *)run);
    return ELK_OK;
}
