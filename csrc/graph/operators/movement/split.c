/* SPLIT, SPLIT_V and UNPACK, which cut a tensor along an axis. */
#include "graph/operators/movement/movement.h"
#include "graph/operators/moves.h"

enum { UNPACK_AXIS = 1 };

/* Fills the outputs, which have their shapes, from consecutive parts of an input along `axis`. */
static elk_status split(elk_step *step, int source, int axis)
{
    const elk_tensor *input = step->inputs[source];
    const size_t rows = elk_shape_product(&input->shape, 0, axis);
    elk_moves *moves;
    ELK_TRY(elk_moves_begin(step, step->output_count, &moves));
    ptrdiff_t offset = 0;
    for (size_t i = 0; rows > 0 && i < step->output_count; i++) {
        elk_copy copy = {.unit = step->outputs[i]->bytes / rows, .from_offset = offset};
        elk_copy_add_axis(&copy, (int64_t)rows, (int64_t)(input->bytes / rows), (int64_t)copy.unit);
        elk_moves_add(moves, source, i, copy);
        offset += (ptrdiff_t)copy.unit;
    }
    elk_moves_finish(step, moves);
    return ELK_OK;
}

static elk_status create_split(elk_step *step)
{
    return elk_expect_type_kept(step, 1);
}

static elk_status reshape_split(elk_step *step)
{
    const elk_tensor *input = step->inputs[1];
    const int32_t parts = (int32_t)step->output_count;
    elk_shape shape = input->shape;
    int axis;
    ELK_TRY(elk_constant_axis(step->inputs[0], shape.rank, &axis));
    ELK_REQUIRE(shape.dims[axis] % parts == 0, "dimension %d of %s does not divide into %d parts",
                axis, elk_shape_text(&shape).text, parts);
    shape.dims[axis] /= parts;
    for (size_t i = 0; i < step->output_count; i++)
        ELK_TRY(elk_step_output(step, i, input->dtype, &shape));
    return split(step, 1, axis);
}

static elk_status reshape_split_v(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    elk_shape shape = input->shape;
    int axis;
    ELK_TRY(elk_constant_axis(step->inputs[2], shape.rank, &axis));
    int32_t *sizes = elk_step_allocate(step, step->output_count, sizeof *sizes);
    if (!sizes) return elk_out_of_memory();
    ELK_TRY(elk_constant_list(step->inputs[1], step->output_count, sizes));

    int64_t rest = shape.dims[axis];
    int32_t *open_size = NULL;
    for (size_t i = 0; i < step->output_count; i++) {
        if (sizes[i] == -1 && !open_size)
            open_size = &sizes[i];
        else
            rest -= sizes[i];
    }
    ELK_REQUIRE(open_size ? rest >= 0 : rest == 0, "its sizes do not add up to dimension %d of %s",
                axis, elk_shape_text(&shape).text);
    if (open_size) *open_size = elk_dimension(rest);
    for (size_t i = 0; i < step->output_count; i++) {
        shape.dims[axis] = sizes[i];
        ELK_TRY(elk_step_output(step, i, input->dtype, &shape));
    }
    return split(step, 0, axis);
}

static elk_status reshape_unpack(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    int axis;
    ELK_TRY(
        elk_resolve_axis(elk_table_int32(step->options, UNPACK_AXIS, 0), input->shape.rank, &axis));
    ELK_REQUIRE((size_t)input->shape.dims[axis] == step->output_count,
                "it has %zu outputs for dimension %d of %s", step->output_count, axis,
                elk_shape_text(&input->shape).text);
    elk_shape shape = {0};
    for (int i = 0; i < input->shape.rank; i++)
        if (i != axis) shape.dims[shape.rank++] = input->shape.dims[i];
    for (size_t i = 0; i < step->output_count; i++)
        ELK_TRY(elk_step_output(step, i, input->dtype, &shape));
    return split(step, 0, axis);
}

const elk_operator_definition elk_split_operator = {
    .code = ELK_OP_SPLIT,
    .create = create_split,
    .reshape = reshape_split,
    .shape_operands = ELK_INPUT(0),
    .min_inputs = 2,
    .max_outputs = ELK_MAX_OPERANDS,
    .types = ELK_TYPES_ALL,
    .typed_input = 1,
    .note = "shape operand: the axis",
    .accepts_empty = true,
};

const elk_operator_definition elk_split_v_operator = {
    .code = ELK_OP_SPLIT_V,
    .create = elk_create_type_kept,
    .reshape = reshape_split_v,
    .shape_operands = ELK_INPUT(1) | ELK_INPUT(2),
    .min_inputs = 3,
    .max_outputs = ELK_MAX_OPERANDS,
    .types = ELK_TYPES_ALL,
    .note = "shape operands: the sizes and the axis",
    .accepts_empty = true,
};

const elk_operator_definition elk_unpack_operator = {
    .code = ELK_OP_UNPACK,
    .create = elk_create_type_kept,
    .reshape = reshape_unpack,
    .min_inputs = 1,
    .max_outputs = ELK_MAX_OPERANDS,
    .types = ELK_TYPES_ALL,
    .accepts_empty = true,
};
