/* The plans of one module, by segment and input shapes. Thread-safe. */
#ifndef ELK_GRAPH_PLAN_CACHE_H
#define ELK_GRAPH_PLAN_CACHE_H

#include "base/os/thread.h"
#include "graph/planner.h"

/* Beyond this, the plans that were used longest ago are dropped. Permanent ones do not count. */
enum { ELK_PLAN_CACHE_BYTES = 32 << 20 };

typedef struct elk_plan_cache {
    const elk_build_context *context;
    elk_mutex lock;
    elk_hash_table plans ELK_GUARDED_BY(lock);
    elk_link by_age ELK_GUARDED_BY(lock); /* least recently used first */
    elk_link permanent ELK_GUARDED_BY(lock);
    size_t bytes ELK_GUARDED_BY(lock); /* of those in `by_age` */
} elk_plan_cache;

void elk_plan_cache_init(elk_plan_cache *cache, const elk_build_context *context);
void elk_plan_cache_destroy(elk_plan_cache *cache);

/* The plan for what `slots` hold, or NULL. The caller releases it. */
elk_plan *elk_plan_cache_find(elk_plan_cache *cache, const elk_segment *segment,
                              const elk_array *slots);

/* Makes and keeps that plan, and takes its cost from `budget`. The caller releases it. */
elk_status elk_plan_cache_add(elk_plan_cache *cache, const elk_segment *segment,
                              const elk_array *slots, bool is_permanent, elk_budget *budget,
                              elk_plan **out_plan);

#endif
