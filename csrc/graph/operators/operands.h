/* Checking an operator's operands, and reading the shapes and axes among them. */
#ifndef ELK_GRAPH_OPERATORS_OPERANDS_H
#define ELK_GRAPH_OPERATORS_OPERANDS_H

#include <string.h>

#include "graph/operator.h"

/* Input `index`, in a set such as `shape_operands`. */
#define ELK_INPUT(index) (1U << (index))

/* The first word of each key for elk_step_share(), which keeps the kinds of key apart. */
enum {
    ELK_SHARED_FILTER = 1,
    ELK_SHARED_TABLE,
    ELK_SHARED_NARROW,
    ELK_SHARED_VOLUME_FILTER,
    ELK_SHARED_NUMBERED_VARIABLES,
};

/* A float as part of such a key. */
static inline uint32_t elk_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* For `create`. Fails unless the step has this output, and with this type. */
elk_status elk_expect_output(const elk_step *step, size_t output, elk_dtype dtype);

/* For `create`. Fails unless every output has the type of input `source`, and every shape operand
 * is int32 or int64. */
elk_status elk_expect_type_kept(const elk_step *step, size_t source);

/* The whole `create` of an operator that has only that to check, for input 0. */
elk_status elk_create_type_kept(elk_step *step);

/* The shape whose dimensions are the values of a constant vector. They may be negative. */
elk_status elk_constant_shape(const elk_tensor *tensor, elk_shape *out_shape);

/* Fails unless `tensor` has exactly `count` values. */
elk_status elk_expect_count(const elk_tensor *tensor, uint64_t count);

/* The values of a constant that must have exactly `count`. */
elk_status elk_constant_list(const elk_tensor *tensor, size_t count, int32_t *out_values);

/* A constant with one value, as an axis among `rank`. */
elk_status elk_constant_axis(const elk_tensor *tensor, int rank, int *out_axis);

/* For `run`: as elk_resolve_axis(), for element `index` of an int32 or int64 input. Fails with
 * ELK_INVALID_ARGUMENT. */
elk_status elk_run_axis(const void *axes, elk_dtype dtype, size_t index, int rank, int *out_axis);

/* `shape` with one more dimension, of `size`, at `axis`. */
elk_status elk_insert_dimension(elk_shape *shape, int axis, int32_t size);

#endif
