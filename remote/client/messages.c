/* Writes a part's request, and checks and reads its response. Each tensor is copied once on its way
 * out and, unless it comes on a stream, once on its way in. */
#include "client/messages.h"

#include <string.h>

#include "client/host.h"
#include "format/string_copy.h"
#include "wire/contents.h"
#include "wire/descriptions.h"
#include "wire/tensors.h"

enum { MAX_PARAMETERS = 7 };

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

static void add_text(parameter_list *parameters, char *key, const char *text)
{
    Inference__InferParameter *value = add_parameter(parameters, key);
    value->choice_case = INFERENCE__INFER_PARAMETER__CHOICE_STRING_PARAM;
    value->string_param = (char *)text;
}

/* The shapes have been checked here, and the server must not take them for a batch. */
static bool forces_shapes(const elk_job *job)
{
    return job->input_shapes || elk_route_of(job)->is_resized;
}

static bool names_entry_point(const elk_job *job)
{
    return job->description->entry_index != ELK_MAIN_ENTRY;
}

static void choose_parameters(const elk_part *part, parameter_list *parameters)
{
    const elk_job *job = part->job;
    add_switch(parameters,
               job->flags & ELK_REQUEST_PROFILE ? ELK_PARAMETER_PROFILE : ELK_PARAMETER_TIMING);
    if (job->priority) add_integer(parameters, ELK_PARAMETER_PRIORITY, job->priority);
    if (job->flags & ELK_REQUEST_GUARD) add_integer(parameters, ELK_PARAMETER_GUARD, job->prefill);
    if (forces_shapes(job)) add_switch(parameters, ELK_PARAMETER_FORCE_SHAPES);
    if (names_entry_point(job))
        add_text(parameters, ELK_PARAMETER_ENTRY_POINT, job->description->summary.entry_point);
    if (!job->description->summary.stateful) return;

    if (part->model->state == ELK_STATE_INITIAL)
        add_switch(parameters, ELK_PARAMETER_SEQUENCE_START);
    /* A stream has no deadline for each request. */
    if (job->deadline_ns != ELK_FOREVER) {
        const int64_t left_us = (job->deadline_ns - elk_now_ns()) / ELK_MICROSECOND;
        add_integer(parameters, ELK_PARAMETER_TIMEOUT, left_us > 0 ? left_us + 1 : 1);
    }
}

/* The described shape, with the part's items along the first axis. */
static elk_shape stacked_shape(const elk_part *part, const elk_tensor_info *tensor)
{
    elk_shape shape = elk_described_shape(tensor);
    if (part->count > 1) shape.dims[0] = (int32_t)part->count;
    return shape;
}

static bool write_input(const elk_part *part, size_t index, Inference__InferTensor *message,
                        elk_arena *arena, grpc_slice *out_payload)
{
    const elk_job *job = part->job;
    const elk_tensor_info *tensor = &job->description->inputs[index];
    const elk_shape shape =
        job->input_shapes ? job->input_shapes[index] : stacked_shape(part, tensor);
    elk_tensor_view view = {.dtype = tensor->dtype,
                            .rank = shape.rank,
                            .data = (uint8_t *)job->inputs[index] + part->first * tensor->bytes};
    memcpy(view.shape, shape.dims, sizeof view.shape);
    const size_t size = elk_wire_contents_size(&view);
    if (!elk_wire_set_view(message, tensor->name, &view, arena) ||
        !elk_spare_buffer_take(part->model->file->channel->spare_buffer, size, out_payload))
        return false;
    elk_wire_write_contents(&view, GRPC_SLICE_START_PTR(*out_payload));
    return true;
}

