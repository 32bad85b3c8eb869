/* FULLY_CONNECTED and BATCH_MATMUL. */
#include <string.h>

#include "graph/operators/matrix/linear.h"
#include "graph/operators/matrix/matrix.h"
#include "graph/operators/moves.h"

enum { FIELD_ACTIVATION, FIELD_WEIGHTS_FORMAT, FIELD_KEEP_DIMENSIONS };
enum { FIELD_TRANSPOSE_LEFT, FIELD_TRANSPOSE_RIGHT };

static const elk_linear_kind fully_connected_kind = {.biases = 2,
                                                     .activation_field = FIELD_ACTIVATION};
static const elk_linear_kind batched_kind = {.biases = ELK_LINEAR_NONE,
                                             .channel_axis = ELK_LINEAR_NONE,
                                             .activation_field = ELK_LINEAR_NONE};

/* Rows of `depth` values times one matrix, which is stored column by column if `is_transposed`. The
 * layer's batches are the rows. */
static elk_linear_request describe_product(const elk_linear_kind *kind, size_t depth,
                                           size_t columns, bool is_transposed)
{
    const elk_axis point = {.input = 1, .output = 1, .taps = 1, .stride = 1, .dilation = 1};
    const size_t input_stride = is_transposed ? 1 : columns;
    return (elk_linear_request){
        .kind = kind,
        .layer = {.y = point,
                  .x = point,
                  .input_channels = depth,
                  .output_channels = columns,
                  .groups = 1},
        .filter = {.output_stride = is_transposed ? depth : 1,
                   .tap_stride = depth * input_stride,
                   .input_stride = input_stride},
        .matrix_count = 1,
        .width_hint = 1,
    };
}

static elk_status describe_fully_connected(const elk_step *step, elk_linear_request *out)
{
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    ELK_TRY(elk_expect_rank(weights, 2, 2));
    const int32_t columns = weights->shape.dims[0], depth = weights->shape.dims[1];
    ELK_REQUIRE(depth > 0, "its weights have the shape %s, with no inputs",
                elk_shape_text(&weights->shape).text);
    *out = describe_product(&fully_connected_kind, (size_t)depth, (size_t)columns, true);
    return ELK_OK;
}

static elk_status create_fully_connected(elk_step *step)
{
    ELK_SUPPORT(elk_table_int8(step->options, FIELD_WEIGHTS_FORMAT, 0) == 0,
                "its weights are shuffled. Convert the model again without that option");
    bool can_pack;
    ELK_TRY(elk_filter_check(step, &fully_connected_kind, &can_pack));
    if (!can_pack) return ELK_OK;
    elk_linear_request request;
    ELK_TRY(describe_fully_connected(step, &request));
    return elk_filter_create(step, &request);
}

static elk_status reshape_fully_connected(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    ELK_TRY(elk_expect_rank(input, 1, ELK_MAX_RANK));
    elk_linear_request request;
    ELK_TRY(describe_fully_connected(step, &request));
    const size_t depth = request.layer.input_channels;
    const bool keeps_dimensions = elk_table_bool(step->options, FIELD_KEEP_DIMENSIONS, false);
    ELK_REQUIRE(keeps_dimensions ? (size_t)input->shape.dims[input->shape.rank - 1] == depth
                                 : input->count % depth == 0,
                "weights of shape %s do not fit an input of shape %s",
                elk_shape_text(&weights->shape).text, elk_shape_text(&input->shape).text);
    request.layer.batches = input->count / depth;
    elk_shape shape =
        keeps_dimensions ? input->shape : (elk_shape){2, {(int32_t)request.layer.batches}};
    shape.dims[shape.rank - 1] = (int32_t)request.layer.output_channels;
    ELK_TRY(elk_step_output(step, 0, input->dtype, &shape));
    return elk_linear_finish(step, &request);
}

typedef struct batched {
    elk_linear product;
    elk_shape batches, left_batches, right_batches;
    size_t rows, depth, columns;
    bool transposes_left;
    size_t transposed_offset; /* in the shared scratch */
} batched;

/* Which of an operand's matrices is broadcast to matrix `index` of the output. */
static size_t operand_index(const elk_shape *batches, const elk_shape *operand, size_t index)
{
    size_t result = 0, stride = 1;
    for (int back = 1; back <= operand->rank; back++) {
        const size_t size = (size_t)batches->dims[batches->rank - back];
        const size_t own_size = (size_t)operand->dims[operand->rank - back];
        result += index % size % own_size * stride;
        stride *= own_size;
        index /= size;
    }
    return result;
}

static const uint8_t *transpose_left(const elk_run *run, const batched *b, const uint8_t *left)
{
    uint8_t *transposed = (uint8_t *)run->shared_scratch + b->transposed_offset;
    for (size_t row = 0; row < b->rows; row++) {
        for (size_t k = 0; k < b->depth; k++) {
            const size_t to = row * b->depth + k, from = k * b->rows + row;
            if (b->product.layer.plan.layout.element_bytes == 1)
                transposed[to] = left[from];
            else
                memcpy(transposed + to * sizeof(float), left + from * sizeof(float), sizeof(float));
        }
    }
    return transposed;
}

