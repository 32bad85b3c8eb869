/* The pipeline backend: a device that runs one model, made of packages on other devices. */
#include "backends/composite/pipeline/runner.h"

/* What a pipeline can offer. The rest must be asked of each segment's own device. */
enum {
    CAPABILITIES = ELK_CAN_RUN_COMPILED | ELK_CAN_RESET | ELK_CAN_SELFTEST | ELK_CAN_WATCHDOG |
        ELK_CAN_GUARD | ELK_CAN_READ_TEMPERATURE,
};

/* The pipeline's package, or an instance of it, which has instances of the segments. */
typedef struct pipeline_program {
    elk_program base;
    size_t segment_count;
    elk_package *segments[ELK_MAX_MEMBERS]; /* retained */
} pipeline_program;

typedef struct pipeline {
    elk_group group;
    elk_pipeline_model model;
    elk_pipeline_runner *runner;
    _Atomic(pipeline_program *) unloaded; /* the first program, until `load` hands it out */
} pipeline;

static pipeline *pipeline_of(elk_backend *backend)
{
    return ELK_CONTAINER(backend, pipeline, group.base);
}

static pipeline_program *program_of(const elk_program *program)
{
    return ELK_CONTAINER(program, pipeline_program, base);
}

static void destroy_program(pipeline_program *program)
{
    if (!program) return;
    while (program->segment_count) elk_package_release(program->segments[--program->segment_count]);
    free(program);
}

/* Describes `program` and gives it to the caller if `status` is ELK_OK, or else destroys it. */
static elk_status hand_out(const pipeline *line, pipeline_program *program, elk_status status,
                           elk_program **out_program)
{
    if (status == ELK_OK) {
        program->base.description = elk_description_copy(&line->model.description);
        if (!program->base.description) status = elk_out_of_memory();
    }
    elk_error result;
    elk_error_save(&result, status);
    if (status == ELK_OK)
        *out_program = &program->base;
    else
        destroy_program(program);
    return elk_error_restore(&result);
}

static elk_status pipeline_load(elk_backend *backend, const elk_model_source *source,
                                elk_program **out_program)
{
    (void)source;
    pipeline *line = pipeline_of(backend);
    pipeline_program *program = atomic_exchange(&line->unloaded, NULL);
    if (!program)
        return elk_fail(ELK_UNSUPPORTED, "a pipeline's device runs that pipeline alone: load the "
                                         "model on the device of one of its segments");
    return hand_out(line, program, ELK_OK, out_program);
}

/* A segment that comes twice has one state, so it gets one instance. */
static elk_status instantiate_segments(const pipeline_program *origin, pipeline_program *program)
{
    for (size_t i = 0; i < origin->segment_count; i++) {
        size_t first = 0;
        while (origin->segments[first] != origin->segments[i]) first++;
        if (first < i) {
            program->segments[i] = program->segments[first];
            elk_package_retain(program->segments[i]);
        } else {
            const elk_status status =
                elk_package_create_instance(origin->segments[i], &program->segments[i]);
            if (status != ELK_OK) return elk_fail(status, "segment %zu: %s", i, elk_last_error());
        }
        program->segment_count++;
    }
    return ELK_OK;
}

static elk_status pipeline_instantiate(elk_backend *backend, elk_program *origin,
                                       elk_program **out_program)
{
    pipeline_program *program = calloc(1, sizeof *program);
    if (!program) return elk_out_of_memory();
    return hand_out(pipeline_of(backend), program,
                    instantiate_segments(program_of(origin), program), out_program);
}

static elk_status pipeline_describe(elk_backend *backend, elk_program *program,
                                    const elk_description *entry, const elk_shape *input_shapes,
                                    elk_description **out_description)
{
    return elk_pipeline_describe(elk_pipeline_wiring(&pipeline_of(backend)->model, entry),
                                 program_of(program)->segments, input_shapes, out_description);
}

static void pipeline_unload(elk_backend *backend, elk_program *program)
{
    (void)backend;
    destroy_program(program_of(program));
}

static elk_status pipeline_start(elk_backend *backend, elk_job *job)
{
    return elk_pipeline_runner_start(pipeline_of(backend)->runner,
                                     program_of(job->program)->segments, job);
}

static elk_status pipeline_reset_state(elk_backend *backend, elk_program *base)
{
    (void)backend;
    const pipeline_program *program = program_of(base);
    for (size_t i = 0; i < program->segment_count; i++) {
        const elk_status status = elk_package_reset_state(program->segments[i]);
        if (status != ELK_OK) return elk_fail(status, "segment %zu: %s", i, elk_last_error());
    }
    return ELK_OK;
}

