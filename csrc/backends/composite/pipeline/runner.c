/* Each stage of a job is started from the completion of the one before.
 *
 * Where every shape is the described one, a batch goes through each segment whole, and the inner
 * tensors have fixed places in one block. Otherwise the job is "sized": its items go through one by
 * one, and each tensor gets its memory when its segment knows the shape. */
#include "backends/composite/pipeline/runner.h"

#include "base/os/thread.h"

/* Of one request's inner tensors. */
#define MAX_INNER_BYTES ((size_t)1 << 31)

/* What is on a wire, during one item of a sized job. */
typedef struct value {
    elk_shape shape;
    void *data;
    size_t bytes; /* of an inner tensor, whose memory the slot owns */
} value;

/* The place of one job. All but `link` and `finished` belong to the thread that has the job. */
typedef struct slot {
    elk_pipeline_runner *runner;
    elk_link link; /* in `vacant` or `under_way`; guarded by the runner's lock, as is `finished` */
    bool finished;

    elk_job *job;
    elk_package *const *segments;
    const elk_wiring *wiring;
    size_t stage;
    elk_error outcome;
    void **buffers; /* the stage's inputs and then its outputs */
    uint8_t *scratch;
    size_t scratch_bytes;

    bool is_sized;
    uint32_t item;
    value *values;     /* one for each wire */
    elk_shape *shapes; /* of the stage's inputs */
    size_t inner_bytes;
} slot;

struct elk_pipeline_runner {
    const elk_pipeline_model *model;
    size_t slot_count;
    slot *slots;
    elk_region memory;

    elk_mutex lock;
    elk_condition delivered;
    elk_link vacant ELK_GUARDED_BY(lock);
    elk_link under_way ELK_GUARDED_BY(lock); /* in the order in which they started */
    bool delivering ELK_GUARDED_BY(lock);
};

static value *value_of(const slot *place, const elk_wire *wire)
{
    return &place->values[wire - place->wiring->wires];
}

static void free_inner_value(slot *place, value *inner)
{
    free(inner->data);
    place->inner_bytes -= inner->bytes;
    *inner = (value){0};
}

static void clear_values(slot *place)
{
    for (size_t i = 0; i < place->wiring->wire_count; i++) {
        if (place->wiring->wires[i].kind == ELK_WIRE_INNER)
            free_inner_value(place, &place->values[i]);
        place->values[i] = (value){0};
    }
}

static void free_scratch(slot *place)
{
    elk_free_aligned(place->scratch);
    place->scratch = NULL;
}

/* ---- Completing jobs in order ---- */

/* A finished job that follows none of its priority or above. */
static slot *next_to_deliver(elk_pipeline_runner *runner) ELK_REQUIRES(runner->lock)
{
    int64_t highest_ahead = INT64_MIN;
    ELK_FOR_EACH (link, &runner->under_way) {
        slot *place = ELK_CONTAINER(link, slot, link);
        if (place->job->priority <= highest_ahead) continue;
        if (place->finished) return place;
        highest_ahead = place->job->priority;
    }
    return NULL;
}

/* Jobs can pass each other, on a pool above all. One thread at a time completes them in order. */
static void deliver(elk_pipeline_runner *runner) ELK_REQUIRES(runner->lock)
{
    runner->delivering = true;
    for (slot *next; (next = next_to_deliver(runner));) {
        elk_job *job = next->job;
        const elk_status status = elk_error_restore(&next->outcome);
        elk_list_remove(&next->link);
        elk_list_insert_before(runner->vacant.next, &next->link);
        elk_mutex_unlock(&runner->lock);
        elk_job_complete(job, status);
        elk_mutex_lock(&runner->lock);
    }
    runner->delivering = false;
    elk_condition_broadcast(&runner->delivered);
}

static void finish(slot *place, elk_status status)
{
    elk_pipeline_runner *runner = place->runner;
    elk_error_save(&place->outcome, status);
    if (place->is_sized)
        clear_values(place);
    else if (place->job->batch > 1)
        free_scratch(place);
    /* It may have to wait for its turn, and its deadline must not. A stateful job stays pinned,
     * since its caller must learn that the state has changed. So it does not wait. */
    const bool stateful = place->job->description->summary.stateful;
    if (!stateful) elk_job_unpin(place->job);

    elk_mutex_lock(&runner->lock);
    place->finished = true;
    if (stateful) {
        elk_list_remove(&place->link);
        elk_list_insert_before(runner->under_way.next, &place->link);
    }
    if (!runner->delivering) deliver(runner);
    elk_mutex_unlock(&runner->lock);
}

/* ---- A stage's tensors ---- */

static void *fixed_buffer(const slot *place, const elk_wire *wire)
{
    if (wire->kind == ELK_WIRE_INPUT) return (void *)place->job->inputs[wire->place];
    if (wire->kind == ELK_WIRE_OUTPUT) return place->job->outputs[wire->place];
    return place->scratch + wire->place * place->job->batch;
}

