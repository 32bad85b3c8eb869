/* Each tensor is copied once on its way out and, unless it comes on a stream, once on its way in.
 */
#include "client/messages.h"

#include <string.h>

#include "client/host.h"
#include "wire/descriptions.h"
#include "wire/tensors.h"

enum { MAX_PARAMETERS = 5 };

typedef struct parameter_list {
    Inference__ModelInferRequest__ParametersEntry entries[MAX_PARAMETERS], *list[MAX_PARAMETERS];
    Inference__InferParameter values[MAX_PARAMETERS];
    size_t count;
} parameter_list;

static Inference__InferParameter *add_parameter(parameter_list *parameters, char *key)
{
    const size_t i = parameters->count++;
    inference__infer_parameter__init(&parameters->values[i]);
    inference__model_infer_request__parameters_entry__init(&parameters->entries[i]);
    parameters->entries[i].key = key;
    parameters->entries[i].value = &parameters->values[i];
    parameters->list[i] = &parameters->entries[i];
    return &parameters->values[i];
}

static void add_integer(parameter_list *parameters, char *key, int64_t number)
{
    Inference__InferParameter *value = add_parameter(parameters, key);
    value->choice_case = INFERENCE__INFER_PARAMETER__CHOICE_INT64_PARAM;
    value->int64_param = number;
}

static void add_switch(parameter_list *parameters, char *key)
{
    Inference__InferParameter *value = add_parameter(parameters, key);
    value->choice_case = INFERENCE__INFER_PARAMETER__CHOICE_BOOL_PARAM;
    value->bool_param = true;
}

static void choose_parameters(const elk_part *part, parameter_list *parameters)
{
    const elk_job *job = part->job;
    add_switch(parameters,
               job->flags & ELK_REQUEST_PROFILE ? ELK_PARAMETER_PROFILE : ELK_PARAMETER_TIMING);
    if (job->priority) add_integer(parameters, ELK_PARAMETER_PRIORITY, job->priority);
    if (job->flags & ELK_REQUEST_GUARD) add_integer(parameters, ELK_PARAMETER_GUARD, job->prefill);
    if (!part->model->base.description->summary.stateful) return;

    if (part->model->state == ELK_STATE_INITIAL)
        add_switch(parameters, ELK_PARAMETER_SEQUENCE_START);
    /* A stream has no deadline for each request. */
    if (job->deadline_ns != ELK_FOREVER) {
        const int64_t left_us = (job->deadline_ns - elk_now_ns()) / ELK_MICROSECOND;
        add_integer(parameters, ELK_PARAMETER_TIMEOUT, left_us > 0 ? left_us + 1 : 1);
    }
}

static bool write_input(const elk_part *part, size_t index, Inference__InferTensor *message,
                        elk_arena *arena, grpc_slice *out_payload)
{
    const elk_tensor_info *tensor = &part->model->base.description->inputs[index];
    const size_t size = part->count * tensor->bytes;
    if (!elk_wire_set_tensor(message, tensor, part->count, arena) ||
        !elk_wire_allocate_slice(size, out_payload))
        return false;
    const uint8_t *items = part->job->inputs[index];
    memcpy(GRPC_SLICE_START_PTR(*out_payload), items + part->first * tensor->bytes, size);
    return true;
}

elk_status elk_part_write(const elk_part *part, grpc_byte_buffer **out_request)
{
    const size_t count = part->model->base.description->summary.input_count;
    elk_arena arena = {0};
    parameter_list parameters = {0};
    choose_parameters(part, &parameters);
    Inference__ModelInferRequest request = INFERENCE__MODEL_INFER_REQUEST__INIT;
    request.model_name = (char *)part->model->id;
    request.n_parameters = parameters.count;
    request.parameters = parameters.list;
    request.n_inputs = count;
    request.inputs = elk_arena_messages(&arena, &inference__infer_tensor__descriptor, count);
    grpc_slice *payloads = elk_arena_allocate(&arena, count, sizeof *payloads);

    size_t written = 0;
    while (!arena.exceeded && written < count &&
           write_input(part, written, request.inputs[written], &arena, &payloads[written]))
        written++;
    const elk_outgoing outgoing = {.message = &request.base,
                                   .payload_field = ELK_FIELD_RAW_INPUTS,
                                   .payloads = payloads,
                                   .payload_count = count};
    *out_request = written == count ? elk_wire_write(&outgoing) : NULL;
    while (written > 0) grpc_slice_unref(payloads[--written]);
    elk_arena_free(&arena);
    return *out_request ? ELK_OK : elk_out_of_memory();
}

