/* Matches the segments' tensors by name, and describes the segments as one model. */
#include "backends/composite/pipeline/wiring.h"

#include <stdio.h>
#include <string.h>

typedef struct text {
    char chars[ELK_MESSAGE_BYTES / 4];
} text;

#define APPEND(to, ...)                                                                            \
    snprintf((to)->chars + strlen((to)->chars), sizeof(to)->chars - strlen((to)->chars),           \
             __VA_ARGS__)

/* An entry point calls its tensors by other names, which mean nothing to the next segment. */
static const char *name_in_file(const elk_tensor_info *tensor)
{
    return tensor->tensor_name && tensor->tensor_name[0] ? tensor->tensor_name : tensor->name;
}

static text describe_tensor(const elk_tensor_info *tensor)
{
    text result = {""};
    APPEND(&result, "%s (", elk_dtype_name(tensor->dtype));
    for (int32_t i = 0; i < tensor->rank; i++)
        APPEND(&result, i ? ", %d" : "%d", elk_axis_is_open(tensor, i) ? -1 : tensor->shape[i]);
    APPEND(&result, ")");
    if (tensor->scale != 0)
        APPEND(&result, " with scale %.9g and zero point %d", tensor->scale, tensor->zero_point);
    return result;
}

static elk_status refuse_missing(const elk_wiring *wiring, size_t taker, const char *name)
{
    const elk_description *before = wiring->stages[taker - 1].description;
    text given = {""};
    for (size_t i = 0; i < before->summary.output_count; i++)
        APPEND(&given, i ? ", '%s'" : "'%s'", name_in_file(&before->outputs[i]));
    return elk_fail(ELK_INVALID_ARGUMENT,
                    "segment %zu takes '%.200s', which no segment before it gives. List every "
                    "segment of one model, in order. Segment %zu gives %s",
                    taker, name, taker - 1, given.chars);
}

/* The latest of `wires` to have the name, or NULL. */
static elk_wire *find_wire(elk_wire *wires, size_t count, const char *name)
{
    while (count--)
        if (strcmp(name_in_file(wires[count].tensor), name) == 0) return &wires[count];
    return NULL;
}

/* Whether some request can give the two the same shape. */
static bool are_compatible(const elk_tensor_info *given, const elk_tensor_info *wanted)
{
    if (given->dtype != wanted->dtype || given->rank != wanted->rank ||
        given->scale != wanted->scale || given->zero_point != wanted->zero_point)
        return false;
    for (int32_t axis = 0; axis < given->rank; axis++)
        if (given->shape[axis] != wanted->shape[axis] && !elk_axis_is_open(given, axis) &&
            !elk_axis_is_open(wanted, axis))
            return false;
    return true;
}

elk_status elk_check_fit(const elk_tensor_info *input, const elk_shape *shape)
{
    if (elk_fits_signature(input, shape)) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT, "input '%.200s' wants %s, and is given the shape %s",
                    input->name, describe_tensor(input).chars, elk_shape_text(shape).text);
}

static elk_status check_wire(elk_wire *wires, const elk_wire *wire, size_t taker,
                             const elk_tensor_info *wanted)
{
    text giver = {""};
    if (wire->kind == ELK_WIRE_INPUT)
        APPEND(&giver, "segment 0 takes");
    else
        APPEND(&giver, "segment %zu gives", wire->giver);
    const elk_wire *other = find_wire(wires, (size_t)(wire - wires), name_in_file(wanted));
    if (other && other->giver == wire->giver &&
        (other->kind == ELK_WIRE_INPUT) == (wire->kind == ELK_WIRE_INPUT))
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "segment %zu takes '%.200s', and %s more than one tensor of that name",
                        taker, name_in_file(wanted), giver.chars);
    if (are_compatible(wire->tensor, wanted)) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT, "segment %zu takes '%.200s' as %s, and %s it as %s",
                    taker, name_in_file(wanted), describe_tensor(wanted).chars, giver.chars,
                    describe_tensor(wire->tensor).chars);
}

/* Connects a stage's inputs to the first `count` wires. An output that is taken becomes inner. */
static elk_status connect_inputs(elk_wiring *wiring, size_t index, elk_wire *wires, size_t count)
{
    elk_stage *stage = &wiring->stages[index];
    for (size_t i = 0; i < stage->description->summary.input_count; i++) {
        const elk_tensor_info *wanted = &stage->description->inputs[i];
        elk_wire *wire = index ? find_wire(wires, count, name_in_file(wanted)) : &wires[i];
        if (!wire) return refuse_missing(wiring, index, name_in_file(wanted));
        if (index) ELK_TRY(check_wire(wires, wire, index, wanted));
        if (index && !elk_tensors_match(wire->tensor, wanted)) wiring->defaults_agree = false;
        stage->inputs[i] = wire;
        if (wire->kind != ELK_WIRE_OUTPUT) continue;
        wire->kind = ELK_WIRE_INNER;
        wire->place = wiring->scratch_bytes;
        if (__builtin_add_overflow(wire->place, elk_round_up(wanted->bytes, ELK_ALIGNMENT),
                                   &wiring->scratch_bytes))
            return elk_out_of_memory();
    }
    return ELK_OK;
}

