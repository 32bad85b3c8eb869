/* Reads and assembles gRPC byte buffers slice by slice. */
#include "wire/transport.h"

#include <grpc/slice_buffer.h>
#include <stdlib.h>

const char *elk_wire_read(grpc_byte_buffer *buffer, const ProtobufCMessageDescriptor *type,
                          uint32_t payload_field, elk_arena *arena, elk_decoded *out_decoded)
{
    if (buffer->data.raw.compression != GRPC_COMPRESS_NONE) return "is compressed";
    const grpc_slice_buffer *pieces = &buffer->data.raw.slice_buffer;
    elk_span *spans = elk_arena_allocate(arena, pieces->count, sizeof *spans);
    if (!spans) return elk_wire_out_of_memory;
    for (size_t i = 0; i < pieces->count; i++)
        spans[i] = (elk_span){GRPC_SLICE_START_PTR(pieces->slices[i]),
                              GRPC_SLICE_LENGTH(pieces->slices[i])};
    return elk_wire_decode(spans, pieces->count, type, payload_field, arena, out_decoded);
}

bool elk_wire_allocate_slice(size_t size, grpc_slice *out_slice)
{
    void *data = malloc(size ? size : 1);
    if (data) *out_slice = grpc_slice_new(data, size, free);
    return data != NULL;
}

/* The tag and length that precede a field's bytes. */
typedef struct prefix {
    char bytes[16];
    size_t size;
} prefix;

static void append_varint(prefix *to, uint64_t value)
{
    for (; value >= 0x80; value >>= 7) to->bytes[to->size++] = (char)(value | 0x80);
    to->bytes[to->size++] = (char)value;
}

static prefix prefix_of(uint32_t field, size_t length)
{
    prefix made = {0};
    append_varint(&made, field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    append_varint(&made, length);
    return made;
}

static void add_prefix(grpc_slice_buffer *pieces, uint32_t field, size_t length)
{
    const prefix made = prefix_of(field, length);
    grpc_slice_buffer_add(pieces, grpc_slice_from_copied_buffer(made.bytes, made.size));
}

static size_t payload_bytes(const elk_outgoing *outgoing)
{
    size_t total = 0;
    for (size_t i = 0; i < outgoing->payload_count; i++) {
        const size_t length = GRPC_SLICE_LENGTH(outgoing->payloads[i]);
        total += prefix_of(outgoing->payload_field, length).size + length;
    }
    return total;
}

grpc_byte_buffer *elk_wire_write(const elk_outgoing *outgoing)
{
    const size_t size = protobuf_c_message_get_packed_size(outgoing->message);
    grpc_slice packed;
    if (!elk_wire_allocate_slice(size, &packed)) return NULL;
    protobuf_c_message_pack(outgoing->message, GRPC_SLICE_START_PTR(packed));

    grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(NULL, 0);
    grpc_slice_buffer *pieces = &buffer->data.raw.slice_buffer;
    if (outgoing->envelope_field)
        add_prefix(pieces, outgoing->envelope_field, size + payload_bytes(outgoing));
    grpc_slice_buffer_add(pieces, packed);
    for (size_t i = 0; i < outgoing->payload_count; i++) {
        add_prefix(pieces, outgoing->payload_field, GRPC_SLICE_LENGTH(outgoing->payloads[i]));
        grpc_slice_buffer_add(pieces, grpc_slice_ref(outgoing->payloads[i]));
    }
    return buffer;
}
