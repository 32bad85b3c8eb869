/* AVERAGE_POOL_2D, MAX_POOL_2D and L2_POOL_2D of NHWC images. */
#include <string.h>

#include "graph/operators/parallel.h"
#include "graph/operators/reduce/reduce.h"
#include "graph/operators/reduce/reducer.h"
#include "kernels/kernels.h"

enum {
    FIELD_PADDING,
    FIELD_STRIDE_WIDTH,
    FIELD_STRIDE_HEIGHT,
    FIELD_FILTER_WIDTH,
    FIELD_FILTER_HEIGHT,
    FIELD_ACTIVATION,
};

/* How the window moves along one axis. */
typedef struct sweep {
    int32_t input, output, filter, stride, padding;
} sweep;

typedef struct pooling {
    elk_reducer reducer;
    sweep down, across;
    size_t batches, channels;
    bool pads, clamps;
    elk_float_map real_clamp;
    elk_rescaling integer_clamp;
} pooling;

/* The part of window number `index` that lies inside the image, which is never empty. */
static size_t clip_window(const sweep *axis, size_t index, size_t *out_first)
{
    const int64_t start = (int64_t)index * axis->stride - axis->padding;
    *out_first = (size_t)elk_clamp(start, 0, axis->input);
    return (size_t)elk_clamp(start + axis->filter, 0, axis->input) - *out_first;
}

static void activate(const pooling *plan, const elk_elementwise_kernels *kernels, void *pixel)
{
    const elk_dtype dtype = plan->reducer.dtype;
    if (dtype == ELK_FLOAT32)
        kernels->map_floats(&plan->real_clamp, pixel, pixel, plan->channels);
    else if (dtype == ELK_INT16)
        kernels->rescale_words(&plan->integer_clamp, pixel, pixel, plan->channels);
    else if (dtype == ELK_FLOAT16)
        for (uint16_t *half = pixel; half < (uint16_t *)pixel + plan->channels; half++)
            *half = elk_float_to_half(elk_map_float(&plan->real_clamp, elk_half_to_float(*half)));
    else
        for (size_t c = 0; c < plan->channels; c++)
            elk_set_integer(pixel, dtype, c,
                            elk_clamp(elk_integer_at(pixel, dtype, c), plan->integer_clamp.low,
                                      plan->integer_clamp.high));
}

static const char *reduce_rows(const elk_run *run, size_t first, size_t end, int worker)
{
    const pooling *plan = run->parameters;
    const elk_elementwise_kernels *kernels = &run->kernels->elementwise;
    const size_t width = (size_t)plan->across.output, input_width = (size_t)plan->across.input;
    const size_t pixel_bytes = plan->channels * elk_dtype_size(plan->reducer.dtype);
    elk_area area = {.row_stride = input_width * plan->channels,
                     .column_stride = plan->channels,
                     .channels = plan->channels};
    for (size_t row = first; row < end; row++) {
        size_t top, left;
        area.rows = clip_window(&plan->down, row % (size_t)plan->down.output, &top);
        top += row / (size_t)plan->down.output * (size_t)plan->down.input;
        for (size_t x = 0; x < width; x++) {
            area.columns = clip_window(&plan->across, x, &left);
            uint8_t *output = (uint8_t *)run->outputs[0] + (row * width + x) * run->output_stride;
            void *pixel = plan->clamps ? elk_run_scratch(run, worker) : output;
            elk_reduce(&plan->reducer, kernels, &area,
                       (const uint8_t *)run->inputs[0] + (top * input_width + left) * pixel_bytes,
                       pixel);
            if (plan->clamps) {
                activate(plan, kernels, pixel);
                memcpy(output, pixel, pixel_bytes);
            }
        }
    }
    return NULL;
}

static size_t largest_window(const pooling *plan)
{
    return elk_min_size((size_t)plan->down.filter, (size_t)plan->down.input) *
           elk_min_size((size_t)plan->across.filter, (size_t)plan->across.input);
}

static elk_status run_pooling(const elk_run *run)
{
    const pooling *plan = run->parameters;
    const size_t row_cost = (size_t)plan->across.output * plan->channels * largest_window(plan);
    return elk_parallel_for(run, plan->batches * (size_t)plan->down.output, row_cost / 4,
                            reduce_rows);
}

static elk_status read_sweep(const elk_step *step, int stride_field, int filter_field, sweep *axis)
{
    *axis = (sweep){.filter = elk_table_int32(step->options, filter_field, 0),
                    .stride = elk_table_int32(step->options, stride_field, 0)};
    ELK_REQUIRE(axis->stride > 0 && axis->filter > 0,
                "the stride is %d and the filter's size %d, and both must be positive",
                axis->stride, axis->filter);
    return ELK_OK;
}

