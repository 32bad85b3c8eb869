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

static elk_status prepare(elk_cpu_program *program, const uint8_t *data, size_t size, int threads)
{
    ELK_TRY(elk_model_parse(data, size, &program->model));
    ELK_TRY(elk_graph_create(program->model, &(elk_graph_options){.threads = threads},
                             &program->graph));
    ELK_TRY(elk_frame_create(program->graph, &program->frame));
    ELK_TRY(elk_graph_state_create(program->graph, &program->state));
    ELK_TRY(elk_graph_describe(program->graph, &program->base.description));
    program->base.cost.cycles = guess_cycles(program->base.description);
    program->base.has_raw_layout = true;
    return ELK_OK;
}

elk_status elk_cpu_program_create(const uint8_t *data, size_t size, int threads,
                                  elk_cpu_program **out_program)
{
    elk_cpu_program *program = calloc(1, sizeof *program);
    if (!program) return elk_out_of_memory();
    const elk_status status = prepare(program, data, size, threads);
    if (status == ELK_OK)
        *out_program = program;
    else
        elk_cpu_program_destroy(program);
    return status;
}

void elk_cpu_program_destroy(elk_cpu_program *program)
{
    if (program->state) elk_graph_state_destroy(program->state);
    if (program->frame) elk_frame_destroy(program->frame);
    if (program->graph) elk_graph_destroy(program->graph);
    if (program->model) elk_model_destroy(program->model);
    free(program);
}

typedef struct progress {
    elk_job *job;
    int64_t item_start_ns, step_start_ns;
} progress;

static elk_status after_step(void *user_data, size_t step)
{
    progress *run = user_data;
    elk_job *job = run->job;
    if (job->flags & ELK_REQUEST_PROFILE) {
        elk_job_record(job, (elk_timing_event){ELK_TIMING_HOST_STEP, (int32_t)step,
                                               run->step_start_ns, elk_now_ns()});
        run->step_start_ns = elk_now_ns();
    }
    if (job->execution_timeout_ns && elk_now_ns() - run->item_start_ns > job->execution_timeout_ns)
        return elk_job_watchdog_expired(job, ELK_WATCHDOG_EXECUTION, job->execution_timeout_ns,
                                        "running the model's operators");
    return elk_job_check(job);
}

elk_status elk_cpu_run_job(elk_job *job, elk_thread_pool *pool)
{
    elk_cpu_program *program = ELK_CONTAINER(job->program, elk_cpu_program, base);
    progress run = {.job = job};
    const elk_run_context context = {.pool = pool, .after_step = after_step, .user_data = &run};
    for (uint32_t item = 0; item < job->batch; item++) {
        const elk_operator *external;
        run.item_start_ns = run.step_start_ns = elk_now_ns();
        elk_frame_begin(program->frame, job->inputs, job->outputs, item, program->state);
        ELK_TRY(elk_frame_advance(program->frame, &context, &external));
        elk_job_record(
            job, (elk_timing_event){ELK_TIMING_INFERENCE, -1, run.item_start_ns, elk_now_ns()});
    }
    elk_frame_commit(program->frame, program->state);
    return ELK_OK;
}
