/* Wires a pipeline's main graph and entry points, and follows shapes from segment to segment. */
#include "backends/composite/pipeline/model.h"

#include "base/log.h"

/* ---- Following shapes ---- */

/* The segments' descriptions for one set of the pipeline's input shapes. */
typedef struct trace {
    const elk_wiring *wiring;
    const elk_shape *input_shapes;
    bool is_forced; /* a segment is given shapes that do not fit its signature too */
    const elk_description *stages[ELK_MAX_MEMBERS];
    elk_description *owned[ELK_MAX_MEMBERS];
    uint64_t uncertain; /* the set of stages whose outputs' shapes are known only in a run */
    elk_shape *shapes;  /* of the current stage's inputs */
    elk_region memory;
} trace;

/* False if only a run can tell. */
static bool find_input_shapes(trace *state, const elk_stage *stage)
{
    for (size_t i = 0; i < stage->description->summary.input_count; i++) {
        const elk_wire *wire = stage->inputs[i];
        if (wire->kind == ELK_WIRE_INPUT) {
            state->shapes[i] = state->input_shapes[wire->place];
        } else if (state->uncertain >> wire->giver & 1) {
            return false;
        } else {
            const ptrdiff_t output = wire - state->wiring->stages[wire->giver].outputs;
            state->shapes[i] = elk_described_shape(&state->stages[wire->giver]->outputs[output]);
        }
    }
    return true;
}

static elk_status trace_stage(trace *state, size_t index, elk_package *segment)
{
    const elk_stage *stage = &state->wiring->stages[index];
    const elk_description *entry = state->stages[index] = stage->description;
    if (!find_input_shapes(state, stage)) {
        state->uncertain |= UINT64_C(1) << index;
        return ELK_OK;
    }
    for (size_t i = 0; !state->is_forced && i < entry->summary.input_count; i++)
        ELK_TRY(elk_check_fit(&entry->inputs[i], &state->shapes[i]));
    /* Where the answer is at hand, the segment's device need not support the question. */
    if (entry->summary.needs_shapes || elk_has_open_input(entry) ||
        !elk_are_described_shapes(entry, state->shapes)) {
        ELK_TRY(elk_describe_shapes(segment, entry, state->shapes, &state->owned[index]));
        state->stages[index] = state->owned[index];
    }
    if (state->stages[index]->summary.has_dynamic_outputs) state->uncertain |= UINT64_C(1) << index;
    return ELK_OK;
}

/* The result lives until end_trace(), which must follow even a failure. */
static elk_status run_trace(trace *state, elk_package *const *segments, elk_description *out_whole)
{
    const elk_wiring *wiring = state->wiring;
    state->shapes = elk_region_allocate(&state->memory, wiring->most_tensors, sizeof(elk_shape));
    if (!state->shapes) return elk_out_of_memory();
    for (size_t i = 0; i < wiring->stage_count; i++) {
        const elk_status status = trace_stage(state, i, segments[i]);
        if (status != ELK_OK) return elk_fail(status, "segment %zu: %s", i, elk_last_error());
    }
    elk_wiring traced;
    ELK_TRY(elk_wiring_build(&traced, state->stages, wiring->stage_count, &state->memory));
    *out_whole = traced.whole;
    return ELK_OK;
}

static void end_trace(trace *state)
{
    for (size_t i = 0; i < ELK_MAX_MEMBERS; i++) elk_description_free(state->owned[i]);
    elk_region_free(&state->memory);
}

elk_status elk_pipeline_describe(const elk_wiring *wiring, elk_package *const *segments,
                                 const elk_shape *input_shapes, elk_description **out_description)
{
    trace state = {.wiring = wiring, .input_shapes = input_shapes, .is_forced = true};
    elk_description whole;
    elk_status status = run_trace(&state, segments, &whole);
    if (status == ELK_OK) {
        *out_description = elk_description_copy(&whole);
        if (!*out_description) status = elk_out_of_memory();
    }
    end_trace(&state);
    return status;
}

/* Gives `output` the shape of `real`. It keeps its names, and the dimensions that are open. */
static void take_shape(elk_tensor_info *output, const elk_tensor_info *real)
{
    const elk_tensor_info claimed = *output;
    *output = *real;
    output->name = claimed.name;
    output->tensor_name = claimed.tensor_name;
    output->role = claimed.role;
    output->last_operator = claimed.last_operator;
    output->class_count = claimed.class_count;
    for (int32_t axis = 0; claimed.rank == real->rank && axis < real->rank; axis++)
        if (elk_axis_is_open(&claimed, axis)) output->shape_signature[axis] = -1;
}

