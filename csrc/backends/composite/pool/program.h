/* A model loaded on the members of a pool. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_PROGRAM_H
#define ELK_BACKENDS_COMPOSITE_POOL_PROGRAM_H

#include "backends/composite/pool/late_loader.h"
#include "backends/composite/pool/pool.h"

/* The model on one member. */
typedef struct elk_replica {
    elk_pool *pool;
    size_t member;
    elk_package *package;
    bool is_twin; /* the uncompiled model, with a plan and a layout of its own */
    bool has_raw_layout;
    bool runs_every_call; /* else only the main graph, at the described shapes */

    /* When its member fell idle, and the work that it could have done since, had its parameters
     * been resident. */
    int64_t idle_since_ns ELK_GUARDED_BY(pool->lock);
    int64_t missed_ns ELK_GUARDED_BY(pool->lock);
} elk_replica;

typedef struct elk_pool_program {
    elk_program base; /* `copies` counts the replicas: one if it is stateful */
    elk_pool *pool;
    struct elk_pool_family *family; /* shared with its instances */
    const elk_description *model;   /* the first replica's */
    bool stateful;
    _Atomic uint64_t unreachable; /* the set of members that the late loader is to try again */
    elk_late_loader *late_loader;
    elk_replica replicas[]; /* each is filled in before it is counted */
} elk_pool_program;

/* Loads the model on each member that can run it or, if it is stateful, on one. The caller owns
 * `base.description`. */
elk_status elk_pool_program_create(elk_pool *pool, const elk_model_source *source,
                                   elk_pool_program **out_program);

/* The same, with instances of the packages that the members have. A stateful instance is placed as
 * a new load would be, so a member that does not have the model yet loads it, once. */
elk_status elk_pool_program_instantiate(const elk_pool_program *origin,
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
