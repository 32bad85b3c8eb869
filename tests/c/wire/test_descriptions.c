/* Descriptions and tensors survive the wire, and impossible ones are refused. */
#include "check.h"
#include "format/description.h"
#include "wire/decode.h"
#include "wire/descriptions.h"
#include "wire/tensors.h"

static elk_tensor_info audio(const char *name)
{
    return (elk_tensor_info){.name = name,
                             .tensor_name = "audio:0",
                             .role = "",
                             .dtype = ELK_INT16,
                             .rank = 2,
                             .shape = {1, 160},
                             .shape_signature = {1, -1}};
}

static const Elkhorn__V1__ModelDescription *send_model(const elk_description *model,
                                                       elk_arena *arena)
{
    Elkhorn__V1__ModelDescription sent = ELKHORN__V1__MODEL_DESCRIPTION__INIT;
    elk_wire_write_model(model, arena, &sent);
    sent.entry_points[0]->max_batch = 5;
    uint8_t *packed = elk_arena_allocate(arena, protobuf_c_message_get_packed_size(&sent.base), 1);
    CHECK(!arena->exceeded);
    const elk_span span = {packed, protobuf_c_message_pack(&sent.base, packed)};
    elk_decoded decoded;
    CHECK(!elk_wire_decode(&span, 1, sent.base.descriptor, 0, arena, &decoded));
    return decoded.message;
}

static void test_an_entry_point_arrives_with_its_own_names_and_flags(void)
{
    elk_tensor_info in_model = audio("audio:0"), in_entry = audio("samples");
    elk_description model, entry;
    elk_description_init(&model);
    model.summary.stateful = true;
    model.summary.input_count = 1;
    entry = model;
    model.inputs = &in_model;
    model.summary.needs_shapes = true;
    model.summary.entry_point_count = 1;
    model.entry_points = &entry;
    entry.inputs = &in_entry;
    entry.summary.entry_point = "encode";
    entry.summary.subgraph = 3;
    entry.summary.has_dynamic_outputs = true;

    elk_arena arena = {0};
    const Elkhorn__V1__ModelDescription *received = send_model(&model, &arena);
    elk_summary summary;
    CHECK(elk_wire_read_summary(received, &summary));
    CHECK(summary.entry_point_count == 1 && !*summary.entry_point && summary.subgraph == 0);
    CHECK(summary.needs_shapes && !summary.has_dynamic_outputs);

    const Elkhorn__V1__ModelDescription encode = elk_wire_entry_point(received, 0);
    CHECK(elk_wire_read_summary(&encode, &summary) && encode.max_batch == 5);
    CHECK(summary.entry_point_count == 0 && !strcmp(summary.entry_point, "encode"));
    CHECK(summary.subgraph == 3 && summary.stateful);
    CHECK(!summary.needs_shapes && summary.has_dynamic_outputs);
    elk_tensor_info tensor;
    CHECK(elk_wire_read_tensor(encode.inputs[0], &tensor));
    CHECK(!strcmp(tensor.name, "samples") && !strcmp(tensor.tensor_name, "audio:0"));
    CHECK(tensor.shape[1] == 160 && tensor.shape_signature[0] == 1 &&
          tensor.shape_signature[1] == -1);
    elk_arena_free(&arena);
}

static bool reads_signature(int32_t *signature, size_t rank, elk_tensor_info *out_tensor)
{
    Elkhorn__V1__Tensor message = ELKHORN__V1__TENSOR__INIT;
    message.name = "x";
    message.n_shape = 2;
    message.shape = (int32_t[]){1, 4};
    message.n_shape_signature = rank;
    message.shape_signature = signature;
    return elk_wire_read_tensor(&message, out_tensor);
}

static void test_an_older_servers_tensor_is_fixed_at_its_shape(void)
{
    elk_tensor_info tensor;
    CHECK(reads_signature(NULL, 0, &tensor));
    CHECK(tensor.shape_signature[0] == 1 && tensor.shape_signature[1] == 4);
    CHECK(!strcmp(tensor.tensor_name, "x"));
}

static void test_a_signature_must_agree_with_its_shape(void)
{
    elk_tensor_info tensor;
    CHECK(reads_signature((int32_t[]){-1, 4}, 2, &tensor));
    CHECK(!reads_signature((int32_t[]){-1}, 1, &tensor));
    CHECK(!reads_signature((int32_t[]){-1, 4, 1}, 3, &tensor));
    CHECK(!reads_signature((int32_t[]){-2, 4}, 2, &tensor));
    CHECK(!reads_signature((int32_t[]){-1, 5}, 2, &tensor));
}

/* -1 if it is refused. */
static int64_t bytes_of(char *datatype, int64_t *shape, size_t rank)
{
    Inference__InferTensor message = INFERENCE__INFER_TENSOR__INIT;
    message.datatype = datatype;
    message.n_shape = rank;
    message.shape = shape;
    elk_tensor_view view;
    size_t bytes;
    return elk_wire_read_view(&message, &view, &bytes) ? (int64_t)bytes : -1;
}

static void test_a_view_has_a_known_type_and_a_size_that_fits(void)
{
    CHECK(bytes_of("INT64", NULL, 0) == 8);
    CHECK(bytes_of("FP16", (int64_t[]){3, 5}, 2) == 30);
    CHECK(bytes_of("FP32", (int64_t[]){3, 0, 5}, 3) == 0);
    CHECK(bytes_of("UINT8", (int64_t[]){INT32_MAX}, 1) == INT32_MAX);
    CHECK(bytes_of("INT16", (int64_t[]){1 << 30}, 1) == -1);
    CHECK(bytes_of("UINT8", (int64_t[]){0, 1 << 16, 1 << 16}, 3) == -1);
    CHECK(bytes_of("UINT8", (int64_t[]){2, INT64_MAX}, 2) == -1);
    CHECK(bytes_of("UINT8", (int64_t[]){-1}, 1) == -1);
    CHECK(bytes_of("UINT8", (int64_t[ELK_MAX_RANK + 1]){0}, ELK_MAX_RANK + 1) == -1);
    CHECK(bytes_of("FP128", NULL, 0) == -1);
}

int main(void)
{
    RUN(test_an_entry_point_arrives_with_its_own_names_and_flags);
    RUN(test_an_older_servers_tensor_is_fixed_at_its_shape);
    RUN(test_a_signature_must_agree_with_its_shape);
    RUN(test_a_view_has_a_known_type_and_a_size_that_fits);
    return 0;
}