static void bind_fixed(const slot *place, const elk_stage *stage, elk_forwarding *forwarding)
{
    const elk_summary *summary = &stage->description->summary;
    void **outputs = place->buffers + summary->input_count;
    for (size_t i = 0; i < summary->input_count; i++)
        place->buffers[i] = fixed_buffer(place, stage->inputs[i]);
    for (size_t i = 0; i < summary->output_count; i++)
        outputs[i] = fixed_buffer(place, &stage->outputs[i]);
    forwarding->batch = place->job->batch;
    forwarding->outputs = outputs;
}

static elk_status allocate_inner(slot *place, const elk_wire *wire, const elk_shape *shape)
{
    value *inner = value_of(place, wire);
    free_inner_value(place, inner);
    elk_tensor tensor = {.dtype = wire->tensor->dtype};
    if (!elk_tensor_set_shape(&tensor, shape) ||
        tensor.bytes > MAX_INNER_BYTES - place->inner_bytes)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "output '%s' has the shape %s, and at most %zu bytes in all may pass "
                        "between the segments: use smaller inputs",
                        wire->tensor->name, elk_shape_text(shape).text, MAX_INNER_BYTES);
    inner->data = malloc(tensor.bytes ? tensor.bytes : 1);
    if (!inner->data) return elk_out_of_memory();
    inner->shape = *shape;
    inner->bytes = tensor.bytes;
    place->inner_bytes += tensor.bytes;
    return ELK_OK;
}

/* An output of the pipeline is written straight to the caller's memory, or to the request's. */
static elk_status place_output(void *user_data, size_t index, const elk_shape *shape,
                               void **out_data)
{
    slot *place = user_data;
    elk_job *job = place->job;
    const elk_wire *wire = &place->wiring->stages[place->stage].outputs[index];
    if (wire->kind == ELK_WIRE_INNER) {
        ELK_TRY(allocate_inner(place, wire, shape));
        *out_data = value_of(place, wire)->data;
        return ELK_OK;
    }
    if (!job->outputs) return elk_job_output(job, wire->place, shape, out_data);
    const elk_tensor_info *output = &job->description->outputs[wire->place];
    ELK_TRY(elk_check_described_output(output, shape));
    *out_data = (uint8_t *)job->outputs[wire->place] + place->item * output->bytes;
    return ELK_OK;
}

static value sized_input(const slot *place, const elk_wire *wire)
{
    if (wire->kind != ELK_WIRE_INPUT) return *value_of(place, wire);
    const elk_job *job = place->job;
    return (value){.shape = job->input_shapes ? job->input_shapes[wire->place]
                                              : elk_described_shape(wire->tensor),
                   .data = (uint8_t *)job->inputs[wire->place] + place->item * wire->tensor->bytes};
}

static elk_status bind_sized(slot *place, const elk_stage *stage, elk_forwarding *forwarding)
{
    const elk_description *entry = stage->description;
    for (size_t i = 0; i < entry->summary.input_count; i++) {
        const value input = sized_input(place, stage->inputs[i]);
        if (!(place->job->flags & ELK_REQUEST_FORCE_SHAPES))
            ELK_TRY(elk_check_fit(&entry->inputs[i], &input.shape));
        place->shapes[i] = input.shape;
        place->buffers[i] = input.data;
    }
    forwarding->batch = 1;
    forwarding->input_shapes = place->shapes;
    if (entry->summary.has_dynamic_outputs || !elk_are_described_shapes(entry, place->shapes))
        return ELK_OK;

    void **outputs = place->buffers + entry->summary.input_count;
    for (size_t i = 0; i < entry->summary.output_count; i++) {
        const elk_shape shape = elk_described_shape(&entry->outputs[i]);
        ELK_TRY(place_output(place, i, &shape, &outputs[i]));
    }
    forwarding->outputs = outputs;
    return ELK_OK;
}

/* ---- From stage to stage ---- */

static void fail_stage(slot *place, elk_status status)
{
    finish(place, elk_fail(status, "segment %zu of %zu, on %s: %s", place->stage,
                           place->wiring->stage_count,
                           elk_package_uri(place->segments[place->stage]), elk_last_error()));
}

/* Each segment must be able to undo its run, since a later one may fail. A segment that comes twice
 * is not reset the second time. */
static uint32_t flags_for_stage(const slot *place)
{
    uint32_t flags = place->job->flags | ELK_REQUEST_UNDOABLE;
    for (size_t i = 0; i < place->stage; i++)
        if (place->segments[i] == place->segments[place->stage])
            flags &= ~(uint32_t)ELK_REQUEST_FRESH_STATE;
    return flags;
}

static void on_return(void *user_data, elk_status status);

