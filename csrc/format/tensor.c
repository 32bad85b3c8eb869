/* Comparing, printing and bounding shapes. */
#include "format/tensor.h"

#include <stdio.h>
#include <string.h>

bool elk_shape_equal(const elk_shape *a, const elk_shape *b)
{
    return a->rank == b->rank && !memcmp(a->dims, b->dims, (size_t)a->rank * sizeof a->dims[0]);
}

elk_shape_string elk_shape_text(const elk_shape *shape)
{
    elk_shape_string string = {"("};
    size_t length = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        length += (size_t)snprintf(string.text + length, sizeof string.text - length, "%s%d",
                                   axis ? ", " : "", shape->dims[axis]);
    string.text[length] = ')';
    return string;
}

bool elk_tensor_set_shape(elk_tensor *tensor, const elk_shape *shape)
{
    uint64_t bound = elk_dtype_size(tensor->dtype);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0) return false;
        if (shape->dims[axis] > 0) bound *= (uint64_t)shape->dims[axis];
        if (bound > ELK_MAX_TENSOR_BYTES) return false;
    }
    tensor->shape = *shape;
    tensor->count = elk_shape_product(shape, 0, shape->rank);
    tensor->bytes = tensor->count * elk_dtype_size(tensor->dtype);
    return true;
}
