/* RESHAPE, SQUEEZE, EXPAND_DIMS and DENSIFY, which pass their input's bytes on unchanged. */
#include "graph/operators/movement/movement.h"

enum { RESHAPE_NEW_SHAPE = 0, SQUEEZE_DIMS = 0 };

static elk_status become_alias(elk_step *step, const elk_shape *shape)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_step_output(step, 0, input->dtype, shape));
    ELK_REQUIRE(step->outputs[0]->count == input->count, "the shape %s cannot become %s",
                elk_shape_text(&input->shape).text, elk_shape_text(shape).text);
    step->is_alias = true;
    return ELK_OK;
}

/* The options have the shape unless input 1 is a vector of int32, or they are empty. */
static bool has_shape_operand(const elk_step *step, bool has_options)
{
    const elk_tensor *given = step->inputs[1];
    if (!step->shape_operands || given->shape.rank == 0) return false;
    return !has_options || (given->shape.rank == 1 && given->dtype == ELK_INT32);
}

static elk_status requested_shape(const elk_step *step, elk_shape *out_shape)
{
    const elk_vector dims = elk_table_vector(step->options, RESHAPE_NEW_SHAPE, sizeof(int32_t));
    if (has_shape_operand(step, dims.count > 0))
        return elk_constant_shape(step->inputs[1], out_shape);

    ELK_SUPPORT(dims.count <= ELK_MAX_RANK, "its output has %zu dimensions, and the limit is %d",
                dims.count, ELK_MAX_RANK);
    *out_shape = (elk_shape){.rank = (int32_t)dims.count};
    for (size_t i = 0; i < dims.count; i++)
        out_shape->dims[i] = (int32_t)elk_vector_integer(dims, i);
    /* Early converters wrote a scalar's shape as (0). */
    if (dims.count == 1 && out_shape->dims[0] == 0) out_shape->rank = 0;
    return ELK_OK;
}

/* Zeros do not count, so that the -1 in the shape of an empty tensor has one answer. */
static int64_t product_of_positive(const elk_shape *shape)
{
    int64_t product = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 0) product = elk_dimension(product * shape->dims[axis]);
    return product;
}

static elk_status create_reshape(elk_step *step)
{
    const elk_tensor *given = step->inputs[1];
    if (!given || !(ELK_TYPE(given->dtype) & ELK_TYPES_INDEX)) step->shape_operands = 0;
    return elk_expect_output(step, 0, step->inputs[0]->dtype);
}

static elk_status reshape_reshape(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    elk_shape shape;
    ELK_TRY(requested_shape(step, &shape));
    int open_axis = -1;
    bool has_zero = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] == -1) open_axis = axis;
        has_zero |= shape.dims[axis] == 0;
    }
    if (open_axis >= 0) {
        const int64_t count = has_zero ? product_of_positive(&input->shape) : (int64_t)input->count;
        shape.dims[open_axis] = (int32_t)(count / product_of_positive(&shape));
    }
    return become_alias(step, &shape);
}

static elk_status reshape_squeeze(elk_step *step)
{
    const elk_shape *input = &step->inputs[0]->shape;
    const elk_vector axes = elk_table_vector(step->options, SQUEEZE_DIMS, sizeof(int32_t));
    ELK_REQUIRE(axes.count <= ELK_MAX_RANK, "it lists %zu axes", axes.count);
    bool is_listed[ELK_MAX_RANK] = {false};
    for (size_t i = 0; i < axes.count; i++) {
        int axis;
        ELK_TRY(elk_resolve_axis((int32_t)elk_vector_integer(axes, i), input->rank, &axis));
        ELK_REQUIRE(input->dims[axis] == 1, "dimension %d of %s is not 1", axis,
                    elk_shape_text(input).text);
        is_listed[axis] = true;
    }
    elk_shape shape = {0};
    for (int axis = 0; axis < input->rank; axis++)
        if (axes.count ? !is_listed[axis] : input->dims[axis] != 1)
            shape.dims[shape.rank++] = input->dims[axis];
    return become_alias(step, &shape);
}

static elk_status reshape_expand_dims(elk_step *step)
{
    elk_shape shape = step->inputs[0]->shape;
    int axis;
    ELK_TRY(elk_constant_axis(step->inputs[1], shape.rank + 1, &axis));
    ELK_TRY(elk_insert_dimension(&shape, axis, 1));
    return become_alias(step, &shape);
}

const elk_operator_definition elk_reshape_operator = {
    .code = ELK_OP_RESHAPE,
    .create = create_reshape,
    .reshape = reshape_reshape,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 1,
    .max_inputs = 2,
    .types = ELK_TYPES_ALL,
    .note = "shape operand: the shape",
    .accepts_empty = true,
};

/* The graph has already written the sparse input out in full. */
static elk_status reshape_densify(elk_step *step)
{
    step->is_alias = true;
    return elk_step_output(step, 0, step->inputs[0]->dtype, &step->inputs[0]->shape);
}

const elk_operator_definition elk_densify_operator = {
    .code = ELK_OP_DENSIFY,
    .create = elk_create_type_kept,
    .reshape = reshape_densify,
    .min_inputs = 1,
    .types = ELK_TYPES_ALL,
    .note = "any operator takes sparse constants, which are expanded at load",
    .accepts_empty = true,
};

const elk_operator_definition elk_squeeze_operator = {
    .code = ELK_OP_SQUEEZE,
    .create = elk_create_type_kept,
    .reshape = reshape_squeeze,
    .min_inputs = 1,
    .types = ELK_TYPES_ALL,
    .accepts_empty = true,
};

const elk_operator_definition elk_expand_dims_operator = {
    .code = ELK_OP_EXPAND_DIMS,
    .create = elk_create_type_kept,
    .reshape = reshape_expand_dims,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .note = "shape operand: the axis",
    .accepts_empty = true,
};
