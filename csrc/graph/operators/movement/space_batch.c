/* SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND, which move each position within a block to its own
 * batch. */
#include "graph/operators/movement/movement.h"
#include "graph/operators/moves.h"

enum { MAX_BLOCK_PLACES = 1 << 12 };

/* Spatial axis i is axis i + 1 of both tensors. */
typedef struct blocking {
    int axes;
    int32_t places; /* in one block */
    int32_t sizes[ELK_MAX_RANK];
    int32_t margins[2 * ELK_MAX_RANK]; /* the padding or cropping before and after each axis */
} blocking;

static elk_status read_blocking(const elk_step *step, blocking *out)
{
    ELK_TRY(elk_expect_rank(step->inputs[0], 2, ELK_MAX_RANK));
    ELK_TRY(elk_constant_integers(step->inputs[1], (size_t)step->inputs[0]->shape.rank - 1,
                                  out->sizes));
    out->axes = (int)step->inputs[1]->count;
    ELK_TRY(elk_constant_list(step->inputs[2], 2 * (size_t)out->axes, out->margins));
    out->places = 1;
    for (int i = 0; i < out->axes; i++) {
        ELK_REQUIRE(out->sizes[i] > 0 && out->margins[2 * i] >= 0 && out->margins[2 * i + 1] >= 0,
                    "dimension %d has the block size %d and the margins (%d, %d)", i + 1,
                    out->sizes[i], out->margins[2 * i], out->margins[2 * i + 1]);
        ELK_SUPPORT(out->sizes[i] <= MAX_BLOCK_PLACES / out->places,
                    "its block has more than the limit of %d places", MAX_BLOCK_PLACES);
        out->places *= out->sizes[i];
    }
    return ELK_OK;
}

static int64_t total_margin(const blocking *blocks, int i)
{
    return (int64_t)blocks->margins[2 * i] + blocks->margins[2 * i + 1];
}

/* Copies one place of every block from `space` to `batches`, leaving out those in the margins. */
static elk_copy place_copy(const blocking *blocks, int32_t place, const elk_tensor *space,
                           const elk_tensor *batches)
{
    elk_copy copy = elk_box_copy(space, batches, &space->shape);
    copy.to_offset = (ptrdiff_t)(elk_stride(batches, 0) * space->shape.dims[0] * place);
    for (int i = blocks->axes; i-- > 0;) {
        const int64_t size = blocks->sizes[i], length = space->shape.dims[i + 1];
        /* Block b holds index b * size - shift of the space. */
        const int64_t shift = blocks->margins[2 * i] - place % size;
        const int64_t first = (shift + size - 1) / size, end = (length + shift + size - 1) / size;
        place /= (int32_t)size;
        elk_copy_axis *axis = &copy.axes[i + 1];
        if (end <= first) return (elk_copy){0};
        copy.from_offset += (ptrdiff_t)((first * size - shift) * axis->from_stride);
        copy.to_offset += (ptrdiff_t)(first * axis->to_stride);
        axis->count = (size_t)(end - first);
        axis->from_stride = (ptrdiff_t)(axis->from_stride * size);
    }
    return copy;
}

static elk_copy reversed(elk_copy copy)
{
    elk_copy back = {copy.unit, copy.to_offset, copy.from_offset, 0, {{0}}};
    for (const elk_copy_axis *axis = copy.axes; axis < copy.axes + copy.rank; axis++)
        elk_copy_add_axis(&back, (int64_t)axis->count, axis->to_stride, axis->from_stride);
    return back;
}

static elk_status reshape_space_to_batch(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *output = step->outputs[0];
    blocking blocks;
    ELK_TRY(read_blocking(step, &blocks));
    elk_shape shape = input->shape;
    shape.dims[0] = elk_dimension((int64_t)shape.dims[0] * blocks.places);
    for (int i = 0; i < blocks.axes; i++) {
        const int64_t padded = shape.dims[i + 1] + total_margin(&blocks, i);
        ELK_REQUIRE(padded % blocks.sizes[i] == 0,
                    "the block size %d does not divide the padded dimension of %lld",
                    blocks.sizes[i], (long long)padded);
        shape.dims[i + 1] = elk_dimension(padded / blocks.sizes[i]);
    }
    ELK_TRY(elk_step_output(step, 0, input->dtype, &shape));

    elk_moves *moves;
    ELK_TRY(elk_moves_begin(step, 1 + (size_t)blocks.places, &moves));
    if (output->count > input->count)
        elk_moves_add(moves, ELK_FROM_ZERO, 0, elk_box_fill(output, &shape));
    for (int32_t place = 0; place < blocks.places; place++)
        elk_moves_add(moves, 0, 0, place_copy(&blocks, place, input, output));
    elk_moves_finish(step, moves);
    return ELK_OK;
}

static elk_status reshape_batch_to_space(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    blocking blocks;
    ELK_TRY(read_blocking(step, &blocks));
    elk_shape shape = input->shape;
    ELK_REQUIRE(shape.dims[0] % blocks.places == 0,
                "the %d places of a block do not divide the batch of %d", blocks.places,
                shape.dims[0]);
    shape.dims[0] /= blocks.places;
    for (int i = 0; i < blocks.axes; i++)
        shape.dims[i + 1] =
            elk_dimension((int64_t)shape.dims[i + 1] * blocks.sizes[i] - total_margin(&blocks, i));
    ELK_TRY(elk_step_output(step, 0, input->dtype, &shape));

    elk_moves *moves;
    ELK_TRY(elk_moves_begin(step, (size_t)blocks.places, &moves));
    for (int32_t place = 0; place < blocks.places; place++)
        elk_moves_add(moves, 0, 0, reversed(place_copy(&blocks, place, step->outputs[0], input)));
    elk_moves_finish(step, moves);
    return ELK_OK;
}

const elk_operator_definition elk_space_to_batch_operator = {
    .code = ELK_OP_SPACE_TO_BATCH_ND,
    .create = elk_create_type_kept,
    .reshape = reshape_space_to_batch,
    .shape_operands = ELK_INPUT(1) | ELK_INPUT(2),
    .min_inputs = 3,
    .types = ELK_TYPES_ALL,
    .note = "shape operands: the block and the padding",
    .accepts_empty = true,
};

const elk_operator_definition elk_batch_to_space_operator = {
    .code = ELK_OP_BATCH_TO_SPACE_ND,
    .create = elk_create_type_kept,
    .reshape = reshape_batch_to_space,
    .shape_operands = ELK_INPUT(1) | ELK_INPUT(2),
    .min_inputs = 3,
    .types = ELK_TYPES_ALL,
    .note = "shape operands: the block and the crops",
    .accepts_empty = true,
};