/* A VALID window that is larger than the image gives an output size of 0 or less. */
static void fit_sweep(sweep *axis, int32_t input, bool pads)
{
    const int32_t covered = pads || input == 0 ? 1 : axis->filter;
    axis->input = input;
    axis->output = (int32_t)(((int64_t)input - covered + axis->stride) / axis->stride);
    const int64_t excess = (int64_t)(axis->output - 1) * axis->stride + axis->filter - input;
    axis->padding = excess > 0 ? (int32_t)(excess / 2) : 0;
}

static elk_status read_activation(const elk_step *step, pooling *plan)
{
    const int activation = elk_table_int8(step->options, FIELD_ACTIVATION, ELK_ACTIVATION_NONE);
    const elk_tensor *output = step->outputs[0];
    elk_real_range reals;
    ELK_TRY(elk_activation_reals(activation, &reals));
    plan->clamps = activation != ELK_ACTIVATION_NONE;
    plan->real_clamp = (elk_float_map){ELK_FLOAT_CLAMP, .low = reals.low, .high = reals.high};
    if (!plan->clamps || elk_is_real(output->dtype)) return ELK_OK;
    ELK_TRY(elk_expect_one_scale(output));
    const elk_integer_range whole = elk_range_of(output->dtype);
    const elk_integer_range range = elk_range_in(output, reals);
    const elk_multiplier one = elk_multiplier_from_real(1);
    plan->integer_clamp = (elk_rescaling){.low = (int32_t)range.low,
                                          .high = (int32_t)range.high,
                                          .factor = one,
                                          .negative_factor = one};
    plan->clamps = range.low > whole.low || range.high < whole.high;
    return ELK_OK;
}

static elk_status create_pooling(elk_step *step)
{
    const int32_t code = step->op->code;
    const int padding = elk_table_int8(step->options, FIELD_PADDING, ELK_PADDING_SAME);
    ELK_REQUIRE(padding == ELK_PADDING_SAME || padding == ELK_PADDING_VALID,
                "the padding is number %d, and must be SAME or VALID", padding);
    pooling plan = {.reducer.statistic = code == ELK_OP_MAX_POOL_2D ? ELK_STATISTIC_MAX
                                         : code == ELK_OP_L2_POOL_2D
                                             ? ELK_STATISTIC_ROOT_MEAN_SQUARE
                                             : ELK_STATISTIC_ROUNDED_MEAN,
                    .reducer.dtype = step->inputs[0]->dtype,
                    .pads = padding == ELK_PADDING_SAME};
    ELK_TRY(read_sweep(step, FIELD_STRIDE_HEIGHT, FIELD_FILTER_HEIGHT, &plan.down));
    ELK_TRY(read_sweep(step, FIELD_STRIDE_WIDTH, FIELD_FILTER_WIDTH, &plan.across));
    ELK_TRY(elk_expect_type_kept(step, 0));
    ELK_TRY(read_activation(step, &plan));
    return elk_step_keep(step, &plan, sizeof plan);
}

static elk_status reshape_pooling(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_expect_rank(input, 4, 4));
    const int32_t *dims = input->shape.dims;
    pooling plan = *(const pooling *)step->created;
    plan.batches = (size_t)dims[0];
    plan.channels = (size_t)dims[3];
    fit_sweep(&plan.down, dims[1], plan.pads);
    fit_sweep(&plan.across, dims[2], plan.pads);

    /* The reference empties both axes if either would be negative. */
    if (plan.down.output < 0 || plan.across.output < 0) plan.down.output = plan.across.output = 0;
    const elk_shape shape = {4, {dims[0], plan.down.output, plan.across.output, dims[3]}};
    ELK_TRY(elk_step_output(step, 0, input->dtype, &shape));
    ELK_TRY(elk_reducer_check(&plan.reducer, largest_window(&plan)));
    step->other_work = (uint64_t)largest_window(&plan) * step->outputs[0]->count;
    if (plan.clamps) step->worker_scratch_bytes = plan.channels * elk_dtype_size(input->dtype);
    step->accepts_output_stride = true;
    return elk_step_finish(step, run_pooling, &plan, sizeof plan);
}

const elk_operator_definition elk_average_pool_2d_operator = {
    .code = ELK_OP_AVERAGE_POOL_2D,
    .create = create_pooling,
    .reshape = reshape_pooling,
    .min_inputs = 1,
    .types = ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(ELK_FLOAT16) | ELK_TYPES_QUANTIZED,
    .accepts_empty = true,
};

const elk_operator_definition elk_max_pool_2d_operator = {
    .code = ELK_OP_MAX_POOL_2D,
    .create = create_pooling,
    .reshape = reshape_pooling,
    .min_inputs = 1,
    .types = ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(ELK_FLOAT16) | ELK_TYPES_QUANTIZED,
    .accepts_empty = true,
};

const elk_operator_definition elk_l2_pool_2d_operator = {
    .code = ELK_OP_L2_POOL_2D,
    .create = create_pooling,
    .reshape = reshape_pooling,
    .min_inputs = 1,
    .types = ELK_TYPE(ELK_FLOAT32),
    .accepts_empty = true,
};
