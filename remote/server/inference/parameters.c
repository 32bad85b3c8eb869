/* Reads the parameters that the server knows, with their types and ranges. */
#include "server/inference/parameters.h"

#include <inttypes.h>
#include <string.h>

#include "server/inference/sequence.h"
#include "server/server.h"

/* Triton's priorities count down from 1. This one is elkhorn's 0. */
enum { TRITON_ORDINARY_PRIORITY = 100 };

/* Reads on after a failure, so that there is one check at the end. */
struct reader {
    const Inference__ModelInferRequest *request;
    struct problem *problem;
    bool good;
};

/* The last entry for a key counts, as in any map. */
static const Inference__InferParameter *find(const struct reader *reader, const char *key)
{
    for (size_t i = reader->request->n_parameters; i-- > 0;)
        if (!strcmp(reader->request->parameters[i]->key, key))
            return reader->request->parameters[i]->value;
    return NULL;
}

static bool read_bool(struct reader *reader, const char *key)
{
    const Inference__InferParameter *value = find(reader, key);
    if (!value) return false;
    if (value->choice_case == INFERENCE__INFER_PARAMETER__CHOICE_BOOL_PARAM)
        return value->bool_param;
    reader->good = fail_invalid(reader->problem, "the parameter '%s' must be a bool", key);
    return false;
}

static int64_t read_integer(struct reader *reader, const char *key, int64_t least, int64_t most,
                            int64_t fallback)
{
    const Inference__InferParameter *value = find(reader, key);
    if (!value) return fallback;
    const bool is_signed = value->choice_case == INFERENCE__INFER_PARAMETER__CHOICE_INT64_PARAM;
    if (is_signed || value->choice_case == INFERENCE__INFER_PARAMETER__CHOICE_UINT64_PARAM) {
        int64_t number = value->int64_param;
        if (!is_signed && value->uint64_param > INT64_MAX) number = INT64_MAX;
        if (number >= least && number <= most) return number;
    }
    reader->good = fail_invalid(
        reader->problem, "the parameter '%s' must be an integer from %" PRId64 " to %" PRId64, key,
        least, most);
    return fallback;
}

static const char *read_text(struct reader *reader, const char *key)
{
    const Inference__InferParameter *value = find(reader, key);
    if (!value) return "";
    if (value->choice_case == INFERENCE__INFER_PARAMETER__CHOICE_STRING_PARAM)
        return value->string_param;
    reader->good = fail_invalid(reader->problem, "the parameter '%s' must be a string", key);
    return "";
}

static int32_t read_priority(struct reader *reader)
{
    const int64_t level = read_integer(reader, "priority", 0, INT64_MAX, 0);
    int64_t priority = level ? TRITON_ORDINARY_PRIORITY - level : 0;
    if (priority < INT32_MIN) priority = INT32_MIN;
    return (int32_t)read_integer(reader, ELK_PARAMETER_PRIORITY, INT32_MIN, INT32_MAX, priority);
}

static const char *read_sequence_id(struct reader *reader, elk_arena *arena)
{
    const Inference__InferParameter *value = find(reader, "sequence_id");
    if (!value) return "";
    if (value->choice_case == INFERENCE__INFER_PARAMETER__CHOICE_STRING_PARAM &&
        strlen(value->string_param) <= MAX_SEQUENCE_BYTES)
        return value->string_param;
    if (value->choice_case == INFERENCE__INFER_PARAMETER__CHOICE_INT64_PARAM ||
        value->choice_case == INFERENCE__INFER_PARAMETER__CHOICE_UINT64_PARAM)
        return value->uint64_param ? elk_arena_format(arena, "%" PRIu64, value->uint64_param) : "";
    reader->good = fail_invalid(
        reader->problem, "the parameter 'sequence_id' must be an integer or at most %d bytes",
        MAX_SEQUENCE_BYTES);
    return "";
}

bool parameters_read(const Inference__ModelInferRequest *request, elk_arena *arena,
                     struct parameters *parameters, struct problem *problem)
{
    struct reader reader = {request, problem, true};
    const int64_t timeout_us = read_integer(&reader, ELK_PARAMETER_TIMEOUT, 0, INT64_MAX, 0);
    const int64_t prefill = read_integer(&reader, ELK_PARAMETER_GUARD, 0, UINT8_MAX, -1);
    const bool profile = read_bool(&reader, ELK_PARAMETER_PROFILE);

    parameters->priority = read_priority(&reader);
    /* One of many years is none, and cannot overflow when it is added to the clock. */
    parameters->timeout_ns =
        timeout_us < INT64_MAX / 2 / ELK_MICROSECOND ? timeout_us * ELK_MICROSECOND : 0;
    parameters->flags = (profile ? ELK_REQUEST_PROFILE : 0) | (prefill < 0 ? 0 : ELK_REQUEST_GUARD);
    if (read_bool(&reader, ELK_PARAMETER_FORCE_SHAPES))
        parameters->flags |= ELK_REQUEST_FORCE_SHAPES;
    parameters->entry_point = read_text(&reader, ELK_PARAMETER_ENTRY_POINT);
    parameters->prefill = prefill < 0 ? 0 : (uint8_t)prefill;
    parameters->wants_events = read_bool(&reader, ELK_PARAMETER_TIMING) || profile;
    const char *sequence_id = read_sequence_id(&reader, arena);
    parameters->sequence_id = sequence_id ? sequence_id : "";
    parameters->sequence_start = read_bool(&reader, ELK_PARAMETER_SEQUENCE_START);
    parameters->sequence_end = read_bool(&reader, "sequence_end");
    return sequence_id ? reader.good : fail_out_of_memory(problem);
}
