/* PAD, PADV2 and MIRROR_PAD, which put a border around a tensor. */
#include "graph/operators/movement/movement.h"
#include "graph/operators/moves.h"
#include "graph/operators/numbers.h"

enum { MIRROR_PAD_MODE = 0 };
enum { MODE_REFLECT = 0, MODE_SYMMETRIC = 1 };
enum { VALUE_INPUT = 2 };

#define WIDTH_TYPES                                                                                \
    (ELK_TYPES_INDEX | ELK_TYPE(ELK_INT16) | ELK_TYPE(ELK_INT8) | ELK_TYPE(ELK_BOOL))

typedef struct border {
    int32_t before, after;
} border;

static int32_t width_at(const elk_tensor *widths, int index)
{
    return (int32_t)elk_clamp_to(elk_integer_at(widths->data, widths->dtype, (size_t)index),
                                 elk_range_of(ELK_INT32));
}

/* Shapes the output, and starts its moves with the one that copies the input to its middle. */
static elk_status begin_padding(elk_step *step, border *borders, elk_moves **out_moves)
{
    const elk_tensor *input = step->inputs[0], *widths = step->inputs[1];
    elk_shape shape = input->shape;
    ELK_TRY(elk_expect_constant(widths));
    ELK_TRY(elk_expect_count(widths, 2 * (uint64_t)shape.rank));
    for (int axis = 0; axis < shape.rank; axis++) {
        const border added = borders[axis] =
            (border){width_at(widths, 2 * axis), width_at(widths, 2 * axis + 1)};
        ELK_REQUIRE(added.before >= 0 && added.after >= 0,
                    "the padding (%d, %d) of dimension %d is negative", added.before, added.after,
                    axis);
        shape.dims[axis] = elk_dimension((int64_t)shape.dims[axis] + added.before + added.after);
    }
    ELK_TRY(elk_step_output(step, 0, input->dtype, &shape));

    ELK_TRY(elk_moves_begin(step, 1 + 2 * (size_t)shape.rank, out_moves));
    elk_copy middle = elk_box_copy(input, step->outputs[0], &input->shape);
    for (int axis = 0; axis < shape.rank; axis++)
        middle.to_offset += borders[axis].before * middle.axes[axis].to_stride;
    elk_moves_add(*out_moves, 0, 0, middle);
    return ELK_OK;
}

/* A fill of `width` indices from `first` along `axis`. It spans the whole output along later axes
 * and only the input along earlier ones, so the borders of all axes cover each element once. */
static elk_copy border_box(const elk_step *step, const border *borders, int axis, int32_t first,
                           int32_t width)
{
    const elk_tensor *output = step->outputs[0];
    elk_shape extent = output->shape;
    memcpy(extent.dims, step->inputs[0]->shape.dims, (size_t)axis * sizeof extent.dims[0]);
    extent.dims[axis] = width;
    elk_copy box = elk_box_fill(output, &extent);
    for (int i = 0; i <= axis; i++)
        box.to_offset += (i < axis ? borders[i].before : first) * box.axes[i].to_stride;
    return box;
}

static bool pads_image_with_zeros(const elk_step *step, const border *borders)
{
    const elk_tensor *input = step->inputs[0], *value = step->inputs[VALUE_INPUT];
    const int64_t zero = elk_real_zero(step->outputs[0]);
    return input->shape.rank == 4 && input->count > 0 && !borders[0].before && !borders[0].after &&
           !borders[3].before && !borders[3].after &&
           elk_same_quantization(input, step->outputs[0]) &&
           elk_dtype_size(input->dtype) <= sizeof zero &&
           (!value || (value->data && !memcmp(value->data, &zero, value->bytes)));
}

static elk_status create_pad(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *value = step->inputs[VALUE_INPUT];
    ELK_REQUIRE(!value || value->dtype == input->dtype, "the value to pad with must be one %s",
                elk_dtype_name(input->dtype));
    ELK_TRY(elk_expect_type(step->inputs[1], WIDTH_TYPES));
    return elk_expect_output(step, 0, input->dtype);
}

