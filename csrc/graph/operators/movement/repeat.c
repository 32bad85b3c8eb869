/* TILE, BROADCAST_TO, FILL and ZEROS_LIKE, which repeat a tensor or a value. */
#include "graph/operators/movement/movement.h"
#include "graph/operators/moves.h"

static elk_status reshape_tile(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    elk_shape shape = input->shape;
    int32_t repeats[ELK_MAX_RANK];
    ELK_TRY(elk_constant_list(step->inputs[1], (size_t)shape.rank, repeats));
    for (int axis = 0; axis < shape.rank; axis++) {
        ELK_REQUIRE(repeats[axis] >= 0, "it repeats dimension %d %d times", axis, repeats[axis]);
        shape.dims[axis] = elk_dimension((int64_t)shape.dims[axis] * repeats[axis]);
    }
    ELK_TRY(elk_step_output(step, 0, input->dtype, &shape));

    elk_copy copy = {.unit = elk_dtype_size(input->dtype)};
    for (int axis = 0; axis < shape.rank; axis++) {
        const int64_t size = input->shape.dims[axis], stride = elk_stride(step->outputs[0], axis);
        elk_copy_add_axis(&copy, repeats[axis], 0, size * stride);
        elk_copy_add_axis(&copy, size, elk_stride(input, axis), stride);
    }
    return elk_single_move(step, 0, copy);
}

static elk_status reshape_broadcast_to(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    elk_shape shape, broadcast;
    ELK_TRY(elk_constant_shape(step->inputs[1], &shape));
    ELK_TRY(elk_broadcast_shapes(&input->shape, &shape, &broadcast));
    ELK_REQUIRE(elk_shape_equal(&shape, &broadcast), "the shape %s does not broadcast to %s",
                elk_shape_text(&input->shape).text, elk_shape_text(&shape).text);
    ELK_TRY(elk_step_output(step, 0, input->dtype, &shape));

    elk_copy copy = elk_box_fill(step->outputs[0], &shape);
    elk_copy_axis *own_axes = copy.axes + shape.rank - input->shape.rank;
    for (int axis = 0; axis < input->shape.rank; axis++)
        if (input->shape.dims[axis] > 1)
            own_axes[axis].from_stride = (ptrdiff_t)elk_stride(input, axis);
    return elk_single_move(step, 0, copy);
}

static elk_status create_fill(elk_step *step)
{
    return elk_expect_type_kept(step, 1);
}

static elk_status reshape_fill(elk_step *step)
{
    const elk_tensor *value = step->inputs[1];
    ELK_REQUIRE(value->count == 1, "it has %zu values to fill with, instead of 1", value->count);
    elk_shape shape;
    ELK_TRY(elk_constant_shape(step->inputs[0], &shape));
    ELK_TRY(elk_step_output(step, 0, value->dtype, &shape));
    return elk_single_move(step, 1, elk_box_fill(step->outputs[0], &shape));
}

static elk_status reshape_zeros_like(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_step_output(step, 0, input->dtype, &input->shape));
    step->packed_inputs = ELK_INPUT(0);
    return elk_fill_output(step, elk_real_zero(step->outputs[0]));
}

const elk_operator_definition elk_tile_operator = {
    .code = ELK_OP_TILE,
    .create = elk_create_type_kept,
    .reshape = reshape_tile,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .note = "shape operand: the multiples",
    .accepts_empty = true,
};

const elk_operator_definition elk_broadcast_to_operator = {
    .code = ELK_OP_BROADCAST_TO,
    .create = elk_create_type_kept,
    .reshape = reshape_broadcast_to,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .note = "shape operand: the shape",
    .accepts_empty = true,
};

const elk_operator_definition elk_fill_operator = {
    .code = ELK_OP_FILL,
    .create = create_fill,
    .reshape = reshape_fill,
    .shape_operands = ELK_INPUT(0),
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .typed_input = 1,
    .note = "shape operand: the shape",
    .accepts_empty = true,
};

const elk_operator_definition elk_zeros_like_operator = {
    .code = ELK_OP_ZEROS_LIKE,
    .create = elk_create_type_kept,
    .reshape = reshape_zeros_like,
    .min_inputs = 1,
    .types = ELK_TYPES_ALL,
    .accepts_empty = true,
};
