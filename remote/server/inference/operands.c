/* Matches a request's tensors to a model's, and copies its inputs out of the message. */
#include "server/inference/operands.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "wire/contents.h"
#include "wire/tensors.h"

/* A model's inputs or its outputs, each of which a request may name once. */
struct choices {
    const char *kind;
    const elk_tensor_info *(*get)(const elk_description *, size_t);
    const elk_description *description;
    size_t count;
    size_t first_free;
    bool *taken;
};

static bool begin_choosing(struct choices *choices, elk_arena *arena, size_t **out_order,
                           struct problem *problem)
{
    choices->taken = elk_arena_allocate(arena, choices->count, sizeof *choices->taken);
    *out_order = elk_arena_allocate(arena, choices->count, sizeof **out_order);
    if (!choices->taken || !*out_order) return fail_out_of_memory(problem);
    memset(choices->taken, 0, choices->count * sizeof *choices->taken);
    return true;
}

static bool refuse_name(const struct choices *choices, const char *name, struct problem *problem)
{
    struct name_list names = {""};
    for (size_t i = 0; i < choices->count; i++) {
        const char *known = choices->get(choices->description, i)->name;
        if (!strcmp(known, name))
            return fail_invalid(problem, "%s '%.200s' is named twice", choices->kind, name);
        name_list_add(&names, known);
    }
    return fail_invalid(problem, "the model has no %s '%.200s'; it has %s", choices->kind, name,
                        choices->count ? names.text : "none");
}

static bool choose(struct choices *choices, const char *name, size_t *out_index,
                   struct problem *problem)
{
    while (choices->first_free < choices->count && choices->taken[choices->first_free])
        choices->first_free++;
    for (size_t i = choices->first_free; i < choices->count; i++) {
        if (choices->taken[i] || strcmp(choices->get(choices->description, i)->name, name) != 0)
            continue;
        choices->taken[i] = true;
        *out_index = i;
        return true;
    }
    return refuse_name(choices, name, problem);
}

/* Ignoring one of these would give an answer that means something else. */
static bool check_parameter(const char *key, struct problem *problem)
{
    static const char shared_memory[] = "shared_memory_";
    if (!strcmp(key, "classification") || !strncmp(key, shared_memory, strlen(shared_memory)))
        return fail(problem, ELK_UNSUPPORTED, "the tensor parameter '%.60s' is not supported", key);
    return true;
}

static bool refuse_form(const Inference__InferTensor *given, struct problem *problem)
{
    char shape[200] = "";
    for (size_t axis = 0, used = 0; axis < given->n_shape && used < sizeof shape; axis++)
        used += (size_t)snprintf(shape + used, sizeof shape - used, "%s%" PRId64, axis ? ", " : "",
                                 given->shape[axis]);
    return fail_invalid(problem,
                        "input '%.200s' must have a type that models can have, at most %d "
                        "dimensions, none negative, and under 2 GiB; got %.20s [%s]",
                        given->name, ELK_MAX_RANK, given->datatype, shape);
}

/* The list of typed contents that holds elements of `dtype`. */
struct numbers {
    const void *values;
    size_t count;
};

static struct numbers numbers_of(const Inference__InferTensorContents *contents, elk_dtype dtype)
{
    if (!contents) return (struct numbers){0};
    switch (dtype) {
    case ELK_BOOL: return (struct numbers){contents->bool_contents, contents->n_bool_contents};
    case ELK_UINT8:
    case ELK_UINT16:
    case ELK_UINT32: return (struct numbers){contents->uint_contents, contents->n_uint_contents};
    case ELK_INT8:
    case ELK_INT16:
    case ELK_INT32: return (struct numbers){contents->int_contents, contents->n_int_contents};
    case ELK_INT64: return (struct numbers){contents->int64_contents, contents->n_int64_contents};
    case ELK_FLOAT32: return (struct numbers){contents->fp32_contents, contents->n_fp32_contents};
    case ELK_UINT64:
        return (struct numbers){contents->uint64_contents, contents->n_uint64_contents};
    case ELK_FLOAT64: return (struct numbers){contents->fp64_contents, contents->n_fp64_contents};
    case ELK_STRING: return (struct numbers){contents->bytes_contents, contents->n_bytes_contents};
    default: break;
    }
    return (struct numbers){0};
}

