/* The walker agrees with protobuf-c on whole messages, however they are cut up or damaged. */
#include "check.h"
#include "wire/decode.h"
#include "wire/protocol.h"

enum { MOST_BYTES = 1024, MOST_TENSORS = 4, ROUNDS = 20000 };

static size_t random_request(uint64_t *seed, uint8_t packed[MOST_BYTES])
{
    uint8_t noise[200];
    for (size_t i = 0; i < sizeof noise; i++) noise[i] = (uint8_t)random_next(seed);
    int64_t shape[] = {1, (int64_t)random_next(seed), -1};
    Inference__InferTensor tensor = INFERENCE__INFER_TENSOR__INIT, *tensors[MOST_TENSORS];
    tensor.name = "image";
    tensor.n_shape = (size_t)random_between(seed, 0, 3);
    tensor.shape = shape;
    ProtobufCBinaryData contents[MOST_TENSORS];
    for (size_t i = 0; i < MOST_TENSORS; i++) {
        tensors[i] = &tensor;
        contents[i] = (ProtobufCBinaryData){(size_t)random_between(seed, 0, 190), noise + i};
    }
    Inference__ModelInferRequest request = INFERENCE__MODEL_INFER_REQUEST__INIT;
    request.model_name = "model";
    request.n_inputs = (size_t)random_between(seed, 0, MOST_TENSORS);
    request.inputs = tensors;
    request.n_raw_input_contents = (size_t)random_between(seed, 0, MOST_TENSORS);
    request.raw_input_contents = contents;
    CHECK(protobuf_c_message_get_packed_size(&request.base) <= MOST_BYTES);
    return protobuf_c_message_pack(&request.base, packed);
}

/* Each piece is an allocation of its own, so that AddressSanitizer sees a read past its end. */
static size_t cut(uint64_t *seed, const uint8_t *data, size_t size, elk_span spans[MOST_BYTES])
{
    size_t count = 0;
    for (const int longest = random_between(seed, 3, 300); size > 0; count++) {
        size_t length = (size_t)random_between(seed, 0, longest);
        if (length > size || count == MOST_BYTES - 1) length = size;
        uint8_t *piece = length ? malloc(length) : NULL;
        if (piece) memcpy(piece, data, length);
        spans[count] = (elk_span){piece, length};
        data += length;
        size -= length;
    }
    return count;
}

static void check_same(const elk_decoded *got, Inference__ModelInferRequest *wanted)
{
    CHECK_EQUAL(got->payload_count, wanted->n_raw_input_contents);
    for (size_t i = 0; i < got->payload_count; i++) {
        uint8_t copy[MOST_BYTES];
        const ProtobufCBinaryData raw = wanted->raw_input_contents[i];
        CHECK_EQUAL(got->payloads[i].size, raw.len);
        elk_payload_copy(&got->payloads[i], copy);
        CHECK(raw.len == 0 || memcmp(copy, raw.data, raw.len) == 0);
    }
    Inference__ModelInferRequest rest = *wanted;
    rest.n_raw_input_contents = 0;
    uint8_t got_bytes[10 * MOST_BYTES], wanted_bytes[10 * MOST_BYTES];
    const size_t size = protobuf_c_message_pack(&rest.base, wanted_bytes);
    CHECK_EQUAL(protobuf_c_message_pack(got->message, got_bytes), size);
    CHECK(memcmp(got_bytes, wanted_bytes, size) == 0);
}

/* Whether the walker accepted the message. */
static bool compare(uint64_t *seed, const uint8_t *packed, size_t size)
{
    elk_span spans[MOST_BYTES];
    const size_t count = cut(seed, packed, size, spans);
    elk_arena arena = {0};
    elk_decoded decoded;
    const bool accepted =
        !elk_wire_decode(spans, count, &inference__model_infer_request__descriptor,
                         ELK_FIELD_RAW_INPUTS, &arena, &decoded);
    Inference__ModelInferRequest *whole =
        inference__model_infer_request__unpack(NULL, size, packed);
    if (accepted && whole) check_same(&decoded, whole);
    inference__model_infer_request__free_unpacked(whole, NULL);
    elk_arena_free(&arena);
    for (size_t i = 0; i < count; i++) free((void *)spans[i].data);
    return accepted;
}

static void test_pieces_read_as_the_whole(void)
{
    uint64_t seed = 1;
    uint8_t packed[MOST_BYTES];
    for (int round = 0; round < ROUNDS; round++)
        CHECK(compare(&seed, packed, random_request(&seed, packed)));
}

static void test_damage_is_refused_or_read_as_protobuf_c_reads_it(void)
{
    uint64_t seed = 2;
    uint8_t packed[MOST_BYTES];
    int accepted = 0;
    for (int round = 0; round < ROUNDS; round++) {
        int size = (int)random_request(&seed, packed);
        if (round % 4 == 0) size = random_between(&seed, 1, size);
        for (int i = 0; i < 3; i++)
            packed[random_between(&seed, 0, size - 1)] = (uint8_t)random_next(&seed);
        accepted += compare(&seed, packed, (size_t)size);
    }
    CHECK(accepted > ROUNDS / 10 && accepted < ROUNDS * 9 / 10);
}

static void test_empty_entries_cannot_multiply_into_much_memory(void)
{
    enum { ENTRIES = ELK_WIRE_MAX_FIELDS, BYTES = 2 * ENTRIES };
    static uint8_t message[BYTES];
    for (size_t i = 0; i < ENTRIES; i++) message[2 * i] = 5 << 3 | 2; /* `inputs` */
    elk_arena arena = {0};
    elk_decoded decoded;
    CHECK(elk_wire_decode(&(elk_span){message, BYTES}, 1,
                          &inference__model_infer_request__descriptor, 0, &arena, &decoded));
    CHECK(arena.size < 20 * (size_t)BYTES);
    elk_arena_free(&arena);
}

int main(void)
{
    RUN(test_pieces_read_as_the_whole);
    RUN(test_damage_is_refused_or_read_as_protobuf_c_reads_it);
    RUN(test_empty_entries_cannot_multiply_into_much_memory);
    return 0;
}