static elk_status connect(elk_wiring *wiring, const elk_description *const *segments,
                          elk_region *memory)
{
    elk_wire *wires = wiring->wires;
    size_t count = 0;
    for (; count < segments[0]->summary.input_count; count++)
        wires[count] = (elk_wire){&segments[0]->inputs[count], 0, ELK_WIRE_INPUT, count};
    for (size_t index = 0; index < wiring->stage_count; index++) {
        const elk_summary *summary = &segments[index]->summary;
        elk_stage *stage = &wiring->stages[index];
        *stage = (elk_stage){.description = segments[index], .outputs = wires + count};
        stage->inputs = elk_region_allocate(memory, summary->input_count, sizeof(elk_wire *));
        if (!stage->inputs) return elk_out_of_memory();
        if (index && summary->needs_shapes) wiring->defaults_agree = false;
        ELK_TRY(connect_inputs(wiring, index, wires, count));
        for (size_t i = 0; i < summary->output_count; i++)
            wires[count++] = (elk_wire){&segments[index]->outputs[i], index, ELK_WIRE_OUTPUT, 0};
        wiring->most_tensors =
            elk_max_size(wiring->most_tensors, summary->input_count + summary->output_count);
    }
    return ELK_OK;
}

static void add_outputs(elk_description *whole, const elk_stage *stage)
{
    for (size_t i = 0; i < stage->description->summary.output_count; i++) {
        elk_wire *wire = &stage->outputs[i];
        if (wire->kind != ELK_WIRE_OUTPUT) continue;
        wire->place = whole->summary.output_count++;
        elk_tensor_info *output = &whole->outputs[wire->place];
        *output = *wire->tensor;
        /* Two segments' signatures may use one name, such as "output_0". */
        for (const elk_tensor_info *earlier = whole->outputs; earlier < output; earlier++)
            if (strcmp(earlier->name, output->name) == 0) output->name = name_in_file(output);
    }
}

static void add_plan(elk_description *whole, elk_stage *stage)
{
    const elk_summary *part = &stage->description->summary;
    elk_summary *summary = &whole->summary;
    stage->first_step = (int32_t)summary->plan_length;
    for (size_t i = 0; i < part->plan_length; i++)
        whole->plan[summary->plan_length++] = stage->description->plan[i];
    summary->compiled |= part->compiled;
    summary->stateful |= part->stateful;
    summary->has_dynamic_outputs |= part->has_dynamic_outputs;
    summary->cached_parameter_bytes += part->cached_parameter_bytes;
    summary->streamed_parameter_bytes += part->streamed_parameter_bytes;
}

static void describe_whole(elk_wiring *wiring)
{
    elk_description *whole = &wiring->whole;
    const elk_description *first = wiring->stages[0].description;
    const elk_stage *last = &wiring->stages[wiring->stage_count - 1];
    whole->inputs = first->inputs;
    whole->entry_index = first->entry_index;
    whole->summary = (elk_summary){
        .input_count = first->summary.input_count,
        .identifier = first->summary.identifier,
        .compiler_version = first->summary.compiler_version,
        .unsupported = "",
        .refusal = "",
        .entry_point = first->summary.entry_point,
        .subgraph = first->summary.subgraph,
        .needs_shapes = first->summary.needs_shapes,
        .native_batch = first->summary.native_batch,
        .attachment = last->description->summary.attachment, /* labels go with the outputs */
        .attachment_size = last->description->summary.attachment_size,
        .metadata = first->summary.metadata, /* and normalization with the inputs */
        .metadata_size = first->summary.metadata_size,
    };
    add_outputs(whole, last);
    for (elk_stage *stage = wiring->stages; stage <= last; stage++) {
        if (stage < last) add_outputs(whole, stage);
        add_plan(whole, stage);
    }
}

elk_status elk_wiring_build(elk_wiring *wiring, const elk_description *const *segments,
                            size_t count, elk_region *memory)
{
    size_t outputs = 0, steps = 0;
    for (size_t i = 0; i < count; i++) {
        outputs += segments[i]->summary.output_count;
        steps += segments[i]->summary.plan_length;
    }
    *wiring = (elk_wiring){.stage_count = count,
                           .wire_count = segments[0]->summary.input_count + outputs,
                           .defaults_agree = true};
    wiring->wires = elk_region_allocate(memory, wiring->wire_count, sizeof(elk_wire));
    wiring->stages = elk_region_allocate(memory, count, sizeof(elk_stage));
    wiring->whole.outputs = elk_region_allocate(memory, outputs, sizeof(elk_tensor_info));
    wiring->whole.plan = elk_region_allocate(memory, steps, sizeof(elk_plan_entry));
    if (!wiring->wires || !wiring->stages || !wiring->whole.outputs || !wiring->whole.plan)
        return elk_out_of_memory();
    ELK_TRY(connect(wiring, segments, memory));
    describe_whole(wiring);
    return ELK_OK;
}
