/* A model loaded on the members of a pool. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_PROGRAM_H
#define ELK_BACKENDS_COMPOSITE_POOL_PROGRAM_H

#include "backends/composite/pool/late_loader.h"
#include "backends/composite/pool/pool.h"

/* The model on one member. */
typedef struct elk_replica {
    size_t member;
    elk_package *package;
    bool is_twin; /* the uncompiled model, with a plan and a layout of its own */
    bool has_raw_layout;

    /* The work that it could have done, had its parameters been resident, since its member fell
     * idle. Guarded by the pool's lock. */
    int64_t idle_since_ns, missed_ns;
} elk_replica;

typedef struct elk_pool_program {
    elk_program base; /* `copies` counts the replicas: one if it is stateful */
    elk_pool *pool;
    const elk_description *model; /* the first replica's */
    bool stateful;
    uint64_t
        awaited; /* the set of members that were out of reach; the latecomers' once they exist */
    elk_late_loader *late_loader;
    elk_replica replicas[]; /* each is filled in before it is counted */
} elk_pool_program;

/* Loads the model on each member that can run it. The caller owns `base.description`. */
elk_status elk_pool_program_create(elk_pool *pool, const elk_model_source *source,
                                   elk_pool_program **out_program);
void elk_pool_program_destroy(elk_pool_program *program);

static inline elk_pool_program *elk_pool_program_of(const elk_program *program)
{
    return ELK_CONTAINER(program, elk_pool_program, base);
}

static inline elk_device *elk_replica_device(const elk_replica *replica)
{
    return elk_package_device(replica->package);
}

#endif
