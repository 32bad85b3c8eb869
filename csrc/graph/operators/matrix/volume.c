/* CONV_3D and CONV_3D_TRANSPOSE: their options and shapes. */
#include "graph/operators/matrix/matrix.h"
#include "graph/operators/matrix/volume_plan.h"
#include "graph/operators/moves.h"
#include "graph/operators/operands.h"

enum { BATCH, FIRST_AXIS, CHANNELS = FIRST_AXIS + ELK_VOLUME_AXES, VOLUME_RANK };
enum { WEIGHTS = 1, BIASES };
enum { TRANSPOSE_SHAPE, TRANSPOSE_INPUT = 2, TRANSPOSE_BIASES };

/* The options list the width before the height. */
enum { FIELD_PADDING, FIELD_STRIDES, FIELD_ACTIVATION = 4, FIELD_DILATIONS };
static const int field_of_axis[ELK_VOLUME_AXES] = {0, 2, 1};

static int padding_of(const elk_step *step)
{
    return elk_table_int8(step->options, FIELD_PADDING, ELK_PADDING_SAME);
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    while (b) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static elk_status read_options(const elk_step *step, elk_volume_layer *layer)
{
    ELK_REQUIRE(padding_of(step) == ELK_PADDING_SAME || padding_of(step) == ELK_PADDING_VALID,
                "padding %d is unknown", padding_of(step));
    for (int axis = 0; axis < ELK_VOLUME_AXES; axis++) {
        const int field = field_of_axis[axis];
        const int32_t stride = elk_table_int32(step->options, FIELD_STRIDES + field, 0);
        const int32_t dilation = elk_table_int32(step->options, FIELD_DILATIONS + field, 1);
        ELK_REQUIRE(stride > 0 && dilation > 0,
                    "the stride is %d and the dilation %d; both must be positive", stride,
                    dilation);
        layer->axes[axis] = (elk_volume_axis){.stride = stride, .dilation = dilation};
        layer->filter.tap_steps[axis] =
            layer->filter.is_transposed ? (size_t)(stride / common_divisor(stride, dilation)) : 1;
    }
    return elk_activation_reals(
        elk_table_int8(step->options, FIELD_ACTIVATION, ELK_ACTIVATION_NONE), &layer->range);
}

static elk_status describe_filter(const elk_step *step, elk_volume_layer *layer)
{
    const elk_tensor *weights = step->inputs[WEIGHTS], *biases = step->inputs[layer->biases];
    elk_volume_filter *filter = &layer->filter;
    ELK_TRY(elk_expect_rank(weights, VOLUME_RANK, VOLUME_RANK));
    ELK_REQUIRE(weights->count > 0, "its weights have the shape %s, with no elements",
                elk_shape_text(&weights->shape).text);
    const int32_t *dims = weights->shape.dims;
    for (int axis = 0; axis < ELK_VOLUME_AXES; axis++) filter->taps[axis] = (size_t)dims[axis];
    filter->inputs = (size_t)dims[ELK_VOLUME_AXES + filter->is_transposed];
    filter->outputs = (size_t)dims[ELK_VOLUME_AXES + !filter->is_transposed];
    if (biases) ELK_TRY(elk_expect_count(biases, filter->outputs));
    return elk_volume_filter_lay_out(filter, step->kernels);
}

static elk_status pack_constants(elk_step *step, elk_volume_layer *layer)
{
    const elk_tensor *weights = step->inputs[WEIGHTS], *biases = step->inputs[layer->biases];
    if (!weights->constant_id || (biases && !biases->constant_id)) return ELK_OK;
    ELK_TRY(describe_filter(step, layer));
    const elk_volume_filter *filter = &layer->filter;
    const size_t *taps = filter->taps, *steps = filter->tap_steps;
    const size_t key[] = {ELK_SHARED_VOLUME_FILTER,
                          weights->constant_id,
                          biases ? biases->constant_id : 0,
                          filter->is_transposed,
                          filter->inputs,
                          filter->outputs,
                          taps[0],
                          taps[1],
                          taps[2],
                          steps[0],
                          steps[1],
                          steps[2]};
    bool is_new;
    void *packed = elk_step_share(step, key, sizeof key, filter->packed_bytes, &is_new);
    if (!packed) return elk_out_of_memory();
    if (is_new) elk_volume_filter_pack(filter, weights->data, biases ? biases->data : NULL, packed);
    layer->packed = packed;
    step->packed_inputs = ELK_INPUT(WEIGHTS);
    return ELK_OK;
}

static elk_status create_volume(elk_step *step)
{
    const bool is_transposed = step->op->code == ELK_OP_CONV_3D_TRANSPOSE;
    elk_volume_layer layer = {.filter.is_transposed = is_transposed,
                              .input = is_transposed ? TRANSPOSE_INPUT : 0,
                              .weights = WEIGHTS,
                              .biases = is_transposed ? TRANSPOSE_BIASES : BIASES};
    ELK_TRY(read_options(step, &layer));
    ELK_TRY(elk_expect_type_kept(step, layer.input));
    ELK_TRY(elk_expect_type(step->inputs[WEIGHTS], ELK_TYPE(ELK_FLOAT32)));
    if (step->inputs[layer.biases])
        ELK_TRY(elk_expect_type(step->inputs[layer.biases], ELK_TYPE(ELK_FLOAT32)));
    ELK_TRY(pack_constants(step, &layer));
    return elk_step_keep(step, &layer, sizeof layer);
}

/* Sets the padding for windows that slide over `size`, and returns how many there are. */
static int64_t slide(const elk_step *step, size_t taps, int64_t size, elk_volume_axis *axis)
{
    const int64_t extent = ((int64_t)taps - 1) * axis->dilation + 1;
    const int64_t covered = padding_of(step) == ELK_PADDING_SAME ? 1 : extent;
    const int64_t count = size < covered ? 0 : (size - covered) / axis->stride + 1;
    const int64_t missing = (count - 1) * axis->stride + extent - size;
    axis->padding = missing > 0 ? missing / 2 : 0;
    return count;
}

static void shape_output(const elk_step *step, elk_volume_layer *layer, elk_shape *out_shape)
{
    *out_shape = step->inputs[0]->shape;
    out_shape->dims[CHANNELS] = (int32_t)layer->filter.outputs;
    for (int axis = 0; axis < ELK_VOLUME_AXES; axis++) {
        int32_t *size = &out_shape->dims[FIRST_AXIS + axis];
        *size = (int32_t)slide(step, layer->filter.taps[axis], *size, &layer->axes[axis]);
    }
}

/* The input must be what a convolution of the output would give. */
static elk_status shape_transposed_output(const elk_step *step, elk_volume_layer *layer,
                                          elk_shape *out_shape)
{
    const elk_shape *input = &step->inputs[TRANSPOSE_INPUT]->shape;
    *out_shape = (elk_shape){.rank = VOLUME_RANK};
    int32_t *dims = out_shape->dims;
    ELK_TRY(elk_constant_list(step->inputs[TRANSPOSE_SHAPE], VOLUME_RANK, dims));
    bool fits =
        dims[BATCH] == input->dims[BATCH] && dims[CHANNELS] == (int32_t)layer->filter.outputs;
    for (int axis = 0; axis < ELK_VOLUME_AXES; axis++)
        fits &= slide(step, layer->filter.taps[axis], dims[FIRST_AXIS + axis],
                      &layer->axes[axis]) == input->dims[FIRST_AXIS + axis];
    ELK_REQUIRE(fits, "weights of shape %s cannot turn %s into %s",
                elk_shape_text(&step->inputs[WEIGHTS]->shape).text, elk_shape_text(input).text,
                elk_shape_text(out_shape).text);
    return ELK_OK;
}

static elk_status reshape_volume(elk_step *step)
{
    elk_volume_layer layer = *(const elk_volume_layer *)step->created;
    const elk_tensor *input = step->inputs[layer.input];
    ELK_TRY(elk_expect_rank(input, VOLUME_RANK, VOLUME_RANK));
    ELK_TRY(describe_filter(step, &layer));
    ELK_REQUIRE((size_t)input->shape.dims[CHANNELS] == layer.filter.inputs,
                "weights of shape %s do not fit %d input channels",
                elk_shape_text(&step->inputs[WEIGHTS]->shape).text, input->shape.dims[CHANNELS]);
    elk_shape shape;
    if (layer.filter.is_transposed)
        ELK_TRY(shape_transposed_output(step, &layer, &shape));
    else
        shape_output(step, &layer, &shape);
    ELK_TRY(elk_step_output(step, 0, ELK_FLOAT32, &shape));
    if (step->outputs[0]->count == 0) return elk_fill_output(step, 0);
    layer.batches = (size_t)shape.dims[BATCH];
    for (int axis = 0; axis < ELK_VOLUME_AXES; axis++) {
        layer.axes[axis].input = input->shape.dims[FIRST_AXIS + axis];
        layer.axes[axis].output = shape.dims[FIRST_AXIS + axis];
    }
    return elk_volume_finish(step, &layer);
}

const elk_operator_definition elk_conv_3d = {
    .code = ELK_OP_CONV_3D,
    .create = create_volume,
    .reshape = reshape_volume,
    .min_inputs = 2,
    .max_inputs = 3,
    .types = ELK_TYPE(ELK_FLOAT32),
    .accepts_empty = true,
};

const elk_operator_definition elk_conv_3d_transpose = {
    .code = ELK_OP_CONV_3D_TRANSPOSE,
    .create = create_volume,
    .reshape = reshape_volume,
    .shape_operands = ELK_INPUT(TRANSPOSE_SHAPE),
    .min_inputs = 3,
    .max_inputs = 4,
    .types = ELK_TYPE(ELK_FLOAT32),
    .typed_input = TRANSPOSE_INPUT,
    .note = "shape operand: the output's shape",
    .accepts_empty = true,
};
