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

elk_status elk_linear_reshape(elk_step *step, const elk_linear_request *request,
                              elk_linear *out_linear)
{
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
    step->worker_scratch_bytes = plan->scratch_bytes;
    step->other_work = (uint64_t)plan->task_count * plan->staged_bytes;
    step->accepts_output_table = layer.dtype != ELK_FLOAT32;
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

static void run_layer(const elk_run *run, const elk_convolution *plan, const uint8_t *packed,
                      const void *input, void *output, size_t output_stride)
{
    layer_run r = {run,
                   {plan, run->kernels, packed, input, output, output_stride, run->output_table}};
    elk_thread_pool_run(run->pool, plan->task_count, run_task, &r);
}

static size_t dense_stride(const elk_convolution *plan)
{
    return plan->layer.output_channels * plan->layout.element_bytes;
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
    run_layer(run, plan, elk_filter_for_run(run, linear->filter, 0), run->inputs[0],
              run->outputs[0], run->output_stride);
    return ELK_OK;
}

elk_status elk_linear_finish(elk_step *step, const elk_linear_request *request)
{
    if (step->outputs[0]->count == 0) return elk_fill_output(step, 0);
    elk_linear linear;
    ELK_TRY(elk_linear_reshape(step, request, &linear));
    step->accepts_output_stride = !linear.layer.plan.layout.is_depthwise;
    ELK_TRY(elk_step_finish(step, run_whole_operator, &linear, sizeof linear));
    if (linear.layer.packed) step->layer = &((const elk_linear *)step->parameters)->layer;
    return ELK_OK;
}
