/* The pipeline backend: a device of one package, whose jobs pass from segment to segment. */
#include "backends/composite/group.h"
#include "backends/composite/pipeline/wiring.h"
#include "base/os/thread.h"

/* Of one request's inner tensors. */
#define MAX_SCRATCH_BYTES ((size_t)1 << 31)

/* What is not a matter for each segment's own device. */
enum {
    CAPABILITIES = ELK_CAN_RUN_COMPILED | ELK_CAN_RESET | ELK_CAN_SELFTEST | ELK_CAN_WATCHDOG |
        ELK_CAN_GUARD | ELK_CAN_READ_TEMPERATURE,
};

/* The place of one job. There are as many as the capacity, which bounds every segment's queue. */
typedef struct slot {
    struct pipeline *owner;
    elk_link link; /* in `vacant` or `under_way`; guarded by the lock, as is `finished` */
    bool finished;

    /* These belong to the thread that has the job. */
    elk_job *job;
    size_t stage;
    elk_error outcome;
    void **buffers; /* the stage's inputs and then its outputs */
    uint8_t *scratch;
} slot;

typedef struct pipeline {
    elk_group group;
    elk_program program;
    elk_wiring wiring;
    size_t segment_count;
    elk_package *segments[ELK_MAX_MEMBERS]; /* retained until the program is unloaded */
    atomic_flag loaded;
    slot *slots;

    elk_mutex lock; /* guards the rest */
    elk_condition delivered;
    elk_link vacant, under_way; /* the second in the order in which they started */
    bool delivering;
} pipeline;

static pipeline *pipeline_of(elk_backend *backend)
{
    return ELK_CONTAINER(backend, pipeline, group.base);
}

/* A finished job that follows none of its priority or above. The lock is held. */
static slot *next_to_deliver(pipeline *line)
{
    int64_t highest_ahead = INT64_MIN;
    ELK_FOR_EACH (link, &line->under_way) {
        slot *place = ELK_CONTAINER(link, slot, link);
        if (place->job->priority <= highest_ahead) continue;
        if (place->finished) return place;
        highest_ahead = place->job->priority;
    }
    return NULL;
}

/* Jobs can pass each other, on a pool above all. One thread at a time completes them in order. */
static void finish(slot *place, elk_status status)
{
    pipeline *line = place->owner;
    elk_error_save(&place->outcome, status);
    if (place->job->batch > 1) {
        elk_free_aligned(place->scratch);
        place->scratch = NULL;
    }
    /* It may have to wait for its turn, and its deadline must not. A stateful job never waits, and
     * its caller must learn that the state has changed. */
    if (!line->wiring.whole.summary.stateful) elk_job_unpin(place->job);

    elk_mutex_lock(&line->lock);
    place->finished = true;
    if (!line->delivering) {
        line->delivering = true;
        for (slot *next; (next = next_to_deliver(line));) {
            elk_job *job = next->job;
            status = elk_error_restore(&next->outcome);
            elk_list_remove(&next->link);
            elk_list_insert_before(line->vacant.next, &next->link);
            elk_mutex_unlock(&line->lock);
            elk_job_complete(job, status);
            elk_mutex_lock(&line->lock);
        }
        line->delivering = false;
        elk_condition_broadcast(&line->delivered);
    }
    elk_mutex_unlock(&line->lock);
}

static void fail_stage(slot *place, elk_status status)
{
    const pipeline *line = place->owner;
    const elk_device *device = elk_package_device(line->segments[place->stage]);
    finish(place,
           elk_fail(status, "segment %zu of %zu, on %s: %s", place->stage, line->segment_count,
                    elk_device_get_info(device)->uri, elk_last_error()));
}

static void *buffer_of(const slot *place, const elk_wire *wire)
{
    if (wire->kind == ELK_WIRE_INPUT) return (void *)place->job->inputs[wire->place];
    if (wire->kind == ELK_WIRE_OUTPUT) return place->job->outputs[wire->place];
    return place->scratch + wire->place * place->job->batch;
}

