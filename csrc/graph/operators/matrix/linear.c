/* Turns an operator's tensors into a planned and packed layer, and runs it on the thread pool. */
#include "graph/operators/matrix/linear.h"

#include <string.h>

#include "graph/operators/numbers.h"
#include "graph/operators/real_weights.h"

static elk_status describe_output(const elk_tensor *output, int activation, elk_output_stage *out)
{
    elk_real_range reals;
    ELK_TRY(elk_activation_reals(activation, &reals));
    *out = (elk_output_stage){.real_low = reals.low, .real_high = reals.high};
    if (output->dtype == ELK_FLOAT32) return ELK_OK;
    const elk_integer_range range = elk_range_in(output, reals);
    out->zero_point = output->zero_point;
    out->low = (int32_t)range.low;
    out->high = (int32_t)range.high;
    return ELK_OK;
}

static const elk_tensor *biases_of(const elk_step *step, const elk_linear_request *request)
{
    return request->biases == ELK_LINEAR_NO_BIASES ? NULL : step->inputs[request->biases];
}

static size_t tensor_channels(const elk_step *step, const elk_linear_request *request)
{
    return request->channel_axis < 0
               ? request->layer.output_channels
               : (size_t)step->inputs[ELK_LINEAR_WEIGHTS]->shape.dims[request->channel_axis];
}

static elk_status check_types(const elk_step *step, const elk_linear_request *request)
{
    const elk_tensor *input = step->inputs[request->input];
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS],
                     *biases = biases_of(step, request);
    const uint32_t widened = input->dtype == ELK_FLOAT32 ? ELK_TYPE(ELK_INT8) : 0;
    ELK_TRY(elk_expect_type(weights, ELK_TYPE(input->dtype) | widened));
    if (!biases) return ELK_OK;
    ELK_TRY(
        elk_expect_type(biases, ELK_TYPE(input->dtype == ELK_FLOAT32 ? ELK_FLOAT32 : ELK_INT32)));
    ELK_REQUIRE(biases->count == tensor_channels(step, request),
                "it has %zu biases for %zu output channels", biases->count,
                tensor_channels(step, request));
    return ELK_OK;
}

static elk_status check_weight_scales(const elk_tensor *weights, int channel_axis)
{
    ELK_REQUIRE(weights->scale_count > 0, "the weights '%s' have no scale", weights->name);
    ELK_SUPPORT(weights->scale_count == 1 ||
                    (weights->dtype == ELK_INT8 && weights->quantized_dimension == channel_axis),
                "the weights '%s' are %s with %zu scales along axis %d; only int8 weights may have "
                "several, one for each output channel",
                weights->name, elk_dtype_name(weights->dtype), weights->scale_count,
                weights->quantized_dimension);
    for (size_t i = 0; i < weights->scale_count; i++)
        ELK_REQUIRE(isfinite(weights->scales[i]) && weights->scales[i] >= 0,
                    "the weights '%s' have the scale %g", weights->name, weights->scales[i]);
    return ELK_OK;
}

static elk_status describe_quantization(elk_step *step, const elk_linear_request *request,
                                        elk_convolution_layer *layer, elk_filter *filter)
{
    const elk_tensor *input = step->inputs[request->input], *output = step->outputs[0];
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    ELK_TRY(check_weight_scales(weights, request->channel_axis));

    /* The reference's per-channel kernels ignore the weights' zero point, and multiply the scales
     * in double. Its others do so in float. */
    const bool per_channel =
        weights->scale_count > 1 || (request->is_convolution && input->dtype == ELK_INT8);
    layer->input_zero_point = input->zero_point;
    layer->weight_zero_point = per_channel ? 0 : weights->zero_points[0];

    elk_multiplier *multipliers =
        elk_step_allocate(step, layer->output_channels, sizeof *multipliers);
    if (!multipliers) return elk_out_of_memory();
    for (size_t i = 0; i < weights->scale_count; i++) {
        const float scale = weights->scales[i];
        const double product = per_channel ? (double)input->scale * scale : input->scale * scale;
        multipliers[i] = elk_multiplier_from_real(product / output->scale);
    }
    for (size_t i = weights->scale_count; i < layer->output_channels; i++)
        multipliers[i] = multipliers[i - weights->scale_count];
    filter->multipliers = multipliers;
    return ELK_OK;
}