static bool pipeline_is_healthy(elk_backend *backend)
{
    const elk_group *group = elk_group_of(backend);
    return elk_group_count_healthy(group) == group->count;
}

/* A segment works off its queue while the job is still in those before it. */
static int64_t pipeline_forecast(elk_backend *backend, const elk_program *base, const elk_job *job)
{
    (void)backend;
    const pipeline_program *program = program_of(base);
    int64_t elapsed_ns = 0;
    for (size_t i = 0; i < program->segment_count; i++) {
        elk_forecast forecast = elk_package_forecast(program->segments[i], job);
        forecast.wait_ns = elk_later(forecast.wait_ns, elapsed_ns);
        elapsed_ns = elk_forecast_total(&forecast);
    }
    return elapsed_ns;
}

static void pipeline_close(elk_backend *backend)
{
    pipeline *line = pipeline_of(backend);
    elk_pipeline_runner_destroy(line->runner);
    destroy_program(line->unloaded);
    elk_group_release_members(&line->group);
    elk_pipeline_model_destroy(&line->model);
    free(line);
}

static const elk_backend_ops pipeline_ops = {
    .close = pipeline_close,
    .load = pipeline_load,
    .instantiate = pipeline_instantiate,
    .describe = pipeline_describe,
    .unload = pipeline_unload,
    .start = pipeline_start,
    .reset_state = pipeline_reset_state,
    .reset = elk_group_reset,
    .selftest = elk_group_selftest,
    .read_stats = elk_group_read_stats,
    .list_members = elk_group_list_members,
    .list_member_stats = elk_group_list_member_stats,
    .assume_rates = elk_group_assume_rates,
    .is_healthy = pipeline_is_healthy,
    .forecast = pipeline_forecast,
};

static elk_status assemble(pipeline *line, elk_package *const *segments, size_t count)
{
    pipeline_program *program = calloc(1, sizeof *program);
    if (!program) return elk_out_of_memory();
    line->unloaded = program;
    for (size_t i = 0; i < count; i++) {
        elk_package *segment = segments[i];
        if (!segment) return elk_fail(ELK_INVALID_ARGUMENT, "segment %zu is NULL", i);
        if (!elk_package_is_open(segment))
            return elk_fail(ELK_CLOSED, "segment %zu is closed: load it again", i);
        elk_package_retain(segment);
        program->segments[program->segment_count++] = segment;
        elk_group_add(&line->group, elk_package_device(segment));
        /* A job for each segment to be busy with, and one on its way to each. */
        line->group.base.capacity += elk_device_capacity(elk_package_device(segment)) + 1;
    }
    line->group.base.capabilities &= CAPABILITIES;
    ELK_TRY(elk_pipeline_model_build(&line->model, segments, count));
    return elk_pipeline_runner_create(&line->model, (size_t)line->group.base.capacity,
                                      &line->runner);
}

static elk_status open_device(elk_package *const *segments, size_t count, elk_device **out_device)
{
    pipeline *line = calloc(1, sizeof *line);
    if (!line) return elk_out_of_memory();
    line->group.base.ops = &pipeline_ops;

    elk_status status = assemble(line, segments, count);
    const elk_device_info info = {.uri = "pipeline",
                                  .kind = "pipeline",
                                  .name = "Pipeline of segments",
                                  .accelerator = line->model.description.summary.compiled};
    elk_engine *engine = NULL;
    if (status == ELK_OK)
        status = elk_composite_open(&info, &line->group.base, out_device, &engine);
    if (status != ELK_OK) {
        pipeline_close(&line->group.base);
        return status;
    }
    status = elk_group_attach(&line->group, engine);
    if (status != ELK_OK) elk_device_release(*out_device);
    return status;
}

elk_status elk_pipeline_create(elk_package *const *segments, size_t count,
                               elk_package **out_package)
{
    if (!segments || count < 1 || count > ELK_MAX_MEMBERS)
        return elk_fail(ELK_INVALID_ARGUMENT, "a pipeline has from 1 to %d segments, not %zu",
                        ELK_MAX_MEMBERS, segments ? count : 0);
    elk_device *device;
    ELK_TRY(open_device(segments, count, &device));
    const elk_status status = elk_package_load(device, NULL, 0, NULL, out_package);
    elk_device_release(device);
    return status;
}
