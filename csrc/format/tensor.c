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

/* Flipping the sign bit and subtracting it extends the sign. */
static inline uint8_t value_at(const uint8_t *packed, size_t index, unsigned bits, uint8_t sign)
{
    const unsigned stored = packed[index / (8 / bits)] >> index % (8 / bits) * bits;
    return (uint8_t)(((stored & ((1U << bits) - 1)) ^ sign) - sign);
}

typedef uint8_t sixteen_bytes __attribute__((vector_size(16)));

/* Splits the first or second eight bytes into their low and high `bits`, with a byte for each. */
static inline sixteen_bytes split_bytes(sixteen_bytes bytes, int half, unsigned bits)
{
    const sixteen_bytes a = bytes & (uint8_t)((1U << bits) - 1), b = bytes >> bits;
    const int i = 8 * half;
    return (sixteen_bytes){a[i],     b[i],     a[i + 1], b[i + 1], a[i + 2], b[i + 2],
                           a[i + 3], b[i + 3], a[i + 4], b[i + 4], a[i + 5], b[i + 5],
                           a[i + 6], b[i + 6], a[i + 7], b[i + 7]};
}

/* `bits` is a constant. The middle loop takes eight bytes at a time. */
static inline __attribute__((always_inline)) void unpack(const uint8_t *packed, size_t first,
                                                         size_t count, unsigned bits,
                                                         bool is_signed, uint8_t *values)
{
    const size_t per_byte = 8 / bits;
    const uint8_t sign = (uint8_t)(is_signed << (bits - 1));
    for (; count && first % per_byte; count--) *values++ = value_at(packed, first++, bits, sign);
    packed += first / per_byte;
    for (; count >= 8 * per_byte; count -= 8 * per_byte, packed += 8, values += 8 * per_byte) {
        sixteen_bytes bytes;
        memcpy(&bytes, packed, sizeof bytes); /* the second eight may be slack */
        const sixteen_bytes nibbles = split_bytes(bytes, 0, 4);
        const sixteen_bytes low =
            ((bits == 4 ? nibbles : split_bytes(nibbles, 0, 2)) ^ sign) - sign;
        memcpy(values, &low, sizeof low);
        if (bits == 4) continue;
        const sixteen_bytes high = (split_bytes(nibbles, 1, 2) ^ sign) - sign;
        memcpy(values + sizeof low, &high, sizeof high);
    }
    for (size_t i = 0; i < count; i++) values[i] = value_at(packed, i, bits, sign);
}

void elk_tensor_unpack(const elk_tensor *tensor, size_t first, size_t count, void *out_values)
{
    const bool is_signed = tensor->dtype == ELK_INT8;
    if (tensor->narrow_bits == 4)
        unpack(tensor->narrow_data, first, count, 4, is_signed, out_values);
    else
        unpack(tensor->narrow_data, first, count, 2, is_signed, out_values);
}
