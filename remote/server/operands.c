/* Matches a request's tensors to a model's, and copies its inputs out of the message. */
#include "server/operands.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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
    char names[MESSAGE_BYTES / 2] = "";
    for (size_t i = 0; i < choices->count; i++) {
        const char *known = choices->get(choices->description, i)->name;
        if (!strcmp(known, name))
            return fail_invalid(problem, "%s '%.200s' is named twice", choices->kind, name);
        const size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s'%s'", i ? ", " : "", known);
    }
    return fail_invalid(problem, "the model has no %s '%.200s'; it has %s", choices->kind, name,
                        choices->count ? names : "none");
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

enum { SHAPE_TEXT_BYTES = 200 };

static void format_shape(const int64_t *shape, size_t rank, char text[SHAPE_TEXT_BYTES])
{
    size_t used = 0;
    *text = '\0';
    for (size_t axis = 0; axis < rank && used < SHAPE_TEXT_BYTES; axis++)
        used += (size_t)snprintf(text + used, SHAPE_TEXT_BYTES - used, "%s%" PRId64,
                                 axis ? ", " : "", shape[axis]);
}

static bool check_form(const Inference__InferTensor *given, const elk_tensor_info *wanted,
                       uint32_t batch, struct problem *problem)
{
    int64_t shape[ELK_MAX_RANK];
    const size_t rank = (size_t)wanted->rank;
    const char *datatype = elk_wire_datatype(wanted->dtype);
    bool same = given->n_shape == rank && !strcmp(given->datatype, datatype);
    for (size_t axis = 0; axis < rank; axis++) {
        shape[axis] = wanted->shape[axis] * (int64_t)(axis == 0 ? batch : 1);
        same = same && given->shape[axis] == shape[axis];
    }
    if (same) return true;
    char wanted_text[SHAPE_TEXT_BYTES], given_text[SHAPE_TEXT_BYTES];
    format_shape(shape, rank, wanted_text);
    format_shape(given->shape, given->n_shape, given_text);
    return fail_invalid(problem, "input '%.200s' wants %s [%s], got %.20s [%s]", wanted->name,
                        datatype, wanted_text, given->datatype, given_text);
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
    case ELK_UINT8: return (struct numbers){contents->uint_contents, contents->n_uint_contents};
    case ELK_INT8:
    case ELK_INT16:
    case ELK_INT32: return (struct numbers){contents->int_contents, contents->n_int_contents};
    case ELK_INT64: return (struct numbers){contents->int64_contents, contents->n_int64_contents};
    case ELK_FLOAT32: return (struct numbers){contents->fp32_contents, contents->n_fp32_contents};
    case ELK_FLOAT16: break;
    }
    return (struct numbers){0};
}

/* `raw` is NULL if the request has typed contents. */
static bool check_size(const Inference__InferTensor *given, const elk_payload *raw,
                       const elk_tensor_info *wanted, uint32_t batch, struct problem *problem)
{
    const size_t count = numbers_of(given->contents, wanted->dtype).count;
    if (raw && count)
        return fail_invalid(problem, "input '%.200s' has both raw and typed contents",
                            wanted->name);
    const uint64_t needed = (uint64_t)(raw ? wanted->bytes : wanted->element_count) * batch;
    const size_t got = raw ? raw->size : count;
    return got == needed ||
           fail_invalid(problem, "input '%.200s' wants %" PRIu64 " %s, got %zu", wanted->name,
                        needed, raw ? "bytes" : "values of its type, or raw contents", got);
}

/* The first input decides. A shape of another rank is left for check_form() to refuse. */
static bool find_batch(const Inference__InferTensor *given, const elk_tensor_info *wanted,
                       const struct model *model, uint32_t *out_batch, struct problem *problem)
{
    if (!model->batchable || given->n_shape != (size_t)wanted->rank) return true;
    if (given->shape[0] < 1 || given->shape[0] > model->max_batch)
        return fail_invalid(problem, "a batch has 1 to %" PRIu32 " items, got %" PRId64,
                            model->max_batch, given->shape[0]);
    *out_batch = (uint32_t)given->shape[0];
    return true;
}