static void run_stage(slot *place)
{
    const elk_stage *stage = &place->wiring->stages[place->stage];
    elk_package *segment = place->segments[place->stage];
    elk_forwarding forwarding = {.package = segment,
                                 .entry = elk_same_entry(segment, stage->description),
                                 .inputs = (const void *const *)place->buffers,
                                 .place_output = place_output,
                                 .flags = flags_for_stage(place),
                                 .first_step = stage->first_step,
                                 .on_return = on_return,
                                 .user_data = place};
    elk_status status = ELK_OK;
    if (place->is_sized)
        status = bind_sized(place, stage, &forwarding);
    else
        bind_fixed(place, stage, &forwarding);
    if (status == ELK_OK) status = elk_job_forward(place->job, &forwarding);
    if (status != ELK_OK) fail_stage(place, status);
}

/* False if the job has no stage left to run. */
static bool advance(slot *place)
{
    if (++place->stage < place->wiring->stage_count) return true;
    place->stage = 0;
    return place->is_sized && ++place->item < place->job->batch;
}

static void on_return(void *user_data, elk_status status)
{
    slot *place = user_data;
    if (status != ELK_OK)
        fail_stage(place, status);
    else if (advance(place))
        run_stage(place);
    else
        finish(place, ELK_OK);
}

/* One item's is kept for the slot's next job. */
static elk_status find_scratch(slot *place)
{
    const size_t item_bytes = place->wiring->scratch_bytes, batch = place->job->batch;
    if (item_bytes > MAX_INNER_BYTES / batch)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "%zu items would pass %zu bytes each between the segments, and the limit "
                        "is %zu in all: use smaller batches",
                        batch, item_bytes, MAX_INNER_BYTES);
    if (place->scratch && place->scratch_bytes >= item_bytes * batch) return ELK_OK;
    free_scratch(place);
    place->scratch_bytes = item_bytes * batch;
    place->scratch = elk_allocate_aligned(place->scratch_bytes);
    return place->scratch ? ELK_OK : elk_out_of_memory();
}

elk_status elk_pipeline_runner_start(elk_pipeline_runner *runner, elk_package *const *segments,
                                     elk_job *job)
{
    ELK_TRY(elk_job_pin(job));
    elk_mutex_lock(&runner->lock);
    slot *place = ELK_CONTAINER(runner->vacant.next, slot, link);
    elk_list_remove(&place->link);
    elk_list_insert_before(&runner->under_way, &place->link);
    place->finished = false;
    place->job = job;
    elk_mutex_unlock(&runner->lock);

    place->segments = segments;
    place->wiring = elk_pipeline_wiring(runner->model, job->description);
    place->stage = place->item = 0;
    place->is_sized = !job->outputs || !place->wiring->defaults_agree ||
                      job->description->summary.has_dynamic_outputs;
    const elk_status status = place->is_sized ? ELK_OK : find_scratch(place);
    if (status == ELK_OK)
        run_stage(place);
    else
        finish(place, status);
    return ELK_OK;
}

/* ---- The runner's life ---- */

static bool create_slots(elk_pipeline_runner *runner, size_t count) ELK_REQUIRES(runner->lock)
{
    const elk_pipeline_model *model = runner->model;
    elk_region *memory = &runner->memory;
    elk_list_init(&runner->vacant);
    elk_list_init(&runner->under_way);
    runner->slots = elk_region_allocate(memory, count, sizeof(slot));
    if (!runner->slots) return false;
    runner->slot_count = count;
    for (slot *place = runner->slots; place < runner->slots + count; place++) {
        place->runner = runner;
        place->buffers = elk_region_allocate(memory, model->most_tensors, sizeof(void *));
        place->shapes = elk_region_allocate(memory, model->most_tensors, sizeof(elk_shape));
        place->values = elk_region_allocate(memory, model->most_wires, sizeof(value));
        if (!place->buffers || !place->shapes || !place->values) return false;
        elk_list_insert_before(&runner->vacant, &place->link);
    }
    return true;
}

elk_status elk_pipeline_runner_create(const elk_pipeline_model *model, size_t capacity,
                                      elk_pipeline_runner **out_runner)
{
    elk_pipeline_runner *runner = calloc(1, sizeof *runner);
    if (!runner) return elk_out_of_memory();
    runner->model = model;
    elk_mutex_init(&runner->lock);
    elk_condition_init(&runner->delivered);
    elk_mutex_lock(&runner->lock);
    const bool created = create_slots(runner, capacity);
    elk_mutex_unlock(&runner->lock);
    if (!created) {
        elk_pipeline_runner_destroy(runner);
        return elk_out_of_memory();
    }
    *out_runner = runner;
    return ELK_OK;
}

void elk_pipeline_runner_destroy(elk_pipeline_runner *runner)
{
    if (!runner) return;
    /* The thread that completed the last job may not have left yet. */
    elk_mutex_lock(&runner->lock);
    while (runner->delivering) elk_condition_wait(&runner->delivered, &runner->lock);
    elk_mutex_unlock(&runner->lock);
    for (size_t i = 0; i < runner->slot_count; i++) free_scratch(&runner->slots[i]);
    elk_region_free(&runner->memory);
    elk_condition_destroy(&runner->delivered);
    elk_mutex_destroy(&runner->lock);
    free(runner);
}
