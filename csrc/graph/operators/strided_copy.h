/* Copying between two strided views of memory. Every rearrangement of a tensor is done this way. */
#ifndef ELK_GRAPH_OPERATORS_STRIDED_COPY_H
#define ELK_GRAPH_OPERATORS_STRIDED_COPY_H

#include "graph/operator.h"

/* Strides are in bytes. That of the source may be negative, or 0 to repeat. */
typedef struct elk_copy_axis {
    size_t count;
    ptrdiff_t from_stride, to_stride;
} elk_copy_axis;

/* Nested loops, outermost first, around a copy of `unit` bytes. */
typedef struct elk_copy {
    size_t unit;
    ptrdiff_t from_offset, to_offset;
    int rank;
    elk_copy_axis axes[2 * ELK_MAX_RANK];
} elk_copy;

/* Adds a loop inside those that `copy` has. */
static inline void elk_copy_add_axis(elk_copy *copy, int64_t count, int64_t from_stride,
                                     int64_t to_stride)
{
    copy->axes[copy->rank++] =
        (elk_copy_axis){(size_t)count, (ptrdiff_t)from_stride, (ptrdiff_t)to_stride};
}

size_t elk_copy_bytes(const elk_copy *copy);

/* Rewrites the loops as fewer and longer ones, in a better order, that have the same effect. */
void elk_copy_optimize(elk_copy *copy);

/* The views must not overlap. Touches no byte outside them. */
void elk_copy_run(const elk_copy *copy, const void *from, void *to, elk_thread_pool *pool);

/* Writes `count` copies of one element. */
void elk_fill(void *to, const void *element, size_t element_bytes, size_t count);

#endif
