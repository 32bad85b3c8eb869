/* FULLY_CONNECTED and BATCH_MATMUL. */
#include <string.h>

#include "graph/operators/matrix/linear.h"
#include "graph/operators/matrix/matrix.h"
#include "graph/operators/moves.h"
#include "graph/operators/narrow/product.h"
#include "graph/operators/numbers.h"

enum { FIELD_ACTIVATION, FIELD_WEIGHTS_FORMAT, FIELD_KEEP_DIMENSIONS, FIELD_BIAS_TYPE = 4 };
enum { FIELD_TRANSPOSE_LEFT, FIELD_TRANSPOSE_RIGHT };

enum { WEIGHTS_IN_ROWS, WEIGHTS_SHUFFLED };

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

static bool is_shuffled(const elk_step *step)
{
    return elk_table_int8(step->options, FIELD_WEIGHTS_FORMAT, WEIGHTS_IN_ROWS) == WEIGHTS_SHUFFLED;
}

/* The fused activation if it is no clamp, which only a dynamic-range layer may have; else NONE. */
static int late_activation(const elk_step *step)
{
    const int activation = elk_table_int8(step->options, FIELD_ACTIVATION, ELK_ACTIVATION_NONE);
    const bool is_hybrid = step->inputs[0]->dtype == ELK_FLOAT32 &&
                           elk_is_8_bit(step->inputs[ELK_LINEAR_WEIGHTS]->dtype);
    const bool is_late = activation == ELK_ACTIVATION_TANH || activation == ELK_ACTIVATION_SIGN_BIT;
    return is_hybrid && is_late ? activation : ELK_ACTIVATION_NONE;
}

static const elk_linear_kind *fully_connected_kind(const elk_step *step)
{
    static const elk_linear_kind unclamped = {.biases = 2, .activation_field = ELK_LINEAR_NONE};
    static const elk_linear_kind usual = {.biases = 2,
                                          .activation_field = FIELD_ACTIVATION,
                                          .bias_type_field = FIELD_BIAS_TYPE,
                                          .wider_outputs = ELK_TYPE(ELK_INT16)};
    return late_activation(step) == ELK_ACTIVATION_NONE ? &usual : &unclamped;
}

static elk_status describe_fully_connected(const elk_step *step, elk_linear_request *out)
{
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    ELK_TRY(elk_expect_rank(weights, 2, 2));
    const int32_t columns = weights->shape.dims[0], depth = weights->shape.dims[1];
    *out = describe_product(fully_connected_kind(step), (size_t)depth, (size_t)columns, true);
    out->is_shuffled = is_shuffled(step);
    ELK_REQUIRE(!out->is_shuffled ||
                    (columns % ELK_SHUFFLED_ROWS == 0 && depth % ELK_SHUFFLED_DEPTH == 0),
                "its shuffled weights have the shape %s, which is not whole blocks of %d by %d",
                elk_shape_text(&weights->shape).text, ELK_SHUFFLED_ROWS, ELK_SHUFFLED_DEPTH);
    return ELK_OK;
}

/* A layer with shuffled weights has a second output, which is the workspace of LiteRT's kernel. */
static elk_status check_weights_format(const elk_step *step)
{
    const int format = elk_table_int8(step->options, FIELD_WEIGHTS_FORMAT, WEIGHTS_IN_ROWS);
    ELK_SUPPORT(format == WEIGHTS_IN_ROWS || format == WEIGHTS_SHUFFLED,
                "the format of its weights is number %d, which is unknown", format);
    if (format == WEIGHTS_IN_ROWS) {
        ELK_REQUIRE(step->output_count == 1, "it has %zu outputs, and gives 1", step->output_count);
        return ELK_OK;
    }
    ELK_TRY(elk_expect_type(step->inputs[0], ELK_TYPE(ELK_UINT8)));
    ELK_TRY(elk_expect_output(step, 0, ELK_INT16));
    return elk_expect_output(step, 1, ELK_UINT8);
}

static elk_status create_fully_connected(elk_step *step)
{
    ELK_TRY(check_weights_format(step));
    if (elk_is_narrow_product(step))
        return elk_narrow_create(step, true, late_activation(step) == ELK_ACTIVATION_NONE);
    ELK_TRY(elk_step_expand(step, ELK_LINEAR_WEIGHTS));
    bool can_pack;
    ELK_TRY(elk_filter_check(step, fully_connected_kind(step), &can_pack));
    if (!can_pack) return ELK_OK;
    elk_linear_request request;
    ELK_TRY(describe_fully_connected(step, &request));
    return elk_filter_create(step, &request);
}

/* A FULLY_CONNECTED that has more to do after its product. */
typedef struct followed {
    elk_linear product;            /* with no filter, if there is nothing to multiply */
    const elk_narrow_plan *narrow; /* NULL, or the product instead */
    int activation;
    size_t count, output_bytes, workspace_bytes;
    size_t sums_offset; /* in the shared scratch, if there is an activation */
} followed;

