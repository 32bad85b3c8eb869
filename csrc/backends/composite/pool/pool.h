/* A pool: several devices that run the same models, as one. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_POOL_H
#define ELK_BACKENDS_COMPOSITE_POOL_POOL_H

#include "backends/composite/group.h"
#include "base/os/thread.h"

typedef struct elk_pool {
    elk_group group;
    elk_mutex lock; /* taken after the pool's engine's, and before a member's */
    size_t stateful_programs[ELK_MAX_MEMBERS]; /* on each member; guarded by lock */

    elk_thread watcher; /* takeover.c's; the lock guards the rest */
    elk_condition wake;
    bool watching;
    int64_t next_look_ns;
} elk_pool;

/* With no members yet. NULL if there is no memory. Its backend's `close` frees it. */
elk_pool *elk_pool_create(void);

/* An entry for elk_backend_ops: each name that any member serves, once and in sorted order. */
elk_status elk_pool_list_served_names(elk_backend *backend, elk_name_visitor visit,
                                      void *user_data);

#endif
