/* Runs a pass's host steps, and converts tensors to and from each hardware request. */
#include "backends/edgetpu/pass.h"

#include "backends/edgetpu/convert.h"

/* Where one slot of a run comes from and goes to. */
typedef struct origin {
    size_t item; /* of the pass */
    size_t row;  /* of that item's tensors */
} origin;

static bool wants_raw(const elk_tpu_pass *pass)
{
    return pass->job->flags & ELK_REQUEST_RAW_LAYOUT;
}

static size_t step_number(const elk_tpu_pass *pass)
{
    return (size_t)(pass->step - elk_tpu_loaded_model_of(pass->job)->model->steps);
}

/* The slots after these are padding: they keep what they held, and their results are dropped. */
static uint32_t slots_used(const elk_tpu_pass *pass)
{
    const size_t left = pass->items * pass->step->rows - pass->first_row;
    return (uint32_t)elk_min_size(left, pass->step->package.main->batch);
}

static origin origin_of(const elk_tpu_pass *pass, uint32_t slot)
{
    const size_t row = pass->first_row + slot;
    return (origin){row / pass->step->rows, row % pass->step->rows};
}

static uint8_t *dense_row(const elk_tpu_pass *pass, const elk_tpu_port *port, origin from)
{
    uint8_t *tensor = elk_frame_operand(pass->workspace->frames[from.item], port->tensor_index);
    return tensor + from.row * port->row_bytes;
}

/* In the job's buffer for an exposed port. */
static size_t raw_offset(const elk_tpu_pass *pass, const elk_tpu_port *port, origin from)
{
    return ((pass->first_item + from.item) * pass->step->rows + from.row) * port->layer->raw_bytes;
}

static void prepare_request(elk_tpu_pass *pass)
{
    elk_job *job = pass->job;
    elk_tpu_run *run = &pass->workspace->runs[step_number(pass)];
    for (uint32_t slot = 0; slot < slots_used(pass); slot++) {
        const origin from = origin_of(pass, slot);
        for (uint32_t i = 0; i < run->executable->input_count; i++) {
            const elk_tpu_port *port = &pass->step->inputs[i];
            uint8_t *raw = elk_tpu_run_buffer(run, (elk_dma_buffer){ELK_DMA_INPUT, i, slot});
            if (wants_raw(pass) && port->exposed >= 0)
                memcpy(raw,
                       (const uint8_t *)job->inputs[port->exposed] + raw_offset(pass, port, from),
                       port->layer->raw_bytes);
            else
                elk_tpu_encode(port, dense_row(pass, port, from), raw);
        }
    }
    if (job->flags & ELK_REQUEST_GUARD) elk_tpu_run_set_guards(run, job->prefill);
    pass->request = (elk_tpu_request){
        .job = job,
        .residency = &elk_tpu_loaded_model_of(job)->residencies[step_number(pass)],
        .run = run};
}

static elk_status take_results(elk_tpu_pass *pass)
{
    elk_job *job = pass->job;
    const elk_tpu_run *run = pass->request.run;
    if (job->flags & ELK_REQUEST_GUARD) ELK_TRY(elk_tpu_run_check_guards(run));
    for (uint32_t slot = 0; slot < slots_used(pass); slot++) {
        const origin to = origin_of(pass, slot);
        for (uint32_t i = 0; i < run->executable->output_count; i++) {
            const elk_tpu_port *port = &pass->step->outputs[i];
            const uint8_t *raw = elk_tpu_run_buffer(run, (elk_dma_buffer){ELK_DMA_OUTPUT, i, slot});
            if (wants_raw(pass) && port->exposed >= 0)
                memcpy((uint8_t *)job->outputs[port->exposed] + raw_offset(pass, port, to), raw,
                       port->layer->raw_bytes);
            else
                elk_tpu_decode(port, raw, dense_row(pass, port, to));
        }
    }
    return ELK_OK;
}

/* Keeps a frame from writing the outputs that take_results() writes raw. */
static void discard_exposed_outputs(const elk_tpu_model *model, void **outputs, void *discarded)
{
    for (const elk_tpu_step *step = model->steps; step < model->steps + model->step_count; step++)
        for (size_t i = 0; i < step->op->output_count; i++)
            if (step->outputs[i].exposed >= 0) outputs[step->outputs[i].exposed] = discarded;
}