static elk_status run_followed(const elk_run *run)
{
    const followed *f = run->parameters;
    void *sums = f->activation == ELK_ACTIVATION_NONE
                     ? run->outputs[0]
                     : (uint8_t *)run->shared_scratch + f->sums_offset;
    if (f->narrow)
        elk_narrow_run(run, f->narrow, 0, run->inputs[0], sums);
    else if (f->product.filter)
        elk_linear_run(run, &f->product, elk_filter_for_run(run, f->product.filter, 0),
                       run->inputs[0], sums);
    else if (f->output_bytes)
        memset(sums, 0, f->output_bytes);
    if (f->workspace_bytes) memset(run->outputs[1], 0, f->workspace_bytes);
    float *reals = run->outputs[0];
    if (f->activation == ELK_ACTIVATION_TANH)
        run->kernels->elementwise.map_floats(&(elk_float_map){.function = ELK_FLOAT_TANH}, sums,
                                             reals, f->count);
    if (f->activation == ELK_ACTIVATION_SIGN_BIT)
        for (size_t i = 0; i < f->count; i++) reals[i] = signbit(((const float *)sums)[i]) ? 1 : 0;
    return ELK_OK;
}

/* With no inputs to a row, LiteRT leaves out the biases and the zero point too. */
static elk_status finish_fully_connected(elk_step *step, const elk_linear_request *request)
{
    const elk_tensor *output = step->outputs[0];
    followed f = {
        .activation = late_activation(step), .count = output->count, .output_bytes = output->bytes};
    const bool has_depth = request->layer.input_channels > 0;
    const bool is_narrow = elk_is_narrow_product(step);
    if (has_depth && f.activation == ELK_ACTIVATION_NONE && !request->is_shuffled && !is_narrow)
        return elk_linear_finish(step, request);
    if (request->is_shuffled) {
        ELK_TRY(elk_step_output(step, 1, ELK_UINT8, &step->inputs[0]->shape));
        f.workspace_bytes = step->outputs[1]->bytes;
    }
    if (output->count > 0 && is_narrow)
        ELK_TRY(elk_narrow_reshape(step, request->layer.batches, &f.narrow));
    else if (output->count > 0 && has_depth)
        ELK_TRY(elk_linear_reshape(step, request, &f.product));
    if (f.activation != ELK_ACTIVATION_NONE)
        f.sums_offset = elk_linear_reserve(step, output->bytes);
    return elk_step_finish(step, run_followed, &f, sizeof f);
}

static elk_status reshape_fully_connected(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    const bool keeps_dimensions = elk_table_bool(step->options, FIELD_KEEP_DIMENSIONS, false);
    ELK_TRY(elk_expect_rank(input, keeps_dimensions, ELK_MAX_RANK));
    elk_linear_request request;
    ELK_TRY(describe_fully_connected(step, &request));
    const size_t depth = request.layer.input_channels;
    const int last = input->shape.rank - 1;
    ELK_REQUIRE(keeps_dimensions || depth == 0
                    ? last >= 0 && (size_t)input->shape.dims[last] == depth
                    : input->count % depth == 0,
                "weights of shape %s do not fit an input of shape %s",
                elk_shape_text(&weights->shape).text, elk_shape_text(&input->shape).text);
    request.layer.batches =
        depth ? input->count / depth : elk_shape_product(&input->shape, 0, last);
    elk_shape shape = keeps_dimensions
                          ? input->shape
                          : (elk_shape){2, {elk_dimension((int64_t)request.layer.batches)}};
    shape.dims[shape.rank - 1] = (int32_t)request.layer.output_channels;
    ELK_TRY(elk_step_output(step, 0, step->outputs[0]->dtype, &shape));
    return finish_fully_connected(step, &request);
}