static elk_status repeat_biases(elk_step *step, const elk_tensor *biases, size_t count,
                                const void **out_biases)
{
    ELK_TRY(elk_expect_constant(biases));
    uint8_t *repeated = elk_step_allocate(step, count / biases->count, biases->bytes);
    if (!repeated) return elk_out_of_memory();
    for (size_t i = 0; i < count / biases->count; i++)
        memcpy(repeated + i * biases->bytes, biases->data, biases->bytes);
    *out_biases = repeated;
    return ELK_OK;
}

static elk_status pack_constants(elk_step *step, const elk_linear_request *request,
                                 const void *values, elk_linear *linear)
{
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS],
                     *biases = biases_of(step, request);
    const size_t count = elk_max_size(1, request->filter_count),
                 bytes = linear->layer.plan.packed_bytes;
    linear->filter_bytes = weights->count / count * linear->layer.plan.element_bytes;
    elk_filter filter = linear->filter;
    filter.weights = values;
    filter.biases = biases ? biases->data : NULL;
    if (biases && request->rearranged_weights)
        ELK_TRY(repeat_biases(step, biases, request->layer.output_channels, &filter.biases));
    if (!filter.weights || (biases && !filter.biases)) {
        step->shared_scratch_bytes = bytes;
        return ELK_OK;
    }
    uint8_t *packed = elk_step_allocate(step, count, bytes);
    if (!packed) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        elk_convolution_pack(&linear->layer.plan, &filter, packed + i * bytes);
        filter.weights = (const uint8_t *)filter.weights + linear->filter_bytes;
    }
    linear->layer.packed = packed;
    step->packed_inputs |= 1U << ELK_LINEAR_WEIGHTS | (biases ? 1U << request->biases : 0);
    return ELK_OK;
}

static elk_status pack_as_reals(elk_step *step, const elk_linear_request *request,
                                const int8_t *values, elk_linear *linear)
{
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS],
                     *biases = biases_of(step, request);
    ELK_TRY(elk_expect_constant(weights));
    if (biases) ELK_TRY(elk_expect_constant(biases));
    const bool is_rearranged = request->rearranged_weights != NULL;
    ELK_TRY(check_weight_scales(weights, is_rearranged ? 0 : weights->quantized_dimension));
    const size_t run_length =
        is_rearranged ? request->filter.output_stride : elk_scale_run_length(weights);
    const size_t count =
        is_rearranged ? request->layer.output_channels * run_length : weights->count;
    float *reals = calloc(count, sizeof *reals);
    if (!reals) return elk_out_of_memory();
    elk_widen_weights(weights, values, count, run_length, reals);
    const elk_status status = pack_constants(step, request, reals, linear);
    free(reals);
    return status;
}

static elk_status count_multiply_adds(const elk_convolution_layer *layer, uint64_t *out_count)
{
    const size_t inputs = layer->input_channels / layer->groups;
    const double count = (double)layer->batches * (double)layer->y.output *
                         (double)layer->x.output * (double)layer->output_channels *
                         (double)layer->y.taps * (double)layer->x.taps * (double)inputs;
    ELK_SUPPORT(count <= (double)ELK_MAX_MULTIPLY_ADDS,
                "it takes %.0f multiply-adds, and the limit is %.0f", count,
                (double)ELK_MAX_MULTIPLY_ADDS);
    *out_count = (uint64_t)count;
    return ELK_OK;
}