static elk_status run_batched(const elk_run *run)
{
    const batched *b = run->parameters;
    const size_t element_bytes = b->product.layer.plan.layout.element_bytes;
    const size_t count = elk_shape_product(&b->batches, 0, b->batches.rank);
    const uint8_t *packed = NULL;
    size_t packed_index = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        const size_t right_index = operand_index(&b->batches, &b->right_batches, i);
        if (right_index != packed_index)
            packed = elk_filter_for_run(run, b->product.filter, right_index);
        packed_index = right_index;
        const uint8_t *left = run->inputs[0];
        left +=
            operand_index(&b->batches, &b->left_batches, i) * b->rows * b->depth * element_bytes;
        elk_linear_run(run, &b->product, packed,
                       b->transposes_left ? transpose_left(run, b, left) : left,
                       (uint8_t *)run->outputs[0] + i * b->rows * b->columns * element_bytes);
    }
    return ELK_OK;
}

/* Splits an operand's shape into its batches and the height and width that it is multiplied with.
 */
static elk_status split_operand(const elk_tensor *operand, bool transposed, elk_shape *out_batches,
                                size_t *out_height, size_t *out_width)
{
    ELK_TRY(elk_expect_rank(operand, 2, ELK_MAX_RANK));
    *out_batches = operand->shape;
    out_batches->rank -= 2;
    *out_height = (size_t)operand->shape.dims[out_batches->rank + transposed];
    *out_width = (size_t)operand->shape.dims[out_batches->rank + !transposed];
    return ELK_OK;
}

static elk_status describe_batched(const elk_step *step, elk_shape *out_batches,
                                   elk_linear_request *out)
{
    const bool is_transposed = elk_table_bool(step->options, FIELD_TRANSPOSE_RIGHT, false);
    size_t depth, columns;
    ELK_TRY(split_operand(step->inputs[ELK_LINEAR_WEIGHTS], is_transposed, out_batches, &depth,
                          &columns));
    *out = describe_product(&batched_kind, depth, columns, is_transposed);
    out->matrix_count = elk_shape_product(out_batches, 0, out_batches->rank);
    return ELK_OK;
}

static elk_status create_batched(elk_step *step)
{
    bool can_pack;
    ELK_TRY(elk_filter_check(step, &batched_kind, &can_pack));
    if (!can_pack) return ELK_OK;
    elk_shape batches;
    elk_linear_request request;
    ELK_TRY(describe_batched(step, &batches, &request));
    return elk_filter_create(step, &request);
}

static elk_status reshape_batched(elk_step *step)
{
    const elk_tensor *left = step->inputs[0], *output = step->outputs[0];
    batched b = {.transposes_left = elk_table_bool(step->options, FIELD_TRANSPOSE_LEFT, false)};
    elk_linear_request request;
    ELK_TRY(split_operand(left, b.transposes_left, &b.left_batches, &b.rows, &b.depth));
    ELK_TRY(describe_batched(step, &b.right_batches, &request));
    ELK_REQUIRE(b.depth == request.layer.input_channels,
                "it multiplies rows of %zu values by columns of %zu", b.depth,
                request.layer.input_channels);
    ELK_TRY(elk_broadcast_shapes(&b.left_batches, &b.right_batches, &b.batches));
    b.columns = request.layer.output_channels;
    elk_shape shape = b.batches;
    shape.dims[shape.rank++] = (int32_t)b.rows;
    shape.dims[shape.rank++] = (int32_t)b.columns;
    ELK_TRY(elk_step_output(step, 0, left->dtype, &shape));
    if (output->count == 0 || b.depth == 0) return elk_fill_output(step, elk_real_zero(output));

    request.layer.batches = b.rows;
    ELK_TRY(elk_linear_reshape(step, &request, &b.product));
    const elk_weight_layout *layout = &b.product.filter->layout;
    const uint64_t products = elk_shape_product(&b.batches, 0, b.batches.rank);
    step->multiply_adds *= products;
    step->other_work = products * elk_max_size(layout->packed_bytes, step->shared_scratch_bytes);
    b.transposed_offset = step->shared_scratch_bytes;
    if (b.transposes_left) step->shared_scratch_bytes += b.rows * b.depth * layout->element_bytes;
    return elk_step_finish(step, run_batched, &b, sizeof b);
}

const elk_operator_definition elk_fully_connected = {
    .code = ELK_OP_FULLY_CONNECTED,
    .create = create_fully_connected,
    .reshape = reshape_fully_connected,
    .min_inputs = 2,
    .max_inputs = 3,
    .types = ELK_TYPES_LINEAR,
    .note = "rescales in fixed point, as TensorFlow Lite 2.19 does",
    .accepts_empty = true,
};

const elk_operator_definition elk_batch_matmul = {
    .code = ELK_OP_BATCH_MATMUL,
    .create = create_batched,
    .reshape = reshape_batched,
    .min_inputs = 2,
    .types = ELK_TYPES_LINEAR,
    .note = "the output has the first input's type",
    .accepts_empty = true,
};