static const elk_payload *payload_of(const struct request *request, size_t index)
{
    return request->decoded.payload_count ? &request->decoded.payloads[index] : NULL;
}

static bool match_inputs(struct request *request, const struct model *model,
                         struct operands *operands, struct problem *problem)
{
    const Inference__ModelInferRequest *message = request->decoded.message;
    struct choices choices = {"input", elk_description_input, model->description,
                              .count = model->summary->input_count};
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

    for (size_t i = 0; i < message->n_inputs; i++) {
        const Inference__InferTensor *given = message->inputs[i];
        if (!choose(&choices, given->name, &operands->input_order[i], problem)) return false;
        const elk_tensor_info *wanted = choices.get(model->description, operands->input_order[i]);
        if ((i == 0 && !find_batch(given, wanted, model, &operands->batch, problem)) ||
            !check_form(given, wanted, operands->batch, problem) ||
            !check_size(given, payload_of(request, i), wanted, operands->batch, problem))
            return false;
    }
    return true;
}

static bool match_outputs(struct request *request, const struct model *model,
                          struct operands *operands, struct problem *problem)
{
    const Inference__ModelInferRequest *message = request->decoded.message;
    struct choices choices = {"output", elk_description_output, model->description,
                              .count = model->summary->output_count};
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

bool operands_match(struct request *request, const struct model *model, struct operands *operands,
                    struct problem *problem)
{
    *operands = (struct operands){.batch = 1};
    return match_inputs(request, model, operands, problem) &&
           match_outputs(request, model, operands, problem);
}

/* Stores element `i` of 32-bit `values` in a narrower type. False if it does not fit. */
static bool narrow(const int32_t *values, size_t i, elk_dtype dtype, void *data)
{
    switch (dtype) {
    case ELK_UINT8: return (((uint8_t *)data)[i] = (uint8_t)values[i]) == values[i];
    case ELK_INT8: return (((int8_t *)data)[i] = (int8_t)values[i]) == values[i];
    case ELK_INT16: return (((int16_t *)data)[i] = (int16_t)values[i]) == values[i];
    default: ((bool *)data)[i] = values[i] != 0; return true;
    }
}

static bool copy_numbers(const Inference__InferTensor *given, const elk_tensor_info *wanted,
                         void *data, struct problem *problem)
{
    const struct numbers numbers = numbers_of(given->contents, wanted->dtype);
    const size_t element_size = elk_dtype_size(wanted->dtype);
    if (element_size >= sizeof(int32_t)) {
        if (numbers.count) memcpy(data, numbers.values, numbers.count * element_size);
        return true;
    }
    for (size_t i = 0; i < numbers.count; i++)
        if (!narrow(numbers.values, i, wanted->dtype, data))
            return fail_invalid(problem, "value %zu of input '%.200s' is out of range for %s", i,
                                wanted->name, given->datatype);
    return true;
}

bool operands_copy_inputs(struct request *request, const struct model *model,
                          const struct operands *operands, const void **inputs,
                          struct problem *problem)
{
    const Inference__ModelInferRequest *message = request->decoded.message;
    for (size_t i = 0; i < message->n_inputs; i++) {
        const size_t index = operands->input_order[i];
        const elk_tensor_info *wanted = elk_description_input(model->description, index);
        void *data = elk_arena_allocate(&request->arena, operands->batch, wanted->bytes);
        if (!data) return fail_out_of_memory(problem);
        inputs[index] = data;
        const elk_payload *raw = payload_of(request, i);
        if (raw)
            elk_payload_copy(raw, data);
        else if (!copy_numbers(message->inputs[i], wanted, data, problem))
            return false;
    }
    return true;
}