elk_status elk_linear_prepare(elk_step *step, const elk_linear_request *request,
                              elk_linear *out_linear)
{
    *out_linear = (elk_linear){.filter = request->filter, .biases = request->biases};
    elk_convolution_layer layer = request->layer;
    layer.dtype = step->inputs[request->input]->dtype;
    ELK_TRY(check_types(step, request));
    ELK_TRY(count_multiply_adds(&layer, &step->multiply_adds));
    if (layer.dtype != ELK_FLOAT32) {
        ELK_TRY(elk_expect_one_scale(step->inputs[request->input]));
        ELK_TRY(elk_expect_one_scale(step->outputs[0]));
    }
    ELK_TRY(describe_output(step->outputs[0], request->activation, &layer.stage));
    if (layer.dtype != ELK_FLOAT32)
        ELK_TRY(describe_quantization(step, request, &layer, &out_linear->filter));

    elk_convolution *plan = &out_linear->layer.plan;
    ELK_TRY(elk_convolution_plan(&layer, step->kernels, step->threads, plan));
    uint32_t *offsets = elk_step_allocate(step, plan->offset_count, sizeof *offsets);
    if (!offsets) return elk_out_of_memory();
    elk_convolution_set_offsets(plan, offsets);
    step->worker_scratch_bytes = plan->scratch_bytes;
    step->other_work = (uint64_t)plan->task_count * plan->staged_bytes;
    step->accepts_output_table = layer.dtype != ELK_FLOAT32;
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    const void *values = request->rearranged_weights ? request->rearranged_weights : weights->data;
    return weights->dtype == layer.dtype ? pack_constants(step, request, values, out_linear)
                                         : pack_as_reals(step, request, values, out_linear);
}

const uint8_t *elk_linear_filter(const elk_run *run, const elk_linear *linear, size_t index)
{
    if (linear->layer.packed) return linear->layer.packed + index * linear->layer.plan.packed_bytes;
    elk_filter filter = linear->filter;
    filter.weights =
        (const uint8_t *)run->inputs[ELK_LINEAR_WEIGHTS] + index * linear->filter_bytes;
    filter.biases = linear->biases == ELK_LINEAR_NO_BIASES ? NULL : run->inputs[linear->biases];
    elk_convolution_pack(&linear->layer.plan, &filter, run->shared_scratch);
    return run->shared_scratch;
}

typedef struct layer_run {
    const elk_run *run;
    elk_convolution_call call;
} layer_run;

static void run_task(void *context, size_t index, int worker)
{
    const layer_run *r = context;
    uint8_t *scratch = r->call.plan->scratch_bytes ? elk_run_scratch(r->run, worker) : NULL;
    elk_convolution_run(&r->call, index, scratch);
}

static void run_layer(const elk_run *run, const elk_convolution *plan, const uint8_t *packed,
                      const void *input, void *output, size_t output_stride)
{
    layer_run r = {run,
                   {plan, run->kernels, packed, input, output, output_stride, run->output_table}};
    elk_thread_pool_run(run->pool, plan->task_count, run_task, &r);
}

static size_t dense_stride(const elk_convolution *plan)
{
    return plan->layer.output_channels * plan->element_bytes;
}

void elk_linear_run(const elk_run *run, const elk_linear *linear, const uint8_t *packed,
                    const void *input, void *output)
{
    run_layer(run, &linear->layer.plan, packed, input, output, dense_stride(&linear->layer.plan));
}

static elk_status run_whole_operator(const elk_run *run)
{
    const elk_linear *linear = run->parameters;
    const elk_convolution *plan = &linear->layer.plan;
    run_layer(run, plan, elk_linear_filter(run, linear, 0), run->inputs[0], run->outputs[0],
              run->output_stride);
    return ELK_OK;
}

elk_status elk_linear_finish(elk_step *step, const elk_linear_request *request)
{
    elk_linear linear;
    ELK_TRY(elk_linear_prepare(step, request, &linear));
    step->accepts_output_stride = !linear.layer.plan.is_depthwise;
    ELK_TRY(elk_step_finish(step, run_whole_operator, &linear, sizeof linear));
    if (linear.layer.packed) step->layer = &((const elk_linear *)step->parameters)->layer;
    return ELK_OK;
}

elk_convolution_layer elk_linear_product(size_t rows, size_t depth, size_t columns)
{
    const elk_axis point = {.input = 1, .output = 1, .taps = 1, .stride = 1, .dilation = 1};
    return (elk_convolution_layer){.batches = rows,
                                   .y = point,
                                   .x = point,
                                   .input_channels = depth,
                                   .output_channels = columns,
                                   .groups = 1};
}