/* A later segment may fail. One that comes twice keeps, the second time, the state that it has. */
static uint32_t flags_for_stage(const slot *place)
{
    elk_package *const *segments = place->owner->segments;
    uint32_t flags = place->job->flags | ELK_REQUEST_UNDOABLE;
    for (size_t i = 0; i < place->stage; i++)
        if (segments[i] == segments[place->stage]) flags &= ~(uint32_t)ELK_REQUEST_FRESH_STATE;
    return flags;
}

static void on_return(void *user_data, elk_status status);

static void run_stage(slot *place)
{
    const elk_stage *stage = &place->owner->wiring.stages[place->stage];
    const elk_summary *summary = &stage->description->summary;
    void **inputs = place->buffers, **outputs = inputs + summary->input_count;
    for (size_t i = 0; i < summary->input_count; i++)
        inputs[i] = buffer_of(place, stage->inputs[i]);
    for (size_t i = 0; i < summary->output_count; i++)
        outputs[i] = buffer_of(place, &stage->outputs[i]);
    const elk_forwarding forwarding = {.package = place->owner->segments[place->stage],
                                       .inputs = (const void *const *)inputs,
                                       .outputs = outputs,
                                       .flags = flags_for_stage(place),
                                       .first_step = stage->first_step,
                                       .on_return = on_return,
                                       .user_data = place};
    const elk_status status = elk_job_forward(place->job, &forwarding);
    if (status != ELK_OK) fail_stage(place, status);
}

static void on_return(void *user_data, elk_status status)
{
    slot *place = user_data;
    if (status != ELK_OK)
        fail_stage(place, status);
    else if (++place->stage < place->owner->segment_count)
        run_stage(place);
    else
        finish(place, ELK_OK);
}

/* One item's is kept for the slot's next job. */
static elk_status find_scratch(slot *place)
{
    const size_t item_bytes = place->owner->wiring.scratch_bytes, batch = place->job->batch;
    if (item_bytes > MAX_SCRATCH_BYTES / batch)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "%zu items would pass %zu bytes each between the segments, and the limit "
                        "is %zu in all: use smaller batches",
                        batch, item_bytes, MAX_SCRATCH_BYTES);
    if (place->scratch && batch == 1) return ELK_OK;
    elk_free_aligned(place->scratch);
    place->scratch = elk_allocate_aligned(item_bytes * batch);
    return place->scratch ? ELK_OK : elk_out_of_memory();
}

static elk_status pipeline_start(elk_backend *backend, elk_job *job)
{
    pipeline *line = pipeline_of(backend);
    ELK_TRY(elk_job_pin(job));
    elk_mutex_lock(&line->lock);
    slot *place = ELK_CONTAINER(line->vacant.next, slot, link);
    elk_list_remove(&place->link);
    elk_list_insert_before(&line->under_way, &place->link);
    place->finished = false;
    place->job = job;
    elk_mutex_unlock(&line->lock);

    place->stage = 0;
    const elk_status status = find_scratch(place);
    if (status == ELK_OK)
        run_stage(place);
    else
        finish(place, status);
    return ELK_OK;
}

static elk_status pipeline_load(elk_backend *backend, const elk_model_source *source,
                                elk_program **out_program)
{
    (void)source;
    pipeline *line = pipeline_of(backend);
    if (atomic_flag_test_and_set(&line->loaded))
        return elk_fail(ELK_UNSUPPORTED, "a pipeline's device runs that pipeline alone: load the "
                                         "model on the device of one of its segments");
    line->program.description = elk_description_copy(&line->wiring.whole);
    if (!line->program.description) return elk_out_of_memory();
    *out_program = &line->program;
    return ELK_OK;
}

static void release_segments(pipeline *line)
{
    while (line->segment_count) elk_package_release(line->segments[--line->segment_count]);
}

