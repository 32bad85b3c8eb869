/* Checking an operator's operands, and reading the shapes and axes among them. */
#include "graph/operators/operands.h"

#include "graph/operators/numbers.h"

elk_status elk_expect_output(const elk_step *step, size_t output, elk_dtype dtype)
{
    ELK_REQUIRE(output < step->output_count, "it has %zu outputs, and needs at least %zu",
                step->output_count, output + 1);
    const elk_tensor *tensor = step->outputs[output];
    ELK_REQUIRE(tensor->dtype == dtype, "output '%s' is %s, and must be %s", tensor->name,
                elk_dtype_name(tensor->dtype), elk_dtype_name(dtype));
    return ELK_OK;
}

elk_status elk_expect_type_kept(const elk_step *step, size_t source)
{
    for (size_t i = 0; i < step->input_count && step->shape_operands >> i; i++)
        if (step->shape_operands & ELK_INPUT(i))
            ELK_TRY(elk_expect_type(step->inputs[i], ELK_TYPES_INDEX));
    for (size_t i = 0; i < step->output_count; i++)
        ELK_TRY(elk_expect_output(step, i, step->inputs[source]->dtype));
    return ELK_OK;
}

elk_status elk_create_type_kept(elk_step *step)
{
    return elk_expect_type_kept(step, 0);
}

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

elk_status elk_expect_count(const elk_tensor *tensor, uint64_t count)
{
    ELK_REQUIRE(tensor->count == count, "tensor '%s' has %zu values, and must have %llu",
                tensor->name, tensor->count, (unsigned long long)count);
    return ELK_OK;
}

elk_status elk_constant_list(const elk_tensor *tensor, size_t count, int32_t *out_values)
{
    ELK_TRY(elk_expect_count(tensor, count));
    return elk_constant_integers(tensor, count, out_values);
}

elk_status elk_run_axis(const void *axes, elk_dtype dtype, size_t index, int rank, int *out_axis)
{
    const int64_t axis = elk_clamp_to(elk_integer_at(axes, dtype, index), elk_range_of(ELK_INT32));
    return elk_resolve_axis((int32_t)axis, rank, out_axis) == ELK_OK ? ELK_OK
                                                                     : ELK_INVALID_ARGUMENT;
}

elk_status elk_insert_dimension(elk_shape *shape, int axis, int32_t size)
{
    ELK_SUPPORT(shape->rank < ELK_MAX_RANK, "its output would have more than %d dimensions",
                ELK_MAX_RANK);
    for (int i = shape->rank++; i > axis; i--) shape->dims[i] = shape->dims[i - 1];
    shape->dims[axis] = size;
    return ELK_OK;
}