elk_status elk_part_write(const elk_part *part, grpc_byte_buffer **out_request)
{
    const elk_served_file *file = part->model->file;
    if (!file->accepts_calls && (forces_shapes(part->job) || names_entry_point(part->job)))
        return elk_refuse_calls(file->channel);
    const size_t count = part->job->description->summary.input_count;
    elk_arena arena = {0};
    parameter_list parameters = {0};
    choose_parameters(part, &parameters);
    Inference__ModelInferRequest request = INFERENCE__MODEL_INFER_REQUEST__INIT;
    request.model_name = (char *)file->id;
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

/* An older server behind the same balancer ignores these parameters, and does not repeat them. */
static bool ran_as_asked(const elk_job *job, const elk_decoded *response)
{
    if (forces_shapes(job) && !find_parameter(response, ELK_PARAMETER_FORCE_SHAPES,
                                              INFERENCE__INFER_PARAMETER__CHOICE_BOOL_PARAM))
        return false;
    if (!names_entry_point(job)) return true;
    const Inference__InferParameter *name = find_parameter(
        response, ELK_PARAMETER_ENTRY_POINT, INFERENCE__INFER_PARAMETER__CHOICE_STRING_PARAM);
    return name && !strcmp(name->string_param, job->description->summary.entry_point);
}

/* False unless the output's name, type and shape are possible, and agree with its bytes. */
static bool read_output(const elk_part *part, const elk_decoded *response, size_t index,
                        elk_shape *out_shape)
{
    const elk_job *job = part->job;
    const elk_tensor_info *tensor = &job->description->outputs[index];
    const Inference__InferTensor *message =
        ((const Inference__ModelInferResponse *)response->message)->outputs[index];
    elk_tensor_view view;
    size_t bytes;
    if (!elk_wire_read_view(message, &view, &bytes) || view.dtype != tensor->dtype ||
        !elk_wire_contents_may_fit(&view, response->payloads[index].size) ||
        strcmp(message->name, tensor->name) != 0)
        return false;
    out_shape->rank = view.rank;
    memcpy(out_shape->dims, view.shape, sizeof view.shape);
    if (job->input_shapes || job->description->summary.has_dynamic_outputs) return true;
    const elk_shape expected = stacked_shape(part, tensor);
    return elk_host->shape_equal(out_shape, &expected);
}

static size_t element_count(const elk_shape *shape)
{
    return elk_shape_product(shape, 0, shape->rank);
}

/* Returns what is wrong with them, as elk_wire_read() does. */
static const char *read_outputs(const elk_part *part, elk_arena *arena, elk_response *response)
{
    const size_t count = part->job->description->summary.output_count;
    const Inference__ModelInferResponse *message = response->decoded.message;
    response->shapes = elk_arena_allocate(arena, count, sizeof(elk_shape));
    response->destinations = elk_arena_allocate(arena, count, sizeof(void *));
    response->strings = elk_arena_allocate(arena, count, sizeof(elk_string *));
    if (!response->shapes || !response->destinations || !response->strings)
        return elk_wire_out_of_memory;
    bool valid = message->n_outputs == count && response->decoded.payload_count == count;
    for (size_t i = 0; valid && i < count; i++)
        valid = read_output(part, &response->decoded, i, &response->shapes[i]);
    const char *problem = valid ? NULL : "does not hold the model's outputs";
    for (size_t i = 0; !problem && i < count; i++) {
        response->strings[i] = NULL;
        if (part->job->description->outputs[i].dtype == ELK_STRING)
            problem = elk_wire_read_strings(&response->decoded.payloads[i],
                                            element_count(&response->shapes[i]), arena,
                                            &response->strings[i]);
    }
    return problem;
}

elk_outcome elk_part_read(const elk_part *part, grpc_byte_buffer *reply, elk_arena *arena,
                          elk_response *out_response)
{
    const elk_channel *channel = part->model->file->channel;
    elk_decoded *decoded = &out_response->decoded;
    const char *refusal = "";
    const char *problem = part->job->description->summary.stateful
                              ? open_envelope(reply, arena, decoded, &refusal)
                              : elk_wire_read(reply, &inference__model_infer_response__descriptor,
                                              ELK_FIELD_RAW_OUTPUTS, arena, decoded);
    out_response->is_refusal = !problem && *refusal;
    if (out_response->is_refusal)
        return elk_rpc_refusal(channel, find_integer(decoded, ELK_PARAMETER_STATUS),
                               find_integer(decoded, ELK_PARAMETER_CODE), refusal);
    if (!problem && !ran_as_asked(part->job, decoded)) return elk_final(elk_refuse_calls(channel));
    if (!problem) problem = read_outputs(part, arena, out_response);
    return elk_final(problem ? elk_rpc_bad_reply(channel, problem) : ELK_OK);
}

/* The server counts from when it queued the request. Its work is put in the middle of the round
 * trip, as if the way there took as long as the way back. */
static void record_events(const elk_part *part, const char *events, int64_t sent_ns)
{
    const int64_t trip_ns = elk_now_ns() - sent_ns;
    const int64_t plan_length = (int64_t)part->job->description->summary.plan_length;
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

static elk_status find_destination(const elk_part *part, size_t index, const elk_shape *shape,
                                   void **out_data)
{
    elk_job *job = part->job;
    if (!job->outputs) return elk_host->job_output(job, index, shape, out_data);
    const elk_tensor_info *output = &job->description->outputs[index];
    /* Such a model's parts have one item. Any other's shapes have been checked. */
    if (job->description->summary.has_dynamic_outputs)
        ELK_TRY(elk_host->check_described_output(output, shape));
    *out_data = (uint8_t *)job->outputs[index] + part->first * output->bytes;
    return ELK_OK;
}

/* Moves their bytes from the response's arena to the request's memory. */
static elk_status keep_strings(elk_job *job, elk_string *strings, size_t count)
{
    char *bytes;
    ELK_TRY(elk_host->job_string_bytes(job, elk_strings_size(strings, count), &bytes));
    elk_strings_move(strings, count, bytes);
    return ELK_OK;
}

elk_status elk_part_deliver(const elk_part *part, const elk_response *response, int64_t sent_ns)
{
    const elk_decoded *decoded = &response->decoded;
    const Inference__InferParameter *events = find_parameter(
        decoded, ELK_PARAMETER_EVENTS, INFERENCE__INFER_PARAMETER__CHOICE_STRING_PARAM);
    if (events) record_events(part, events->string_param, sent_ns);
    for (size_t i = 0; i < decoded->payload_count; i++) {
        const elk_shape *shape = &response->shapes[i];
        ELK_TRY(find_destination(part, i, shape, &response->destinations[i]));
        if (response->strings[i])
            ELK_TRY(keep_strings(part->job, response->strings[i], element_count(shape)));
    }
    for (size_t i = 0; i < decoded->payload_count; i++) {
        if (response->strings[i])
            memcpy(response->destinations[i], response->strings[i],
                   element_count(&response->shapes[i]) * sizeof(elk_string));
        else
            elk_payload_copy(&decoded->payloads[i], response->destinations[i]);
    }
    return ELK_OK;
}
