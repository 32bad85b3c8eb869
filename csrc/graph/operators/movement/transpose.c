/* TRANSPOSE, and SPACE_TO_DEPTH and DEPTH_TO_SPACE, which transpose a view with six dimensions. */
#include "graph/operators/movement/movement.h"
#include "graph/operators/moves.h"

enum { BLOCK_SIZE = 0 };

/* Reads input 0 as if it had the shape `view`. Axis i of the result is axis `order[i]` of that. */
static elk_status permute(elk_step *step, const elk_shape *view, const int *order)
{
    if (step->outputs[0]->count == 0) return elk_fill_output(step, 0);
    elk_tensor from = *step->inputs[0], to = from;
    from.shape = to.shape = *view;
    for (int axis = 0; axis < view->rank; axis++) to.shape.dims[axis] = view->dims[order[axis]];
    elk_copy copy = elk_box_fill(&to, &to.shape);
    for (int axis = 0; axis < view->rank; axis++)
        copy.axes[axis].from_stride = (ptrdiff_t)elk_stride(&from, order[axis]);
    return elk_single_move(step, 0, copy);
}

static elk_status reshape_transpose(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    elk_shape shape = input->shape;
    int32_t given[ELK_MAX_RANK];
    ELK_TRY(elk_constant_list(step->inputs[1], (size_t)shape.rank, given));
    int order[ELK_MAX_RANK] = {0};
    bool is_taken[ELK_MAX_RANK] = {false};
    for (int axis = 0; axis < shape.rank; axis++) {
        ELK_TRY(elk_resolve_axis(given[axis], shape.rank, &order[axis]));
        ELK_REQUIRE(!is_taken[order[axis]], "its permutation has axis %d twice", order[axis]);
        is_taken[order[axis]] = true;
        shape.dims[axis] = input->shape.dims[order[axis]];
    }
    ELK_TRY(elk_step_output(step, 0, input->dtype, &shape));
    return permute(step, &input->shape, order);
}

/* Both operators exchange the two middle axes of their view. */
static const int block_order[] = {0, 1, 3, 2, 4, 5};

static elk_status create_blocks(elk_step *step)
{
    const int32_t block = elk_table_int32(step->options, BLOCK_SIZE, 0);
    ELK_REQUIRE(block > 0, "the block size %d is not positive", block);
    return elk_expect_type_kept(step, 0);
}

static int32_t times(int32_t size, int32_t block)
{
    return elk_dimension((int64_t)size * block);
}

static elk_status reshape_space_to_depth(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_expect_rank(input, 4, 4));
    const int32_t *dims = input->shape.dims;
    const int32_t block = elk_table_int32(step->options, BLOCK_SIZE, 0);
    ELK_REQUIRE(dims[1] % block == 0 && dims[2] % block == 0,
                "the block size %d does not divide the height and width of %s", block,
                elk_shape_text(&input->shape).text);
    const int32_t height = dims[1] / block, width = dims[2] / block;
    ELK_TRY(elk_step_output(
        step, 0, input->dtype,
        &(elk_shape){4, {dims[0], height, width, times(times(dims[3], block), block)}}));
    return permute(step, &(elk_shape){6, {dims[0], height, block, width, block, dims[3]}},
                   block_order);
}

static elk_status reshape_depth_to_space(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_expect_rank(input, 4, 4));
    const int32_t *dims = input->shape.dims;
    const int32_t block = elk_table_int32(step->options, BLOCK_SIZE, 0);
    ELK_REQUIRE(dims[3] % ((int64_t)block * block) == 0,
                "the square of the block size %d does not divide the depth of %s", block,
                elk_shape_text(&input->shape).text);
    const int32_t depth = dims[3] / block / block;
    ELK_TRY(elk_step_output(
        step, 0, input->dtype,
        &(elk_shape){4, {dims[0], times(dims[1], block), times(dims[2], block), depth}}));
    return permute(step, &(elk_shape){6, {dims[0], dims[1], dims[2], block, block, depth}},
                   block_order);
}

const elk_operator_definition elk_transpose_operator = {
    .code = ELK_OP_TRANSPOSE,
    .create = elk_create_type_kept,
    .reshape = reshape_transpose,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .note = "shape operand: the permutation",
    .accepts_empty = true,
};

const elk_operator_definition elk_space_to_depth_operator = {
    .code = ELK_OP_SPACE_TO_DEPTH,
    .create = create_blocks,
    .reshape = reshape_space_to_depth,
    .min_inputs = 1,
    .types = ELK_TYPES_ALL,
    .accepts_empty = true,
};

const elk_operator_definition elk_depth_to_space_operator = {
    .code = ELK_OP_DEPTH_TO_SPACE,
    .create = create_blocks,
    .reshape = reshape_depth_to_space,
    .min_inputs = 1,
    .types = ELK_TYPES_ALL,
    .accepts_empty = true,
};
