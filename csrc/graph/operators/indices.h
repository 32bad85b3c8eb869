/* What operators that read indices at run time share. */
#ifndef ELK_GRAPH_OPERATORS_INDICES_H
#define ELK_GRAPH_OPERATORS_INDICES_H

#include "graph/operators/numbers.h"
#include "graph/operators/operands.h"

/* The whole `create` of an operator that keeps input 0's type, and whose input 1 has indices. */
static inline elk_status elk_create_indexed(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[1], ELK_TYPES_INDEX));
    return elk_expect_type_kept(step, 0);
}

/* Fails unless `index` lies in a dimension of `size`. */
static inline elk_status elk_expect_index(int64_t index, int32_t size)
{
    if (index >= 0 && index < size) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT, "index %lld is outside a dimension of %d",
                    (long long)index, size);
}

/* `indices` has rows with an index for each dimension of `indexed`. Gives the row-major position
 * that row number `pick` names. */
static inline elk_status elk_find_slice(const elk_shape *indexed, const void *indices,
                                        elk_dtype index_type, size_t pick, size_t *out_slice)
{
    size_t slice = 0;
    for (int axis = 0; axis < indexed->rank; axis++) {
        const int64_t index =
            elk_integer_at(indices, index_type, pick * (size_t)indexed->rank + (size_t)axis);
        ELK_TRY(elk_expect_index(index, indexed->dims[axis]));
        slice = slice * (size_t)indexed->dims[axis] + (size_t)index;
    }
    *out_slice = slice;
    return ELK_OK;
}

/* Adds the dimensions of `from`, from `first` up to but not including `end`, to `shape`. */
static inline elk_status elk_append_dimensions(elk_shape *shape, const elk_shape *from, int first,
                                               int end)
{
    for (int axis = first; axis < end; axis++)
        ELK_TRY(elk_insert_dimension(shape, shape->rank, from->dims[axis]));
    return ELK_OK;
}

#endif
