/* Plans a layer for the shapes of its tensors, and runs it on the thread pool. */
#include "graph/operators/matrix/linear.h"

#include "graph/operators/moves.h"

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

static size_t input_count(const elk_convolution_layer *layer)
{
    return layer->batches * layer->y.input * layer->x.input * layer->input_channels;
}

static size_t output_count(const elk_convolution_layer *layer)
{
    return layer->batches * layer->y.output * layer->x.output * layer->output_channels;
}

static bool has_halves(const elk_linear *linear)
{
    return linear->input_bytes != linear->layer.plan.layout.element_bytes;
}

size_t elk_linear_reserve(elk_step *step, size_t bytes)
{
    const size_t offset = elk_round_up(step->shared_scratch_bytes, ELK_ALIGNMENT);
    step->shared_scratch_bytes = offset + bytes;
    return offset;
}

static void reserve_scratch(elk_step *step, elk_linear *linear)
{
    const elk_convolution *plan = &linear->layer.plan;
    step->worker_scratch_bytes = plan->scratch_bytes;
    linear->extremes_offset = elk_linear_reserve(step, plan->measure_count * sizeof(elk_extremes));
    if (!has_halves(linear)) return;
    linear->real_input_offset =
        elk_linear_reserve(step, input_count(&plan->layer) * sizeof(float) + ELK_TENSOR_SLACK);
    linear->real_output_offset =
        elk_linear_reserve(step, output_count(&plan->layer) * sizeof(float));
}

elk_status elk_linear_reshape(elk_step *step, const elk_linear_request *request,
                              elk_linear *out_linear)
{
    *out_linear =
        (elk_linear){.input_bytes = elk_dtype_size(step->inputs[request->kind->input]->dtype),
                     .output_bytes = elk_dtype_size(step->outputs[0]->dtype)};
    ELK_TRY(count_multiply_adds(&request->layer, &step->multiply_adds));
    ELK_TRY(elk_filter_reshape(step, request, &out_linear->filter));
    const elk_linear_filter *filter = out_linear->filter;
    elk_convolution_layer layer = filter->request.layer;
    layer.batches = request->layer.batches;
    layer.y = request->layer.y;
    layer.x = request->layer.x;

    elk_convolution *plan = &out_linear->layer.plan;
    ELK_TRY(elk_convolution_plan(&layer, &filter->layout, step->threads, plan));
    uint32_t *offsets = elk_step_allocate(step, plan->offset_count, sizeof *offsets);
    if (!offsets) return elk_out_of_memory();
    elk_convolution_set_offsets(plan, offsets);
    out_linear->layer.packed = filter->packed;
    reserve_scratch(step, out_linear);
    step->other_work = (uint64_t)plan->task_count * plan->staged_bytes;
    step->accepts_output_table = out_linear->output_bytes == 1;
    return ELK_OK;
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

static void measure_task(void *context, size_t index, int worker)
{
    (void)worker;
    elk_convolution_measure(&((const layer_run *)context)->call, index);
}

static void run_layer(const elk_run *run, const elk_linear *linear, const uint8_t *packed,
                      const void *input, void *output, size_t output_stride)
{
    const elk_convolution *plan = &linear->layer.plan;
    layer_run r = {run,
                   {plan, run->kernels, packed, input, output, output_stride, run->output_table,
                    .weights = run->inputs[ELK_LINEAR_WEIGHTS]}};
    if (plan->measure_count) {
        r.call.extremes =
            (elk_extremes *)((uint8_t *)run->shared_scratch + linear->extremes_offset);
        elk_thread_pool_run(run->pool, plan->measure_count, measure_task, &r);
    }
    elk_thread_pool_run(run->pool, plan->task_count, run_task, &r);
}

void elk_linear_run(const elk_run *run, const elk_linear *linear, const uint8_t *packed,
                    const void *input, void *output)
{
    const elk_convolution *plan = &linear->layer.plan;
    const size_t dense = plan->layer.output_channels * plan->layout.output_bytes;
    if (!has_halves(linear)) {
        run_layer(run, linear, packed, input, output, dense);
        return;
    }
    float *real_input = (float *)((uint8_t *)run->shared_scratch + linear->real_input_offset);
    float *real_output = (float *)((uint8_t *)run->shared_scratch + linear->real_output_offset);
    run->kernels->elementwise.widen_halves(input, real_input, input_count(&plan->layer));
    run_layer(run, linear, packed, real_input, real_output, dense);
    run->kernels->elementwise.narrow_to_halves(real_output, output, output_count(&plan->layer));
}

static elk_status run_whole_operator(const elk_run *run)
{
    const elk_linear *linear = run->parameters;
    const uint8_t *packed = elk_filter_for_run(run, linear->filter, 0);
    if (has_halves(linear))
        elk_linear_run(run, linear, packed, run->inputs[0], run->outputs[0]);
    else
        run_layer(run, linear, packed, run->inputs[0], run->outputs[0], run->output_stride);
    return ELK_OK;
}

elk_status elk_linear_finish(elk_step *step, const elk_linear_request *request)
{
    if (step->outputs[0]->count == 0) return elk_fill_output(step, 0);
    elk_linear linear;
    ELK_TRY(elk_linear_reshape(step, request, &linear));
    step->accepts_output_stride = !linear.layer.plan.layout.is_depthwise && !has_halves(&linear);
    ELK_TRY(elk_step_finish(step, run_whole_operator, &linear, sizeof linear));
    if (linear.layer.packed && !has_halves(&linear))
        step->layer = &((const elk_linear *)step->parameters)->layer;
    return ELK_OK;
}