/* Finds what the pipeline gives for its default input shapes, where the segments' own defaults are
 * no guide. If it cannot run on those, they are placeholders, or else the segments do not fit. */
static elk_status settle_defaults(elk_wiring *wiring, elk_package *const *segments,
                                  elk_region *memory)
{
    elk_description *whole = &wiring->whole;
    if (wiring->defaults_agree || whole->summary.needs_shapes) return ELK_OK;
    elk_shape *defaults = elk_region_allocate(memory, whole->summary.input_count, sizeof *defaults);
    if (!defaults) return elk_out_of_memory();
    for (size_t i = 0; i < whole->summary.input_count; i++)
        defaults[i] = elk_described_shape(&whole->inputs[i]);

    trace state = {.wiring = wiring, .input_shapes = defaults};
    elk_description real;
    elk_status status = run_trace(&state, segments, &real);
    if (status == ELK_OK) {
        for (size_t i = 0; i < whole->summary.output_count; i++)
            take_shape(&whole->outputs[i], &real.outputs[i]);
        whole->summary.has_dynamic_outputs |= real.summary.has_dynamic_outputs;
    } else if (status == ELK_INVALID_ARGUMENT || status == ELK_INVALID_MODEL) {
        whole->summary.needs_shapes = elk_has_open_input(whole);
        status = whole->summary.needs_shapes ? ELK_OK : ELK_INVALID_ARGUMENT;
    }
    end_trace(&state);
    return status;
}

/* ---- The model ---- */

static elk_status add_wiring(elk_pipeline_model *model, size_t index,
                             const elk_description *const *entries, elk_package *const *segments)
{
    elk_wiring *wiring = &model->wirings[index];
    ELK_TRY(elk_wiring_build(wiring, entries, model->segment_count, &model->memory));
    ELK_TRY(settle_defaults(wiring, segments, &model->memory));
    model->most_wires = elk_max_size(model->most_wires, wiring->wire_count);
    model->most_tensors = elk_max_size(model->most_tensors, wiring->most_tensors);
    return ELK_OK;
}

/* Succeeds, and adds nothing, if the name is not one of the pipeline's entry points. */
static elk_status add_entry_point(elk_pipeline_model *model, const char *name,
                                  elk_package *const *segments)
{
    const elk_description *entries[ELK_MAX_MEMBERS];
    for (size_t i = 0; i < model->segment_count; i++) {
        entries[i] = elk_description_find_entry_point(model->segments[i], name);
        if (!entries[i]) return ELK_OK;
    }
    elk_description *whole = &model->description;
    const size_t index = whole->summary.entry_point_count;
    const elk_status status = add_wiring(model, 1 + index, entries, segments);
    if (status == ELK_INVALID_ARGUMENT) {
        elk_log(ELK_LOG_INFO, "the pipeline has no entry point '%s': %s", name, elk_last_error());
        return ELK_OK;
    }
    ELK_TRY(status);
    whole->entry_points[index] = model->wirings[1 + index].whole;
    whole->entry_points[index].entry_index = (int32_t)index;
    whole->summary.entry_point_count++;
    return ELK_OK;
}

elk_status elk_pipeline_model_build(elk_pipeline_model *model, elk_package *const *segments,
                                    size_t count)
{
    const elk_description *first = elk_package_description(segments[0]);
    const size_t names = first->summary.entry_point_count;
    model->segment_count = count;
    for (size_t i = 0; i < count; i++) {
        model->segments[i] = elk_description_copy(elk_package_description(segments[i]));
        if (!model->segments[i]) return elk_out_of_memory();
    }
    model->wirings = elk_region_allocate(&model->memory, 1 + names, sizeof(elk_wiring));
    elk_description *entries = elk_region_allocate(&model->memory, names, sizeof *entries);
    if (!model->wirings || !entries) return elk_out_of_memory();

    ELK_TRY(add_wiring(model, 0, (const elk_description *const *)model->segments, segments));
    model->description = model->wirings[0].whole;
    model->description.entry_points = entries;
    for (size_t i = 0; i < names; i++)
        ELK_TRY(add_entry_point(model, first->entry_points[i].summary.entry_point, segments));
    return ELK_OK;
}

void elk_pipeline_model_destroy(elk_pipeline_model *model)
{
    elk_region_free(&model->memory);
    for (size_t i = 0; i < model->segment_count; i++) elk_description_free(model->segments[i]);
}
