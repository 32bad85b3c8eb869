/* Comparing, printing and bounding shapes, and unpacking values of under a byte. */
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

void elk_tensor_unpack(const elk_tensor *tensor, size_t first, size_t count, void *out_values)
{
    const unsigned bits = tensor->narrow_bits, mask = (1U << bits) - 1;
    const unsigned sign = tensor->dtype == ELK_INT8 ? 1U << (bits - 1) : 0;
    uint8_t *values = out_values;
    for (size_t i = 0; i < count; i++) {
        const uint64_t bit = (uint64_t)(first + i) * bits;
        values[i] = (uint8_t)(((tensor->narrow_data[bit / 8] >> bit % 8 & mask) ^ sign) - sign);
    }
}