typedef struct batched {
    elk_linear product;
    const elk_narrow_plan *narrow; /* NULL, or the product instead */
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

/* `size`, that of an element, is a constant. */
static inline void transpose_elements(const batched *b, const uint8_t *from, uint8_t *to,
                                      size_t size)
{
    for (size_t row = 0; row < b->rows; row++)
        for (size_t k = 0; k < b->depth; k++, to += size)
            memcpy(to, from + (k * b->rows + row) * size, size);
}

static const uint8_t *transpose_left(const elk_run *run, const batched *b, const uint8_t *left)
{
    uint8_t *transposed = (uint8_t *)run->shared_scratch + b->transposed_offset;
    if (b->product.input_bytes == 1)
        transpose_elements(b, left, transposed, 1);
    else if (b->product.input_bytes == 2)
        transpose_elements(b, left, transposed, 2);
    else
        transpose_elements(b, left, transposed, 4);
    return transposed;
}

static elk_status run_batched(const elk_run *run)
{
    const batched *b = run->parameters;
    const size_t count = elk_shape_product(&b->batches, 0, b->batches.rank);
    const uint8_t *packed = NULL;
    size_t packed_index = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        const size_t right_index = operand_index(&b->batches, &b->right_batches, i);
        if (right_index != packed_index && !b->narrow)
            packed = elk_filter_for_run(run, b->product.filter, right_index);
        packed_index = right_index;
        const uint8_t *left = run->inputs[0];
        left += operand_index(&b->batches, &b->left_batches, i) * b->rows * b->depth *
                b->product.input_bytes;
        if (b->transposes_left) left = transpose_left(run, b, left);
        uint8_t *output =
            (uint8_t *)run->outputs[0] + i * b->rows * b->columns * b->product.output_bytes;
        if (b->narrow)
            elk_narrow_run(run, b->narrow, right_index, left, output);
        else
            elk_linear_run(run, &b->product, packed, left, output);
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

static const elk_linear_kind *batched_kind(const elk_step *step)
{
    static const elk_linear_kind kinds[] = {
        {0, ELK_LINEAR_NONE, -1, ELK_LINEAR_NONE, .wider_outputs = ELK_TYPE(ELK_INT32)},
        {0, ELK_LINEAR_NONE, -2, ELK_LINEAR_NONE, .wider_outputs = ELK_TYPE(ELK_INT32)},
    };
    return &kinds[elk_table_bool(step->options, FIELD_TRANSPOSE_RIGHT, false)];
}

static elk_status describe_batched(const elk_step *step, elk_shape *out_batches,
                                   elk_linear_request *out)
{
    const bool is_transposed = elk_table_bool(step->options, FIELD_TRANSPOSE_RIGHT, false);
    size_t depth, columns;
    ELK_TRY(split_operand(step->inputs[ELK_LINEAR_WEIGHTS], is_transposed, out_batches, &depth,
                          &columns));
    *out = describe_product(batched_kind(step), depth, columns, is_transposed);
    out->matrix_count = elk_shape_product(out_batches, 0, out_batches->rank);
    return ELK_OK;
}

static elk_status create_batched(elk_step *step)
{
    if (elk_is_narrow_product(step))
        return elk_narrow_create(step, elk_table_bool(step->options, FIELD_TRANSPOSE_RIGHT, false),
                                 false);
    ELK_TRY(elk_step_expand(step, ELK_LINEAR_WEIGHTS));
    bool can_pack;
    ELK_TRY(elk_filter_check(step, batched_kind(step), &can_pack));
    if (!can_pack) return ELK_OK;
    elk_shape batches;
    elk_linear_request request;
    ELK_TRY(describe_batched(step, &batches, &request));
    return elk_filter_create(step, &request);
}

static elk_status plan_one_product(elk_step *step, const elk_linear_request *request, batched *b,
                                   size_t *out_packed_bytes)
{
    if (elk_is_narrow_product(step)) {
        b->product.input_bytes = b->product.output_bytes = elk_dtype_size(step->inputs[0]->dtype);
        *out_packed_bytes = 0; /* its multiply-adds count whole panels */
        return elk_narrow_reshape(step, b->rows, &b->narrow);
    }
    ELK_TRY(elk_linear_reshape(step, request, &b->product));
    *out_packed_bytes = b->product.filter->layout.packed_bytes;
    return ELK_OK;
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
    ELK_TRY(elk_step_output(step, 0, output->dtype, &shape));
    if (output->count == 0 || b.depth == 0)
        return elk_fill_output(step, output->dtype == ELK_INT32 ? 0 : elk_real_zero(output));

    /* Matrices that share their weights are the rows of one product. */
    if (request.matrix_count == 1 && !b.transposes_left && !elk_is_narrow_product(step)) {
        request.layer.batches = left->count / b.depth;
        return elk_linear_finish(step, &request);
    }
    request.layer.batches = b.rows;
    size_t packed_bytes;
    ELK_TRY(plan_one_product(step, &request, &b, &packed_bytes));
    const uint64_t products = elk_shape_product(&b.batches, 0, b.batches.rank);
    step->multiply_adds *= products;
    step->other_work = products * elk_max_size(packed_bytes, step->shared_scratch_bytes);
    if (b.transposes_left)
        b.transposed_offset = elk_linear_reserve(step, b.rows * b.depth * b.product.input_bytes);
    return elk_step_finish(step, run_batched, &b, sizeof b);
}

const elk_operator_definition elk_fully_connected = {
    .code = ELK_OP_FULLY_CONNECTED,
    .create = create_fully_connected,
    .reshape = reshape_fully_connected,
    .min_inputs = 2,
    .max_inputs = 3,
    .max_outputs = 2,
    .types = ELK_TYPES_LINEAR,
    .note = "8 bits may give int16; rescales in fixed point, as TensorFlow Lite 2.19 does; "
            "block-wise scales too",
    .narrow_inputs = ELK_INPUT(ELK_LINEAR_WEIGHTS),
    .blockwise_inputs = ELK_INPUT(ELK_LINEAR_WEIGHTS),
    .accepts_empty = true,
};

const elk_operator_definition elk_batch_matmul = {
    .code = ELK_OP_BATCH_MATMUL,
    .create = create_batched,
    .reshape = reshape_batched,
    .min_inputs = 2,
    .types = ELK_TYPES_LINEAR,
    .note = "int8 may give int32; block-wise scales too",
    .narrow_inputs = ELK_INPUT(ELK_LINEAR_WEIGHTS),
    .blockwise_inputs = ELK_INPUT(ELK_LINEAR_WEIGHTS),
    .accepts_empty = true,
};
