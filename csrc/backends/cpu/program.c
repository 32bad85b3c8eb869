/* Loading and running a plain model. */
#include "backends/cpu/program.h"

#include "base/os/clock.h"

/* A first guess, until times have been measured. */
enum { MULTIPLY_ADDS_PER_CYCLE = 16, CYCLES_PER_STEP = 500 };

static uint64_t guess_cycles(const elk_description *description)
{
    uint64_t cycles = 0;
    for (size_t i = 0; i < description->summary.plan_length; i++)
        cycles += CYCLES_PER_STEP + description->plan[i].multiply_adds / MULTIPLY_ADDS_PER_CYCLE;
    return cycles;
}

static void release_model(elk_cpu_model *model)
{
    if (!elk_refcount_release(&model->references)) return;
    elk_frame_destroy(model->frame);
    elk_module_destroy(model->module);
    elk_model_destroy(model->file);
    free(model);
}

elk_status elk_cpu_program_instantiate(elk_cpu_model *model, elk_description *description,
                                       elk_cpu_program **out_program)
{
    elk_cpu_program *program = malloc(sizeof *program);
    if (!program) return elk_out_of_memory();
    *program = (elk_cpu_program){.host = {.base.has_raw_layout = true, .module = model->module},
                                 .model = model};
    elk_refcount_retain(&model->references);
    const elk_status status =
        elk_instance_create(elk_module_variable_count(model->module), &program->host.instance);
    if (status != ELK_OK) {
        elk_cpu_program_destroy(program);
        return status;
    }
    program->host.base.description = elk_description_share(description);
    program->host.base.cost.cycles = guess_cycles(description);
    *out_program = program;
    return ELK_OK;
}

elk_status elk_cpu_program_create(const uint8_t *data, size_t size,
                                  const elk_module_options *options, elk_cpu_program **out_program)
{
    elk_cpu_model *model = malloc(sizeof *model);
    if (!model) return elk_out_of_memory();
    *model = (elk_cpu_model){.references = 1};
    elk_status status = elk_model_parse(data, size, &model->file);
    if (status == ELK_OK) status = elk_module_create(model->file, options, &model->module);
    if (status == ELK_OK) status = elk_frame_create(model->module, &model->frame);
    elk_description *description = NULL;
    if (status == ELK_OK) status = elk_module_describe(model->module, &description);
    if (status == ELK_OK) status = elk_cpu_program_instantiate(model, description, out_program);
    elk_description_free(description);
    release_model(model);
    return status;
}

void elk_cpu_program_destroy(elk_cpu_program *program)
{
    elk_instance_destroy(program->host.instance);
    release_model(program->model);
    free(program);
}

typedef struct progress {
    elk_job *job;
    int64_t item_start_ns, step_start_ns;
} progress;

static elk_status after_step(void *user_data, int32_t step)
{
    progress *run = user_data;
    elk_job *job = run->job;
    if (job->flags & ELK_REQUEST_PROFILE && step >= 0) {
        elk_job_record(
            job, (elk_timing_event){ELK_TIMING_HOST_STEP, step, run->step_start_ns, elk_now_ns()});
        run->step_start_ns = elk_now_ns();
    }
    if (job->execution_timeout_ns && elk_now_ns() - run->item_start_ns > job->execution_timeout_ns)
        return elk_job_watchdog_expired(job, ELK_WATCHDOG_EXECUTION, job->execution_timeout_ns,
                                        "running the model's operators");
    return elk_job_check(job);
}

elk_status elk_cpu_run_job(elk_job *job, elk_thread_pool *pool)
{
    elk_cpu_program *program = elk_cpu_program_of(job->program);
    elk_frame *frame = program->model->frame;
    elk_invocation invocation = elk_host_invocation(job);
    progress run = {.job = job};
    const elk_run_context context = {.pool = pool, .after_step = after_step, .user_data = &run};
    for (; invocation.item < job->batch; invocation.item++) {
        const elk_operator *external;
        run.item_start_ns = run.step_start_ns = elk_now_ns();
        ELK_TRY(elk_frame_begin(frame, &invocation));
        ELK_TRY(elk_frame_advance(frame, &context, &external));
        elk_job_record(
            job, (elk_timing_event){ELK_TIMING_INFERENCE, -1, run.item_start_ns, elk_now_ns()});
    }
    return elk_frame_commit(frame, program->host.instance);
}