/* `raw` is NULL if the request has typed contents. */
static bool read_input(const Inference__InferTensor *given, const elk_payload *raw,
                       elk_tensor_view *out_view, struct problem *problem)
{
    size_t bytes;
    if (!elk_wire_read_view(given, out_view, &bytes)) return refuse_form(given, problem);
    const size_t count = numbers_of(given->contents, out_view->dtype).count;
    if (raw && count)
        return fail_invalid(problem, "input '%.200s' has both raw and typed contents", given->name);
    const size_t wanted = elk_wire_view_count(out_view);
    if (!raw)
        return count == wanted ||
               fail_invalid(problem,
                            "input '%.200s' wants %zu values of its type, or raw contents, got %zu",
                            given->name, wanted, count);
    if (elk_wire_contents_may_fit(out_view, raw->size)) return true;
    const bool holds_strings = out_view->dtype == ELK_STRING;
    return fail_invalid(problem, "input '%.200s' wants %s%zu bytes, got %zu", given->name,
                        holds_strings ? "at least " : "",
                        holds_strings ? wanted * ELK_WIRE_LENGTH_BYTES : bytes, raw->size);
}

static const elk_payload *payload_of(const struct request *request, size_t index)
{
    return request->decoded.payload_count ? &request->decoded.payloads[index] : NULL;
}

static bool match_inputs(struct request *request, const struct entry *entry,
                         struct operands *operands, struct problem *problem)
{
    const Inference__ModelInferRequest *message = request->decoded.message;
    struct choices choices = {"input", elk_description_input, entry->description,
                              .count = entry->summary->input_count};
    const size_t raw_count = request->decoded.payload_count;
    if (message->n_inputs != choices.count)
        return fail_invalid(problem, "the model has %zu inputs, got %zu", choices.count,
                            message->n_inputs);
    if (!begin_choosing(&choices, &request->arena, &operands->input_order, problem)) return false;

    for (size_t i = 0; i < message->n_inputs; i++)
        for (size_t k = 0; k < message->inputs[i]->n_parameters; k++)
            if (!check_parameter(message->inputs[i]->parameters[k]->key, problem)) return false;
    if (raw_count && raw_count != choices.count)
        return fail_invalid(problem, "the request has %zu inputs but %zu raw contents",
                            choices.count, raw_count);

    operands->inputs = elk_arena_allocate(&request->arena, choices.count, sizeof(elk_tensor_view));
    if (!operands->inputs) return fail_out_of_memory(problem);
    for (size_t i = 0; i < message->n_inputs; i++) {
        const Inference__InferTensor *given = message->inputs[i];
        if (!choose(&choices, given->name, &operands->input_order[i], problem)) return false;
        elk_tensor_view *view = &operands->inputs[operands->input_order[i]];
        const elk_payload *raw = payload_of(request, i);
        if (!read_input(given, raw, view, problem)) return false;
        operands->input_bytes += elk_wire_view_bytes(view);
        if (raw && view->dtype == ELK_STRING) operands->input_bytes += raw->size;
    }
    return true;
}

static bool match_outputs(struct request *request, const struct entry *entry,
                          struct operands *operands, struct problem *problem)
{
    const Inference__ModelInferRequest *message = request->decoded.message;
    struct choices choices = {"output", elk_description_output, entry->description,
                              .count = entry->summary->output_count};
    if (!begin_choosing(&choices, &request->arena, &operands->output_order, problem)) return false;
    for (size_t i = 0; i < choices.count; i++) operands->output_order[i] = i;
    operands->output_count = message->n_outputs ? message->n_outputs : choices.count;

    for (size_t i = 0; i < message->n_outputs; i++) {
        const Inference__RequestedOutput *given = message->outputs[i];
        size_t index;
        if (!choose(&choices, given->name, &index, problem)) return false;
        operands->output_order[i] = index;
        for (size_t k = 0; k < given->n_parameters; k++)
            if (!check_parameter(given->parameters[k]->key, problem)) return false;
    }
    return true;
}

/* --max-batch does not apply where the signature itself lets the first dimension be that large. */
static bool check_batch_size(const struct entry *entry, const struct operands *operands,
                             struct problem *problem)
{
    for (size_t i = 0; i < entry->summary->input_count; i++) {
        const elk_tensor_info *input = elk_description_input(entry->description, i);
        const elk_tensor_view *view = &operands->inputs[i];
        if (view->rank == input->rank && input->shape_signature[0] >= 0 &&
            (view->shape[0] < 1 || (uint32_t)view->shape[0] > entry->max_batch))
            return fail_invalid(problem, "a batch has 1 to %" PRIu32 " items, got %" PRId32,
                                entry->max_batch, view->shape[0]);
    }
    return true;
}

/* Whether every input has its described shape, with the first dimension multiplied by `items`. */
static bool holds_items(const struct entry *entry, const struct operands *operands, int64_t items)
{
    for (size_t i = 0; i < entry->summary->input_count; i++) {
        const elk_tensor_info *input = elk_description_input(entry->description, i);
        const elk_tensor_view *view = &operands->inputs[i];
        if (view->rank != input->rank) return false;
        for (int32_t axis = 0; axis < view->rank; axis++)
            if (view->shape[axis] != input->shape[axis] * (axis == 0 ? items : 1)) return false;
    }
    return true;
}

