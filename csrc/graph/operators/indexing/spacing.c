/* DILATE and STABLEHLO_PAD, which put one value between and around a tensor's elements. */
#include "graph/operators/indexing/spacing.h"

#include "graph/operators/indexing/indexing.h"
#include "graph/operators/moves.h"

enum { PAD_LOW = 0, PAD_HIGH = 1, PAD_INTERIOR = 2 };
enum { PAD_VALUE = 1, DILATE_FACTORS = 1, DILATE_VALUE = 2 };

/* How many elements an edge cuts off. */
static int64_t cropped(int64_t edge, int64_t dilation)
{
    return edge < 0 ? (dilation - 1 - edge) / dilation : 0;
}

static elk_copy spacing_copy(const elk_tensor *input, const elk_spacing *spacings,
                             const elk_tensor *spaced)
{
    elk_copy copy = {.unit = elk_dtype_size(input->dtype)};
    for (int axis = 0; axis < input->shape.rank; axis++) {
        const int64_t before = spacings[axis].before, dilation = spacings[axis].dilation;
        const int64_t first = cropped(before, dilation);
        const int64_t count =
            input->shape.dims[axis] - first - cropped(spacings[axis].after, dilation);
        if (count <= 0) return (elk_copy){0};
        const int64_t from_stride = elk_stride(input, axis), to_stride = elk_stride(spaced, axis);
        copy.from_offset += (ptrdiff_t)(first * from_stride);
        copy.to_offset += (ptrdiff_t)((before + first * dilation) * to_stride);
        elk_copy_add_axis(&copy, count, from_stride, count > 1 ? dilation * to_stride : 0);
    }
    return copy;
}

elk_status elk_space_out(const elk_tensor *input, const elk_spacing *spacings,
                         elk_tensor *out_spaced, elk_copy *out_copy)
{
    elk_shape shape = input->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        const elk_spacing spacing = spacings[axis];
        ELK_REQUIRE(spacing.dilation > 0, "dimension %d has a dilation of %lld, which is under 1",
                    axis, (long long)spacing.dilation);
        const int64_t dilated =
            shape.dims[axis] ? (shape.dims[axis] - 1) * spacing.dilation + 1 : 0;
        const int64_t size = dilated + spacing.before + spacing.after;
        shape.dims[axis] = size < 0 ? 0 : elk_dimension(size);
    }
    *out_spaced = (elk_tensor){.dtype = input->dtype};
    ELK_REQUIRE(elk_tensor_set_shape(out_spaced, &shape),
                "its padded input would have the shape %s, which is over %d bytes",
                elk_shape_text(&shape).text, ELK_MAX_TENSOR_BYTES);
    *out_copy = spacing_copy(input, spacings, out_spaced);
    return ELK_OK;
}

static elk_status plan_spacing(elk_step *step, const elk_spacing *spacings, int value_input)
{
    ELK_TRY(elk_expect_count(step->inputs[value_input], 1));
    elk_tensor spaced;
    elk_copy copy;
    ELK_TRY(elk_space_out(step->inputs[0], spacings, &spaced, &copy));
    ELK_TRY(elk_step_output(step, 0, spaced.dtype, &spaced.shape));
    elk_moves *moves;
    ELK_TRY(elk_moves_begin(step, 2, &moves));
    if (elk_copy_bytes(&copy) < spaced.bytes)
        elk_moves_add(moves, value_input, 0, elk_box_fill(&spaced, &spaced.shape));
    elk_moves_add(moves, 0, 0, copy);
    elk_moves_finish(step, moves);
    return ELK_OK;
}

static elk_status create_dilate(elk_step *step)
{
    return elk_expect_one_type(step, 0, DILATE_VALUE);
}

static elk_status reshape_dilate(elk_step *step)
{
    const int rank = step->inputs[0]->shape.rank;
    int32_t factors[ELK_MAX_RANK];
    ELK_TRY(elk_constant_list(step->inputs[DILATE_FACTORS], (size_t)rank, factors));
    elk_spacing spacings[ELK_MAX_RANK] = {{0}};
    for (int axis = 0; axis < rank; axis++) spacings[axis].dilation = factors[axis];
    return plan_spacing(step, spacings, DILATE_VALUE);
}

static elk_status create_pad(elk_step *step)
{
    return elk_expect_one_type(step, 0, PAD_VALUE);
}

static elk_status reshape_pad(elk_step *step)
{
    const int rank = step->inputs[0]->shape.rank;
    int32_t low[ELK_MAX_RANK], high[ELK_MAX_RANK], interior[ELK_MAX_RANK];
    ELK_TRY(elk_option_list(step, PAD_LOW, "edge_padding_low", rank, 0, low));
    ELK_TRY(elk_option_list(step, PAD_HIGH, "edge_padding_high", rank, 0, high));
    ELK_TRY(elk_option_list(step, PAD_INTERIOR, "interior_padding", rank, 0, interior));
    elk_spacing spacings[ELK_MAX_RANK] = {{0}};
    for (int axis = 0; axis < rank; axis++)
        spacings[axis] = (elk_spacing){low[axis], high[axis], (int64_t)interior[axis] + 1};
    return plan_spacing(step, spacings, PAD_VALUE);
}

const elk_operator_definition elk_dilate_operator = {
    .code = ELK_OP_DILATE,
    .create = create_dilate,
    .reshape = reshape_dilate,
    .shape_operands = ELK_INPUT(DILATE_FACTORS),
    .min_inputs = 3,
    .types = ELK_TYPES_ALL,
    .note = "shape operand: the dilations",
    .accepts_empty = true,
};

const elk_operator_definition elk_stablehlo_pad_operator = {
    .code = ELK_OP_STABLEHLO_PAD,
    .create = create_pad,
    .reshape = reshape_pad,
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .note = "negative and interior padding too",
    .accepts_empty = true,
};
