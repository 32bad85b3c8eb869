/* The backend behind echo_device.h. */
#include "echo_device.h"

#include "check.h"
#include "runtime/handles/device.h"

typedef struct echo_program {
    elk_program base;
    const uint8_t *file;
    int jobs; /* since the state was reset */
} echo_program;

echo_record echo;

static const elk_description *next_description;

static echo_program *echo_of(elk_program *program)
{
    return ELK_CONTAINER(program, echo_program, base);
}

static elk_status create(const elk_description *description, const uint8_t *file,
                         elk_program **out_program)
{
    echo_program *program = malloc(sizeof *program);
    CHECK(program);
    *program = (echo_program){
        {.description = elk_description_copy(description), .has_raw_layout = true}, .file = file};
    echo.programs++;
    *out_program = &program->base;
    return ELK_OK;
}

static elk_status load(elk_backend *backend, const elk_model_source *source,
                       elk_program **out_program)
{
    (void)backend;
    return create(next_description, source->data, out_program);
}

static elk_status instantiate(elk_backend *backend, elk_program *program, elk_program **out_program)
{
    (void)backend;
    return create(program->description, echo_of(program)->file, out_program);
}

static elk_status describe(elk_backend *backend, elk_program *program, const elk_description *entry,
                           const elk_shape *input_shapes, elk_description **out_description)
{
    (void)backend, (void)program;
    elk_description *copy = elk_description_copy(entry);
    CHECK(copy);
    for (size_t i = 0; i < entry->summary.output_count; i++) {
        copy->outputs[i].rank = input_shapes[i].rank;
        memcpy(copy->outputs[i].shape, input_shapes[i].dims, sizeof input_shapes[i].dims);
    }
    *out_description = copy;
    return ELK_OK;
}

static void unload(elk_backend *backend, elk_program *program)
{
    (void)backend;
    CHECK(echo_of(program)->file[0] == 'e'); /* the sanitizer checks that it is still there */
    echo.programs--;
    free(program);
}

static elk_status write_output(elk_job *job, size_t index)
{
    const elk_tensor_info *input = &job->description->inputs[index];
    CHECK(job->inputs[index]);
    if (job->outputs) {
        CHECK(job->outputs[index] && !job->input_shapes);
        memcpy(job->outputs[index], job->inputs[index], input->bytes * job->batch);
        return ELK_OK;
    }
    CHECK_EQUAL(job->batch, 1);
    const elk_shape shape = job->description->summary.has_dynamic_outputs
                                ? (elk_shape){1, {*(const int32_t *)job->inputs[index]}}
                                : job->input_shapes[index];
    void *data;
    /* The second call replaces the first. */
    for (int call = 0; call < 2; call++) ELK_TRY(elk_job_output(job, index, &shape, &data));
    CHECK(data);
    memcpy(data, job->inputs[index], elk_shape_product(&shape, 0, shape.rank) * sizeof(int32_t));
    return ELK_OK;
}

static elk_status start(elk_backend *backend, elk_job *job)
{
    (void)backend;
    elk_status status = elk_job_pin(job);
    const size_t count = echo.skips_outputs ? 0 : job->description->summary.output_count;
    for (size_t i = 0; status == ELK_OK && i < count; i++) status = write_output(job, i);
    echo_program *program = echo_of(job->program);
    program->jobs += status == ELK_OK;
    echo.job = *job;
    echo.state = program->jobs;
    echo.file = program->file;
    elk_job_complete(job, status);
    return ELK_OK;
}

static elk_status reset_state(elk_backend *backend, elk_program *program)
{
    (void)backend;
    echo_of(program)->jobs = 0;
    return ELK_OK;
}

static elk_status save_state(elk_backend *backend, elk_program *program, void **out_snapshot)
{
    (void)backend;
    if (echo.refuses_snapshots) return elk_out_of_memory();
    int *jobs = malloc(sizeof *jobs);
    CHECK(jobs);
    *jobs = echo_of(program)->jobs;
    *out_snapshot = jobs;
    echo.snapshots++;
    return ELK_OK;
}

static void restore_state(elk_backend *backend, elk_program *program, void *snapshot)
{
    (void)backend;
    echo_of(program)->jobs = *(int *)snapshot;
}

static void free_snapshot(void *snapshot)
{
    echo.snapshots--;
    free(snapshot);
}

static void prefer(elk_backend *backend, elk_preference preference)
{
    (void)backend;
    echo.preference = preference;
}

static void close_backend(elk_backend *backend)
{
    free(backend);
}

elk_status echo_load(const elk_description *description, const elk_load_options *options,
                     elk_package **out_package)
{
    static const elk_backend_ops ops = {.close = close_backend,
                                        .load = load,
                                        .instantiate = instantiate,
                                        .describe = describe,
                                        .unload = unload,
                                        .start = start,
                                        .reset_state = reset_state,
                                        .save_state = save_state,
                                        .restore_state = restore_state,
                                        .free_snapshot = free_snapshot,
                                        .prefer = prefer};
    elk_backend *backend = malloc(sizeof *backend);
    CHECK(backend);
    *backend =
        (elk_backend){&ops, ELK_CAN_RAW_LAYOUT | ELK_CAN_SELFTEST | ELK_CAN_PREFER, .capacity = 1};
    elk_device *device;
    CHECK_OK(elk_device_adopt(&(elk_device_info){.uri = "echo"}, backend, &device));
    next_description = description;
    const elk_status status = elk_package_load(device, "echo", 4, options, out_package);
    elk_device_release(device);
    return status;
}