static void pipeline_unload(elk_backend *backend, elk_program *program)
{
    (void)program;
    pipeline *line = pipeline_of(backend);
    elk_mutex_lock(&line->lock);
    while (line->delivering) elk_condition_wait(&line->delivered, &line->lock);
    elk_mutex_unlock(&line->lock);
    release_segments(line);
}

static elk_status pipeline_reset_state(elk_backend *backend, elk_program *program)
{
    (void)program;
    const pipeline *line = pipeline_of(backend);
    for (size_t i = 0; i < line->segment_count; i++) {
        const elk_status status = elk_package_reset_state(line->segments[i]);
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
static int64_t pipeline_forecast(elk_backend *backend, const elk_program *program,
                                 const elk_job *job)
{
    (void)program;
    const pipeline *line = pipeline_of(backend);
    int64_t elapsed_ns = 0;
    for (size_t i = 0; i < line->segment_count; i++) {
        elk_forecast forecast = elk_package_forecast(line->segments[i], job);
        forecast.wait_ns = elk_later(forecast.wait_ns, elapsed_ns);
        elapsed_ns = elk_forecast_total(&forecast);
    }
    return elapsed_ns;
}

static void pipeline_close(elk_backend *backend)
{
    pipeline *line = pipeline_of(backend);
    release_segments(line);
    elk_group_release_members(&line->group);
    for (int i = 0; line->slots && i < backend->capacity; i++)
        elk_free_aligned(line->slots[i].scratch);
    elk_region_free(&line->wiring.memory);
    elk_condition_destroy(&line->delivered);
    elk_mutex_destroy(&line->lock);
    free(line);
}

static const elk_backend_ops pipeline_ops = {
    .close = pipeline_close,
    .load = pipeline_load,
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

static elk_status create_slots(pipeline *line)
{
    elk_region *memory = &line->wiring.memory;
    const size_t count = (size_t)line->group.base.capacity;
    line->slots = elk_region_allocate(memory, count, sizeof(slot));
    if (!line->slots) return elk_out_of_memory();
    for (slot *place = line->slots; place < line->slots + count; place++) {
        place->owner = line;
        place->buffers = elk_region_allocate(memory, line->wiring.most_tensors, sizeof(void *));
        if (!place->buffers) return elk_out_of_memory();
        elk_list_insert_before(&line->vacant, &place->link);
    }
    return ELK_OK;
}

static elk_status assemble(pipeline *line, elk_package *const *segments, size_t count)
{
    const elk_description *descriptions[ELK_MAX_MEMBERS];
    for (size_t i = 0; i < count; i++) {
        elk_package *segment = segments[i];
        if (!segment) return elk_fail(ELK_INVALID_ARGUMENT, "segment %zu is NULL", i);
        if (!elk_package_is_open(segment))
            return elk_fail(ELK_CLOSED, "segment %zu is closed: load it again", i);
        elk_package_retain(segment);
        line->segments[line->segment_count++] = segment;
        descriptions[i] = elk_package_description(segment);
        elk_group_add(&line->group, elk_package_device(segment));
        /* A job for each segment to be busy with, and one on its way to each. */
        line->group.base.capacity += elk_device_capacity(elk_package_device(segment)) + 1;
    }
    line->group.base.capabilities &= CAPABILITIES;
    ELK_TRY(elk_wiring_build(&line->wiring, descriptions, count));
    return create_slots(line);
}

static elk_status open_device(elk_package *const *segments, size_t count, elk_device **out_device)
{
    pipeline *line = calloc(1, sizeof *line);
    if (!line) return elk_out_of_memory();
    line->group.base.ops = &pipeline_ops;
    atomic_flag_clear(&line->loaded);
    elk_mutex_init(&line->lock);
    elk_condition_init(&line->delivered);
    elk_list_init(&line->vacant);
    elk_list_init(&line->under_way);

    elk_status status = assemble(line, segments, count);
    const elk_device_info info = {.uri = "pipeline",
                                  .kind = "pipeline",
                                  .name = "Pipeline of segments",
                                  .accelerator = line->wiring.whole.summary.compiled};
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
