/* A message decodes alike in one piece and in many, within the memory that decode.h promises.
 *
 * An input is the number of a type, the length of the pieces, and the message. */
#include "base/memory.h"
#include "target.h"
#include "wire/contents.h"
#include "wire/decode.h"
#include "wire/descriptions.h"
#include "wire/tensors.h"

static const struct {
    const ProtobufCMessageDescriptor *type;
    uint32_t payload_field;
} kinds[] = {
    {&inference__model_infer_request__descriptor, ELK_FIELD_RAW_INPUTS},
    {&inference__model_infer_response__descriptor, ELK_FIELD_RAW_OUTPUTS},
    {&inference__repository_model_request__descriptor, 0},
    {&elkhorn__v1__upload_request__descriptor, 0},
    {&elkhorn__v1__model_description__descriptor, 0},
    {&elkhorn__v1__server_description__descriptor, 0},
    {&elkhorn__v1__describe_call_request__descriptor, 0},
};

static void read_tensors(Elkhorn__V1__Tensor **messages, size_t count)
{
    elk_tensor_info tensor;
    for (size_t i = 0; i < count; i++) {
        if (!elk_wire_read_tensor(messages[i], &tensor)) continue;
        CHECK(tensor.bytes <= INT32_MAX && tensor.tensor_name);
        for (int32_t axis = 0; axis < tensor.rank; axis++)
            CHECK(tensor.shape_signature[axis] == -1 ||
                  tensor.shape_signature[axis] == tensor.shape[axis]);
    }
}

static void read_graph(const Elkhorn__V1__ModelDescription *model)
{
    elk_summary summary;
    elk_plan_entry entry;
    elk_wire_read_summary(model, &summary);
    read_tensors(model->inputs, model->n_inputs);
    read_tensors(model->outputs, model->n_outputs);
    for (size_t i = 0; i < model->n_plan; i++) elk_wire_read_plan_entry(model->plan[i], &entry);
}

static void read_model(const Elkhorn__V1__ModelDescription *model)
{
    read_graph(model);
    for (size_t i = 0; i < model->n_entry_points; i++) {
        const Elkhorn__V1__ModelDescription entry = elk_wire_entry_point(model, i);
        read_graph(&entry);
    }
}

/* Strings that are accepted are written back as the same bytes. */
static void read_strings(elk_tensor_view view, const elk_payload *contents)
{
    elk_arena arena = {0};
    elk_string *strings;
    if (!elk_wire_read_strings(contents, elk_wire_view_count(&view), &arena, &strings)) {
        view.data = strings;
        CHECK(elk_wire_contents_may_fit(&view, contents->size));
        CHECK_EQUAL(elk_wire_contents_size(&view), contents->size);
        uint8_t *given = malloc(contents->size + 1), *written = malloc(contents->size + 1);
        CHECK(given && written);
        elk_payload_copy(contents, given);
        elk_wire_write_contents(&view, written);
        CHECK(memcmp(given, written, contents->size) == 0);
        free(written);
        free(given);
    }
    CHECK(arena.size <= (1 << 20) + 6 * contents->size);
    elk_arena_free(&arena);
}

static void read_views(const elk_decoded *decoded, Inference__InferTensor **messages, size_t count)
{
    elk_tensor_view view;
    size_t bytes;
    for (size_t i = 0; i < count; i++) {
        if (!elk_wire_read_view(messages[i], &view, &bytes)) continue;
        CHECK(bytes <= INT32_MAX && (size_t)view.rank == messages[i]->n_shape);
        for (int32_t axis = 0; axis < view.rank; axis++)
            CHECK(view.shape[axis] >= 0 && view.shape[axis] == messages[i]->shape[axis]);
        if (view.dtype == ELK_STRING && i < decoded->payload_count)
            read_strings(view, &decoded->payloads[i]);
    }
}

static void read_request(const elk_decoded *decoded)
{
    const Inference__ModelInferRequest *request = decoded->message;
    read_views(decoded, request->inputs, request->n_inputs);
}

static void read_response(const elk_decoded *decoded)
{
    const Inference__ModelInferResponse *response = decoded->message;
    read_views(decoded, response->outputs, response->n_outputs);
    for (size_t i = 0; i < response->n_parameters; i++) {
        const Inference__InferParameter *value = response->parameters[i]->value;
        if (!value || value->choice_case != INFERENCE__INFER_PARAMETER__CHOICE_STRING_PARAM)
            continue;
        const char *text = value->string_param;
        for (elk_timing_event event; elk_wire_read_event(&text, &event);)
            CHECK(event.start_ns <= event.end_ns);
    }
}

static void read_devices(const Elkhorn__V1__ServerDescription *server)
{
    elk_device_info info;
    for (size_t i = 0; i < server->n_devices; i++) elk_wire_read_device(server->devices[i], &info);
}

/* Reads it as its receiver would, and returns a hash of its payloads. */
static uint64_t digest(const elk_decoded *decoded)
{
    const ProtobufCMessageDescriptor *type = ((ProtobufCMessage *)decoded->message)->descriptor;
    if (type == &elkhorn__v1__model_description__descriptor) read_model(decoded->message);
    if (type == &inference__model_infer_response__descriptor) read_response(decoded);
    if (type == &inference__model_infer_request__descriptor) read_request(decoded);
    if (type == &elkhorn__v1__server_description__descriptor) read_devices(decoded->message);
    uint64_t hash = 0;
    for (size_t i = 0; i < decoded->payload_count; i++) {
        const size_t size = decoded->payloads[i].size;
        uint8_t *bytes = malloc(size + !size);
        CHECK(bytes);
        elk_payload_copy(&decoded->payloads[i], bytes);
        hash = 31 * hash + hash_of(bytes, size);
        free(bytes);
    }
    return hash;
}

/* Every fourth piece is empty. Returns a hash of the outcome. */
static uint64_t decode(size_t kind, const uint8_t *message, size_t size, size_t piece)
{
    elk_span *spans = calloc(2 * (size / piece + 1), sizeof *spans);
    CHECK(spans);
    size_t count = 0;
    for (size_t at = 0; at < size; at += spans[count++].size) {
        const size_t length = count % 4 == 3 ? 0 : elk_min_size(piece, size - at);
        spans[count] = (elk_span){exact_copy(message + at, length), length};
    }
    elk_arena arena = {0};
    elk_decoded decoded;
    const char *problem = elk_wire_decode(spans, count, kinds[kind].type, kinds[kind].payload_field,
                                          &arena, &decoded);
    CHECK(arena.size <= (2 << 20) + 32 * size);
    const uint64_t hash =
        problem ? hash_of((const uint8_t *)problem, strlen(problem)) : digest(&decoded);
    elk_arena_free(&arena);
    for (size_t i = 0; i < count; i++) free((void *)spans[i].data);
    free(spans);
    return hash;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2) return 0;
    const size_t kind = data[0] % ELK_COUNT_OF(kinds);
    CHECK(decode(kind, data + 2, size - 2, size) == decode(kind, data + 2, size - 2, data[1] + 1));
    return 0;
}