static void predict_outputs(const struct entry *entry, bool may_be_batch, struct operands *operands)
{
    const int32_t items = may_be_batch ? operands->inputs[0].shape[0] : 1;
    if (items < 1 || items > ELK_MAX_BATCH || !holds_items(entry, operands, items)) return;
    operands->items = (uint32_t)items;
    if (entry->gives_strings) return;
    operands->has_known_outputs = items == 1
                                      ? !entry->summary->has_dynamic_outputs
                                      : !elk_description_prefers_open_shapes(entry->description);
    if (operands->has_known_outputs) operands->output_bytes = operands->items * entry->output_bytes;
}

bool operands_match(struct request *request, const struct entry *entry, bool forces_shapes,
                    struct operands *operands, struct problem *problem)
{
    const bool may_be_batch = entry->batchable && !forces_shapes;
    *operands = (struct operands){.items = 1};
    if (!match_inputs(request, entry, operands, problem) ||
        !match_outputs(request, entry, operands, problem) ||
        (may_be_batch && !check_batch_size(entry, operands, problem)))
        return false;
    predict_outputs(entry, may_be_batch, operands);
    return true;
}

/* Stores element `i` of 32-bit `values` in a narrower type. False if it does not fit. */
static bool narrow(const int32_t *values, size_t i, elk_dtype dtype, void *data)
{
    switch (dtype) {
    case ELK_UINT8: return (((uint8_t *)data)[i] = (uint8_t)values[i]) == values[i];
    case ELK_INT8: return (((int8_t *)data)[i] = (int8_t)values[i]) == values[i];
    case ELK_UINT16: return (((uint16_t *)data)[i] = (uint16_t)values[i]) == values[i];
    case ELK_INT16: return (((int16_t *)data)[i] = (int16_t)values[i]) == values[i];
    default: ((bool *)data)[i] = values[i] != 0; return true;
    }
}

static bool copy_numbers(const Inference__InferTensor *given, const elk_tensor_view *view,
                         struct problem *problem)
{
    const struct numbers numbers = numbers_of(given->contents, view->dtype);
    const size_t element_size = elk_dtype_size(view->dtype);
    if (element_size >= sizeof(int32_t)) {
        if (numbers.count) memcpy(view->data, numbers.values, numbers.count * element_size);
        return true;
    }
    for (size_t i = 0; i < numbers.count; i++)
        if (!narrow(numbers.values, i, view->dtype, view->data))
            return fail_invalid(problem, "value %zu of input '%.200s' is out of range for %s", i,
                                given->name, given->datatype);
    return true;
}

/* Typed contents are in the request's arena already. */
static bool copy_strings(const Inference__InferTensor *given, const elk_payload *raw,
                         elk_arena *arena, elk_tensor_view *view, struct problem *problem)
{
    const size_t count = elk_wire_view_count(view);
    elk_string *strings = NULL;
    if (raw) {
        const char *wrong = elk_wire_read_strings(raw, count, arena, &strings);
        if (wrong && wrong != elk_wire_out_of_memory)
            return fail_invalid(problem, "input '%.200s' %s", given->name, wrong);
    } else {
        strings = elk_arena_allocate(arena, count, sizeof *strings);
        for (size_t i = 0; strings && i < count; i++) {
            const ProtobufCBinaryData *bytes = &given->contents->bytes_contents[i];
            strings[i] = (elk_string){(const char *)bytes->data, bytes->len};
        }
    }
    view->data = strings;
    return strings || fail_out_of_memory(problem);
}

static bool copy_input(const Inference__InferTensor *given, const elk_payload *raw,
                       elk_arena *arena, elk_tensor_view *view, struct problem *problem)
{
    if (view->dtype == ELK_STRING) return copy_strings(given, raw, arena, view, problem);
    view->data = elk_arena_allocate(arena, 1, elk_wire_view_bytes(view));
    if (!view->data) return fail_out_of_memory(problem);
    if (raw) elk_payload_copy(raw, view->data);
    return raw || copy_numbers(given, view, problem);
}

bool operands_copy_inputs(struct request *request, struct operands *operands,
                          struct problem *problem)
{
    const Inference__ModelInferRequest *message = request->decoded.message;
    for (size_t i = 0; i < message->n_inputs; i++) {
        elk_tensor_view *view = &operands->inputs[operands->input_order[i]];
        if (!copy_input(message->inputs[i], payload_of(request, i), &request->arena, view, problem))
            return false;
    }
    return true;
}