static elk_status reshape_pad(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *value = step->inputs[VALUE_INPUT];
    if (value) ELK_TRY(elk_expect_count(value, 1));
    border borders[ELK_MAX_RANK] = {{0}};
    elk_moves *moves;
    ELK_TRY(begin_padding(step, borders, &moves));
    const int source = value ? VALUE_INPUT : ELK_FROM_ZERO;
    for (int axis = 0; axis < input->shape.rank; axis++) {
        const border added = borders[axis];
        const int32_t end = added.before + input->shape.dims[axis];
        elk_moves_add(moves, source, 0, border_box(step, borders, axis, 0, added.before));
        elk_moves_add(moves, source, 0, border_box(step, borders, axis, end, added.after));
    }
    if (pads_image_with_zeros(step, borders))
        step->adds_padding = (elk_image_padding){borders[1].before, borders[1].after,
                                                 borders[2].before, borders[2].after};
    elk_moves_finish(step, moves);
    return ELK_OK;
}

/* Makes a border a copy of the output, read backwards along `axis` from `distance` further on. */
static elk_copy reflect(elk_copy box, int axis, int32_t distance)
{
    for (int i = 0; i < box.rank; i++) box.axes[i].from_stride = box.axes[i].to_stride;
    box.from_offset = box.to_offset + (ptrdiff_t)((int64_t)distance * box.axes[axis].to_stride);
    box.axes[axis].from_stride = -box.axes[axis].to_stride;
    return box;
}

static elk_status create_mirror_pad(elk_step *step)
{
    const int8_t mode = elk_table_int8(step->options, MIRROR_PAD_MODE, MODE_REFLECT);
    ELK_REQUIRE(mode == MODE_REFLECT || mode == MODE_SYMMETRIC, "it has the unknown mode %d", mode);
    return elk_expect_type_kept(step, 0);
}

static elk_status reshape_mirror_pad(elk_step *step)
{
    const elk_shape *shape = &step->inputs[0]->shape;
    const int32_t skipped_edge =
        elk_table_int8(step->options, MIRROR_PAD_MODE, MODE_REFLECT) == MODE_REFLECT;
    border borders[ELK_MAX_RANK] = {{0}};
    elk_moves *moves;
    ELK_TRY(begin_padding(step, borders, &moves));
    /* Last axis first, since each border mirrors those of the later axes. */
    for (int axis = shape->rank; axis-- > 0;) {
        const border added = borders[axis];
        const int32_t size = shape->dims[axis], widest = size - skipped_edge;
        ELK_REQUIRE(added.before <= widest && added.after <= widest,
                    "the padding (%d, %d) is too wide to mirror a dimension of %d", added.before,
                    added.after, size);
        const elk_copy before = border_box(step, borders, axis, 0, added.before);
        const elk_copy after = border_box(step, borders, axis, added.before + size, added.after);
        elk_moves_add(moves, ELK_FROM_OUTPUT, 0,
                      reflect(before, axis, 2 * added.before - 1 + skipped_edge));
        elk_moves_add(moves, ELK_FROM_OUTPUT, 0, reflect(after, axis, -1 - skipped_edge));
    }
    elk_moves_finish(step, moves);
    return ELK_OK;
}

const elk_operator_definition elk_pad_operator = {
    .code = ELK_OP_PAD,
    .create = create_pad,
    .reshape = reshape_pad,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .max_inputs = 3,
    .types = ELK_TYPES_ALL,
    .note = "shape operand: the padding",
    .accepts_empty = true,
};

const elk_operator_definition elk_pad_v2_operator = {
    .code = ELK_OP_PADV2,
    .create = create_pad,
    .reshape = reshape_pad,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .max_inputs = 3,
    .types = ELK_TYPES_ALL,
    .note = "shape operand: the padding",
    .accepts_empty = true,
};

const elk_operator_definition elk_mirror_pad_operator = {
    .code = ELK_OP_MIRROR_PAD,
    .create = create_mirror_pad,
    .reshape = reshape_mirror_pad,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .note = "shape operand: the padding",
    .accepts_empty = true,
};
