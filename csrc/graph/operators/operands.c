/* Reading the shapes and axes that operators take as inputs. */
#include "graph/operators/operands.h"

elk_status elk_constant_shape(const elk_tensor *tensor, elk_shape *out_shape)
{
    *out_shape = (elk_shape){.rank = (int32_t)tensor->count};
    return elk_constant_integers(tensor, ELK_MAX_RANK, out_shape->dims);
}

elk_status elk_constant_axis(const elk_tensor *tensor, int rank, int *out_axis)
{
    int32_t axis;
    ELK_TRY(elk_constant_list(tensor, 1, &axis));
    return elk_resolve_axis(axis, rank, out_axis);
}

elk_status elk_constant_list(const elk_tensor *tensor, size_t count, int32_t *out_values)
{
    ELK_REQUIRE(tensor->count == count, "tensor '%s' has %zu values, and must have %zu",
                tensor->name, tensor->count, count);
    return elk_constant_integers(tensor, count, out_values);
}

elk_status elk_insert_dimension(elk_shape *shape, int axis, int32_t size)
{
    ELK_SUPPORT(shape->rank < ELK_MAX_RANK, "its output would have more than %d dimensions",
                ELK_MAX_RANK);
    for (int i = shape->rank++; i > axis; i--) shape->dims[i] = shape->dims[i - 1];
    shape->dims[axis] = size;
    return ELK_OK;
}