static const Inference__InferParameter *find_parameter(const elk_decoded *response, const char *key,
                                                       Inference__InferParameter__ChoiceCase type)
{
    const Inference__ModelInferResponse *message = response->message;
    for (size_t i = 0; i < message->n_parameters; i++) {
        const Inference__InferParameter *value = message->parameters[i]->value;
        if (!strcmp(message->parameters[i]->key, key) && value && value->choice_case == type)
            return value;
    }
    return NULL;
}

static int64_t find_integer(const elk_decoded *response, const char *key)
{
    const Inference__InferParameter *value =
        find_parameter(response, key, INFERENCE__INFER_PARAMETER__CHOICE_INT64_PARAM);
    return value ? value->int64_param : 0;
}

/* Returns what is wrong with the reply, as elk_wire_read() does. */
static const char *open_envelope(grpc_byte_buffer *reply, elk_arena *arena,
                                 elk_decoded *out_response, const char **out_refusal)
{
    elk_decoded envelope;
    const char *problem = elk_wire_read(reply, &inference__model_stream_infer_response__descriptor,
                                        ELK_FIELD_STREAM_RESPONSE, arena, &envelope);
    if (problem) return problem;
    if (envelope.payload_count != 1) return "holds no response";
    *out_refusal = ((const Inference__ModelStreamInferResponse *)envelope.message)->error_message;

    elk_span *span = elk_arena_allocate(arena, 1, sizeof *span);
    uint8_t *content = elk_arena_allocate(arena, envelope.payloads[0].size, 1);
    if (!span || !content) return elk_wire_out_of_memory;
    elk_payload_copy(&envelope.payloads[0], content);
    *span = (elk_span){content, envelope.payloads[0].size};
    return elk_wire_decode(span, 1, &inference__model_infer_response__descriptor,
                           ELK_FIELD_RAW_OUTPUTS, arena, out_response);
}

static bool has_outputs(const elk_part *part, const elk_decoded *response)
{
    const elk_description *description = part->model->base.description;
    if (response->payload_count != description->summary.output_count) return false;
    for (size_t i = 0; i < response->payload_count; i++)
        if (response->payloads[i].size != part->count * description->outputs[i].bytes) return false;
    return true;
}

elk_outcome elk_part_read(const elk_part *part, grpc_byte_buffer *reply, elk_arena *arena,
                          elk_decoded *out_response, bool *out_refused)
{
    const elk_channel *channel = part->model->channel;
    const char *refusal = "";
    const char *problem = part->model->base.description->summary.stateful
                              ? open_envelope(reply, arena, out_response, &refusal)
                              : elk_wire_read(reply, &inference__model_infer_response__descriptor,
                                              ELK_FIELD_RAW_OUTPUTS, arena, out_response);
    *out_refused = !problem && *refusal;
    if (*out_refused)
        return elk_rpc_refusal(channel, find_integer(out_response, ELK_PARAMETER_STATUS),
                               find_integer(out_response, ELK_PARAMETER_CODE), refusal);
    if (!problem && !has_outputs(part, out_response)) problem = "does not hold the model's outputs";
    return elk_final(problem ? elk_rpc_bad_reply(channel, problem) : ELK_OK);
}

/* The server counts from when it queued the request. Its work is put in the middle of the round
 * trip, as if the way there took as long as the way back. */
static void record_events(const elk_part *part, const char *events, int64_t sent_ns)
{
    const int64_t trip_ns = elk_now_ns() - sent_ns;
    const int64_t plan_length = (int64_t)part->model->base.description->summary.plan_length;
    elk_timing_event event;
    int64_t served_ns = 0;
    for (const char *text = events; elk_wire_read_event(&text, &event);)
        if (event.end_ns > served_ns) served_ns = elk_earlier(event.end_ns, trip_ns);

    const int64_t queued_ns = sent_ns + (trip_ns - served_ns) / 2;
    while (elk_wire_read_event(&events, &event) && event.plan_index < plan_length) {
        event.start_ns = queued_ns + elk_earlier(event.start_ns, served_ns);
        event.end_ns = queued_ns + elk_earlier(event.end_ns, served_ns);
        elk_host->job_record(part->job, event);
    }
}

void elk_part_deliver(const elk_part *part, const elk_decoded *response, int64_t sent_ns)
{
    const Inference__InferParameter *events = find_parameter(
        response, ELK_PARAMETER_EVENTS, INFERENCE__INFER_PARAMETER__CHOICE_STRING_PARAM);
    if (events) record_events(part, events->string_param, sent_ns);
    const elk_tensor_info *outputs = part->model->base.description->outputs;
    for (size_t i = 0; i < response->payload_count; i++)
        elk_payload_copy(&response->payloads[i],
                         (uint8_t *)part->job->outputs[i] + part->first * outputs[i].bytes);
}
