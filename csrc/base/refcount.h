/* Atomic reference counts. */
#ifndef ELK_BASE_REFCOUNT_H
#define ELK_BASE_REFCOUNT_H

#include <stdatomic.h>
#include <stdbool.h>

typedef atomic_int elk_refcount;

static inline void elk_refcount_retain(elk_refcount *count)
{
    atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
}

/* True for the last reference, whose holder destroys the object. */
static inline bool elk_refcount_release(elk_refcount *count)
{
    return atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}

#endif