/* A raw job is for the main graph, and its items lie further apart than the frame would assume. */
static void point_at_raw_item(const elk_tpu_pass *pass, size_t frame, elk_invocation *invocation)
{
    const elk_job *job = pass->job;
    const elk_description *description = job->description;
    const size_t input_count = description->summary.input_count,
                 output_count = description->summary.output_count;
    const void **inputs = pass->workspace->inputs + frame * input_count;
    void **outputs = pass->workspace->outputs + frame * output_count;
    for (size_t i = 0; i < input_count; i++)
        inputs[i] = (const uint8_t *)job->inputs[i] +
                    invocation->item * description->inputs[i].padded_bytes;
    for (size_t i = 0; i < output_count; i++)
        outputs[i] =
            (uint8_t *)job->outputs[i] + invocation->item * description->outputs[i].padded_bytes;
    discard_exposed_outputs(elk_tpu_loaded_model_of(job)->model, outputs,
                            pass->workspace->discarded);
    invocation->inputs = inputs;
    invocation->outputs = outputs;
    invocation->item = 0;
}

static elk_status begin_frames(elk_tpu_pass *pass)
{
    ELK_TRY(elk_tpu_workspace_prepare(elk_tpu_loaded_model_of(pass->job), pass->workspace,
                                      pass->items, wants_raw(pass)));
    for (size_t frame = 0; frame < pass->items; frame++) {
        elk_invocation invocation = elk_host_invocation(pass->job);
        invocation.item = pass->first_item + frame;
        if (wants_raw(pass)) point_at_raw_item(pass, frame, &invocation);
        ELK_TRY(elk_frame_begin(pass->workspace->frames[frame], &invocation));
    }
    return ELK_OK;
}

static elk_status after_host_step(void *user_data, int32_t step)
{
    elk_tpu_pass *pass = user_data;
    if (pass->job->flags & ELK_REQUEST_PROFILE && step >= 0) {
        const int64_t now_ns = elk_now_ns();
        if (pass->job->description->summary.subgraph == 0)
            step = elk_tpu_loaded_model_of(pass->job)->plan_indices[step];
        elk_job_record(pass->job, (elk_timing_event){ELK_TIMING_HOST_STEP, step,
                                                     pass->step_started_ns, now_ns});
        pass->step_started_ns = now_ns;
    }
    return elk_job_check(pass->job);
}

/* Takes every frame to the next accelerator step, or to its end. */
static elk_status run_host_steps(elk_tpu_pass *pass, elk_thread_pool *thread_pool)
{
    const elk_tpu_program *program = elk_tpu_program_of(pass->job->program);
    const elk_run_context context = {thread_pool, after_host_step, pass};
    const elk_operator *external = NULL;
    const int64_t started_ns = pass->step_started_ns = elk_now_ns();
    for (size_t i = 0; i < pass->items; i++)
        ELK_TRY(elk_frame_advance(pass->workspace->frames[i], &context, &external));
    pass->step = elk_tpu_model_find_step(program->loaded->model, external);
    pass->first_row = 0;
    if (!pass->step) ELK_TRY(elk_frame_commit(pass->workspace->frames[0], program->host.instance));
    if (!pass->job->description->summary.compiled)
        elk_job_record(pass->job,
                       (elk_timing_event){ELK_TIMING_INFERENCE, -1, started_ns, elk_now_ns()});
    return ELK_OK;
}

static void record_request(elk_tpu_pass *pass)
{
    elk_timing_event events[] = {pass->request.upload, pass->request.inference};
    for (size_t i = 0; i < ELK_COUNT_OF(events); i++) {
        events[i].plan_index =
            elk_tpu_loaded_model_of(pass->job)->accelerator_plan_indices[step_number(pass)];
        if (events[i].end_ns) elk_job_record(pass->job, events[i]);
    }
}

elk_status elk_tpu_pass_advance(elk_tpu_pass *pass, elk_thread_pool *thread_pool, bool *out_pinned)
{
    *out_pinned = false;
    if (pass->step) {
        record_request(pass);
        if (pass->request.outcome.status != ELK_OK)
            return elk_error_restore(&pass->request.outcome);
    }
    ELK_TRY(elk_job_pin(pass->job));
    *out_pinned = true;

    if (pass->step) {
        ELK_TRY(take_results(pass));
        pass->first_row += slots_used(pass);
    } else {
        ELK_TRY(begin_frames(pass));
    }
    if (!pass->step || slots_used(pass) == 0) ELK_TRY(run_host_steps(pass, thread_pool));
    if (pass->step) prepare_request(pass);
    return ELK_OK;
}
