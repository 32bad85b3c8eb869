/* A hash table of plans, which drops the least recently used. */
#include "graph/plan_cache.h"

/* Roughly what the allocator and the alignment add to an operator's allocations. */
enum { OPERATOR_OVERHEAD_BYTES = 1024 };

void elk_plan_cache_init(elk_plan_cache *cache, const elk_build_context *context)
{
    *cache = (elk_plan_cache){.context = context};
    elk_mutex_init(&cache->lock);
    elk_mutex_lock(&cache->lock);
    elk_list_init(&cache->by_age);
    elk_list_init(&cache->permanent);
    elk_mutex_unlock(&cache->lock);
}

static void drop_first(elk_plan_cache *cache, elk_link *list) ELK_REQUIRES(cache->lock)
{
    elk_plan *plan = ELK_CONTAINER(list->next, elk_plan, by_age);
    elk_list_remove(&plan->by_age);
    elk_hash_table_remove(&cache->plans, &plan->by_key);
    cache->bytes -= plan->cached_bytes;
    elk_plan_release(plan);
}

void elk_plan_cache_destroy(elk_plan_cache *cache)
{
    elk_mutex_lock(&cache->lock);
    while (!elk_list_empty(&cache->by_age)) drop_first(cache, &cache->by_age);
    while (!elk_list_empty(&cache->permanent)) drop_first(cache, &cache->permanent);
    elk_hash_table_clear(&cache->plans);
    elk_mutex_unlock(&cache->lock);
    elk_mutex_destroy(&cache->lock);
}

static uint64_t hash_of(const elk_segment *segment, const elk_array *slots)
{
    uint64_t hash = (uintptr_t)segment;
    for (size_t i = 0; i < segment->inputs.count; i++) {
        const elk_port *port = &segment->inputs.ports[i];
        const elk_array *given = &slots[port->place];
        hash = elk_hash_bytes(hash, given->shape.dims, (size_t)given->shape.rank * sizeof(int32_t));
        if (port->is_key)
            hash = elk_hash_bytes(hash, given->data,
                                  elk_min_size(given->bytes, ELK_MAX_KEY_INPUT_BYTES));
    }
    return hash;
}

elk_plan *elk_plan_cache_find(elk_plan_cache *cache, const elk_segment *segment,
                              const elk_array *slots)
{
    const uint64_t hash = hash_of(segment, slots);
    elk_plan *found = NULL;
    elk_mutex_lock(&cache->lock);
    for (elk_hash_item *item = elk_hash_table_chain(&cache->plans, hash); item && !found;
         item = item->next) {
        elk_plan *plan = ELK_CONTAINER(item, elk_plan, by_key);
        if (item->hash == hash && plan->segment == segment && elk_plan_fits(plan, slots))
            found = plan;
    }
    if (found) elk_refcount_retain(&found->references);
    if (found && found->cached_bytes) {
        elk_list_remove(&found->by_age);
        elk_list_insert_before(&cache->by_age, &found->by_age);
    }
    elk_mutex_unlock(&cache->lock);
    return found;
}

static size_t bytes_of(const elk_plan *plan, size_t allocated_bytes)
{
    const elk_segment *segment = plan->segment;
    size_t bytes = sizeof *plan + allocated_bytes + segment->tensor_count * sizeof(elk_value) +
                   segment->operation_count * (sizeof(elk_node) + OPERATOR_OVERHEAD_BYTES);
    for (size_t i = 0; i < segment->inputs.count; i++)
        if (segment->inputs.ports[i].is_key)
            bytes += plan->values[segment->inputs.ports[i].value].tensor.bytes;
    return bytes;
}

/* Two threads may each add a plan for the same shapes, of which one then ages out. */
elk_status elk_plan_cache_add(elk_plan_cache *cache, const elk_segment *segment,
                              const elk_array *slots, bool is_permanent, elk_budget *budget,
                              elk_plan **out_plan)
{
    elk_plan *plan;
    ELK_TRY(elk_plan_create(cache->context, segment, slots, *budget, &plan));
    if (!is_permanent) plan->cached_bytes = bytes_of(plan, budget->bytes - plan->budget.bytes);
    *budget = plan->budget;
    const uint64_t hash = hash_of(segment, slots);

    elk_mutex_lock(&cache->lock);
    const elk_status status = elk_hash_table_insert(&cache->plans, &plan->by_key, hash);
    if (status == ELK_OK) {
        while (!elk_list_empty(&cache->by_age) &&
               cache->bytes + plan->cached_bytes > ELK_PLAN_CACHE_BYTES)
            drop_first(cache, &cache->by_age);
        elk_list_insert_before(is_permanent ? &cache->permanent : &cache->by_age, &plan->by_age);
        cache->bytes += plan->cached_bytes;
        elk_refcount_retain(&plan->references);
    }
    elk_mutex_unlock(&cache->lock);
    if (status == ELK_OK)
        *out_plan = plan;
    else
        elk_plan_release(plan);
    return status;
}
