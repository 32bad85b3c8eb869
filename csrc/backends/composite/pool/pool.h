/* A pool: several devices that run the same models, as one. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_POOL_H
#define ELK_BACKENDS_COMPOSITE_POOL_POOL_H

#include "backends/composite/group.h"
#include "base/os/thread.h"

typedef struct elk_pool {
    elk_group group;
    elk_mutex lock; /* taken after the pool's engine's, and before a member's */
    size_t stateful_programs[ELK_MAX_MEMBERS] ELK_GUARDED_BY(lock); /* on each member */

    /* The thread that looks for late jobs, in takeover.c. */
    elk_thread watcher;
    elk_condition wake;
    bool watching ELK_GUARDED_BY(lock);
    int64_t next_look_ns ELK_GUARDED_BY(lock);
} elk_pool;

#endif
