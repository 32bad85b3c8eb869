/* FULLY_CONNECTED and BATCH_MATMUL. */
#include <string.h>

#include "graph/operators/matrix/linear.h"

enum { FIELD_ACTIVATION, FIELD_WEIGHTS_FORMAT, FIELD_KEEP_DIMENSIONS };
enum { FIELD_TRANSPOSE_LEFT, FIELD_TRANSPOSE_RIGHT };

static elk_status reshape_fully_connected(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    ELK_TRY(elk_expect_rank(input, 1, ELK_MAX_RANK));
    ELK_TRY(elk_expect_rank(weights, 2, 2));
    ELK_SUPPORT(elk_table_int8(step->options, FIELD_WEIGHTS_FORMAT, 0) == 0,
                "its weights are shuffled. Convert the model again without that option");
    const int32_t columns = weights->shape.dims[0], depth = weights->shape.dims[1];
    const bool keeps_dimensions = elk_table_bool(step->options, FIELD_KEEP_DIMENSIONS, false);
    ELK_REQUIRE(keeps_dimensions ? input->shape.dims[input->shape.rank - 1] == depth
                                 : input->count % (size_t)depth == 0,
                "weights of shape %s do not fit an input of shape %s",
                elk_shape_text(&weights->shape).text, elk_shape_text(&input->shape).text);
    const size_t rows = input->count / (size_t)depth;
    elk_shape shape = keeps_dimensions ? input->shape : (elk_shape){2, {(int32_t)rows}};
    shape.dims[shape.rank - 1] = columns;
    ELK_TRY(elk_step_output(step, 0, input->dtype, &shape));
    const elk_linear_request request = {
        .layer = elk_linear_product(rows, (size_t)depth, (size_t)columns),
        .filter = {.output_stride = (size_t)depth, .tap_stride = (size_t)depth, .input_stride = 1},
        .biases = 2,
        .activation = elk_table_int8(step->options, FIELD_ACTIVATION, 0),
    };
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
            if (b->product.layer.plan.element_bytes == 1)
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
    const size_t element_bytes = b->product.layer.plan.element_bytes;
    const size_t count = elk_shape_product(&b->batches, 0, b->batches.rank);
    const uint8_t *packed = NULL;
    size_t packed_index = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        const size_t right_index = operand_index(&b->batches, &b->right_batches, i);
        if (right_index != packed_index) packed = elk_linear_filter(run, &b->product, right_index);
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

static elk_status reshape_batched(elk_step *step)
{
    const elk_tensor *left = step->inputs[0], *right = step->inputs[ELK_LINEAR_WEIGHTS];
    const bool transposes_right = elk_table_bool(step->options, FIELD_TRANSPOSE_RIGHT, false);
    batched b = {.transposes_left = elk_table_bool(step->options, FIELD_TRANSPOSE_LEFT, false)};
    size_t right_depth;
    ELK_TRY(split_operand(left, b.transposes_left, &b.left_batches, &b.rows, &b.depth));
    ELK_TRY(split_operand(right, transposes_right, &b.right_batches, &right_depth, &b.columns));
    ELK_REQUIRE(b.depth == right_depth, "it multiplies rows of %zu values by columns of %zu",
                b.depth, right_depth);
    ELK_TRY(elk_broadcast_shapes(&b.left_batches, &b.right_batches, &b.batches));
    elk_shape shape = b.batches;
    shape.dims[shape.rank++] = (int32_t)b.rows;
    shape.dims[shape.rank++] = (int32_t)b.columns;
    ELK_TRY(elk_step_output(step, 0, left->dtype, &shape));

    const size_t input_stride = transposes_right ? 1 : b.columns;
    const elk_linear_request request = {
        .layer = elk_linear_product(b.rows, b.depth, b.columns),
        .filter = {.output_stride = transposes_right ? b.depth : 1,
                   .tap_stride = b.depth * input_stride,
                   .input_stride = input_stride},
        .biases = ELK_LINEAR_NO_BIASES,
        .channel_axis = -1,
        .filter_count = elk_shape_product(&b.right_batches, 0, b.right_batches.rank),
    };
    ELK_TRY(elk_linear_prepare(step, &request, &b.product));
    const uint64_t products = elk_shape_product(&b.batches, 0, b.batches.rank);
    step->multiply_adds *= products;
    step->other_work = products * b.product.layer.plan.packed_bytes;
    b.transposed_offset = step->shared_scratch_bytes;
    if (b.transposes_left)
        step->shared_scratch_bytes += b.rows * b.depth * b.product.layer.plan.element_bytes;
    return elk_step_finish(step, run_batched, &b, sizeof b);
}

const elk_operator_definition elk_fully_connected = {
    .code = ELK_OP_FULLY_CONNECTED,
    .reshape = reshape_fully_connected,
    .min_inputs = 2,
    .max_inputs = 3,
    .types = ELK_TYPES_LINEAR,
    .note = "rescales in fixed point, as TensorFlow Lite 2.19 does",
};

const elk_operator_definition elk_batch_matmul = {
    .code = ELK_OP_BATCH_MATMUL,
    .reshape = reshape_batched,
    .min_inputs = 2,
    .types = ELK_TYPES_LINEAR,
    .note = "the output has the first input's type",
};
