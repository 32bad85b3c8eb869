/* Builds the messages that answer a ModelInferRequest. */
#include "server/inference/replies.h"

#include <stdlib.h>

#include "wire/contents.h"
#include "wire/descriptions.h"
#include "wire/tensors.h"

typedef Inference__ModelInferResponse__ParametersEntry parameter_entry;

enum { MAX_PARAMETERS = 3 };

/* A response, with room for its parameters. */
struct response {
    Inference__ModelInferResponse message;
    parameter_entry entries[MAX_PARAMETERS], *list[MAX_PARAMETERS];
    Inference__InferParameter values[MAX_PARAMETERS];
};

static void begin_response(struct response *response, const struct inference *inference)
{
    inference__model_infer_response__init(&response->message);
    response->message.id = (char *)inference->id;
    response->message.parameters = response->list;
}

static Inference__InferParameter *add_parameter(struct response *response, char *key,
                                                Inference__InferParameter__ChoiceCase type)
{
    const size_t i = response->message.n_parameters++;
    inference__model_infer_response__parameters_entry__init(&response->entries[i]);
    inference__infer_parameter__init(&response->values[i]);
    response->list[i] = &response->entries[i];
    response->entries[i].key = key;
    response->entries[i].value = &response->values[i];
    response->values[i].choice_case = type;
    return &response->values[i];
}

static void add_text(struct response *response, char *key, const char *text)
{
    add_parameter(response, key, INFERENCE__INFER_PARAMETER__CHOICE_STRING_PARAM)->string_param =
        (char *)text;
}

static void add_integer(struct response *response, char *key, int64_t number)
{
    add_parameter(response, key, INFERENCE__INFER_PARAMETER__CHOICE_INT64_PARAM)->int64_param =
        number;
}

static bool describe_outputs(struct inference *inference, Inference__ModelInferResponse *message)
{
    const struct operands *operands = &inference->operands;
    message->n_outputs = operands->output_count;
    message->outputs = elk_arena_messages(&inference->arena, &inference__infer_tensor__descriptor,
                                          operands->output_count);
    for (size_t i = 0; message->outputs && i < operands->output_count; i++) {
        const size_t index = operands->output_order[i];
        elk_wire_set_view(message->outputs[i],
                          elk_description_output(inference->entry->description, index)->name,
                          elk_request_output(inference->request, index), &inference->arena);
    }
    return !inference->arena.exceeded;
}

static void release_request(void *request)
{
    elk_request_release(request);
}

/* A slice of numbers keeps the request, which owns them. False if there is no memory. */
static bool slice_output(elk_request *request, size_t index, grpc_slice *out_slice)
{
    const elk_tensor_view *view = elk_request_output(request, index);
    const size_t bytes = elk_wire_contents_size(view);
    if (bytes == 0) {
        *out_slice = grpc_empty_slice();
    } else if (view->dtype == ELK_STRING) {
        uint8_t *contents = malloc(bytes);
        if (!contents) return false;
        elk_wire_write_contents(view, contents);
        *out_slice = grpc_slice_new(contents, bytes, free);
    } else {
        elk_request_retain(request);
        *out_slice = grpc_slice_new_with_user_data(view->data, bytes, release_request, request);
    }
    return true;
}

grpc_byte_buffer *reply_write_success(struct inference *inference, uint32_t envelope_field)
{
    struct response response;
    begin_response(&response, inference);
    response.message.model_name = (char *)inference->model_name;
    response.message.model_version = MODEL_VERSION;
    const char *entry_point = inference->entry->summary->entry_point;
    if (*entry_point) add_text(&response, ELK_PARAMETER_ENTRY_POINT, entry_point);
    if (inference->parameters.flags & ELK_REQUEST_FORCE_SHAPES)
        add_parameter(&response, ELK_PARAMETER_FORCE_SHAPES,
                      INFERENCE__INFER_PARAMETER__CHOICE_BOOL_PARAM)
            ->bool_param = true;
    if (inference->parameters.wants_events && inference->request) {
        const char *events = elk_wire_write_events(inference->request, &inference->arena);
        if (!events) return NULL;
        add_text(&response, ELK_PARAMETER_EVENTS, events);
    }

    const size_t count = inference->operands.output_count;
    grpc_slice *payloads = elk_arena_allocate(&inference->arena, count, sizeof *payloads);
    if (!payloads || !describe_outputs(inference, &response.message)) return NULL;
    const size_t *order = inference->operands.output_order;
    size_t made = 0;
    while (made < count && slice_output(inference->request, order[made], &payloads[made])) made++;
    const elk_outgoing outgoing = {&response.message.base, ELK_FIELD_RAW_OUTPUTS, payloads, count,
                                   envelope_field};
    grpc_byte_buffer *reply = made == count ? elk_wire_write(&outgoing) : NULL;
    while (made > 0) grpc_slice_unref(payloads[--made]);
    return reply;
}

grpc_byte_buffer *reply_write_stream_failure(struct inference *inference)
{
    struct response response;
    begin_response(&response, inference);
    add_integer(&response, ELK_PARAMETER_STATUS, inference->problem.status);
    add_integer(&response, ELK_PARAMETER_CODE, inference->problem.code);
    Inference__ModelStreamInferResponse reply = INFERENCE__MODEL_STREAM_INFER_RESPONSE__INIT;
    reply.error_message = inference->problem.message;
    reply.infer_response = &response.message;
    return elk_wire_write(&(elk_outgoing){.message = &reply.base});
}
