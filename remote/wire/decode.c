/* Walks the top-level fields of a protobuf message that lies in several pieces. */
#include "wire/decode.h"

#include <string.h>

/* What protobuf-c may allocate for a message. An empty entry of two bytes becomes a struct of a
 * hundred, so the bound cannot be left to the message's size. */
enum { UNPACKED_BASE = 1 << 20, UNPACKED_PER_BYTE = 16, UNPACKED_MOST = 64 << 20 };

enum { MAX_VARINT_BYTES = 10 };

const char elk_wire_out_of_memory[] = "cannot be read for lack of memory";
static const char cut_short[] = "is cut short";

/* A cursor is the payload that is still to be read. */
static void advance(elk_payload *cursor, size_t bytes, uint8_t *destination)
{
    cursor->size -= bytes;
    while (bytes) {
        const size_t here = cursor->span->size - cursor->offset;
        if (here == 0) {
            cursor->span++;
            cursor->offset = 0;
            continue;
        }
        const size_t step = bytes < here ? bytes : here;
        if (destination) {
            memcpy(destination, cursor->span->data + cursor->offset, step);
            destination += step;
        }
        cursor->offset += step;
        bytes -= step;
    }
}

void elk_payload_copy(const elk_payload *payload, void *destination)
{
    elk_payload cursor = *payload;
    advance(&cursor, cursor.size, destination);
}

static const char *read_varint(elk_payload *cursor, uint64_t *out_value)
{
    *out_value = 0;
    for (int i = 0; i < MAX_VARINT_BYTES; i++) {
        if (cursor->size == 0) return cut_short;
        uint8_t byte;
        advance(cursor, 1, &byte);
        *out_value |= (uint64_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80) return NULL;
    }
    return "has an overlong number";
}

typedef struct field {
    elk_payload whole, content;
    bool is_payload;
} field;

static const char *read_field(elk_payload *cursor, uint32_t payload_field, field *out_field)
{
    out_field->whole = *cursor;
    uint64_t tag, number, length = 0;
    const char *problem = read_varint(cursor, &tag);
    if (problem) return problem;
    if (tag >> 3 == 0 || tag > UINT32_MAX) return "has an invalid field number";
    switch (tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT: problem = read_varint(cursor, &number); break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED: problem = read_varint(cursor, &length); break;
    case PROTOBUF_C_WIRE_TYPE_64BIT: length = 8; break;
    case PROTOBUF_C_WIRE_TYPE_32BIT: length = 4; break;
    default: return "has a field of unknown type";
    }
    if (problem) return problem;
    if (length > cursor->size) return cut_short;

    out_field->is_payload = tag >> 3 == payload_field;
    if (out_field->is_payload && (tag & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        return "has a number where a tensor's bytes belong";
    out_field->content = (elk_payload){cursor->span, cursor->offset, (size_t)length};
    advance(cursor, (size_t)length, NULL);
    out_field->whole.size -= cursor->size;
    return NULL;
}

/* A message in two parts. While the arrays are NULL, split() only measures. */
typedef struct parts {
    elk_payload *payloads;
    uint8_t *rest;
    size_t payload_count, rest_size;
} parts;

static const char *split(elk_payload cursor, uint32_t payload_field, parts *found)
{
    found->payload_count = found->rest_size = 0;
    for (size_t count = 0; cursor.size; count++) {
        if (count == ELK_WIRE_MAX_FIELDS) return "has too many fields";
        field next;
        const char *problem = read_field(&cursor, payload_field, &next);
        if (problem) return problem;
        if (next.is_payload) {
            if (found->payloads) found->payloads[found->payload_count] = next.content;
            found->payload_count++;
        } else {
            if (found->rest) elk_payload_copy(&next.whole, found->rest + found->rest_size);
            found->rest_size += next.whole.size;
        }
    }
    return NULL;
}

static void *allocate(void *arena, size_t size)
{
    return elk_arena_allocate(arena, 1, size);
}

static void keep(void *arena, void *memory)
{
    (void)arena;
    (void)memory;
}

static void *unpack(const parts *found, const ProtobufCMessageDescriptor *type, elk_arena *arena)
{
    const size_t size = found->rest_size;
    const size_t growth =
        size < UNPACKED_MOST / UNPACKED_PER_BYTE ? size * UNPACKED_PER_BYTE : UNPACKED_MOST;
    ProtobufCAllocator allocator = {.alloc = allocate, .free = keep, .allocator_data = arena};
    arena->limit = arena->size + UNPACKED_BASE + (growth > size ? growth : size);
    void *message = protobuf_c_message_unpack(type, &allocator, size, found->rest);
    arena->limit = 0;
    return message;
}

const char *elk_wire_decode(const elk_span *spans, size_t span_count,
                            const ProtobufCMessageDescriptor *type, uint32_t payload_field,
                            elk_arena *arena, elk_decoded *out_decoded)
{
    elk_payload whole = {.span = spans};
    for (size_t i = 0; i < span_count; i++) whole.size += spans[i].size;

    parts found = {0};
    const char *problem = split(whole, payload_field, &found);
    if (problem) return problem;
    found.payloads = elk_arena_allocate(arena, found.payload_count, sizeof *found.payloads);
    found.rest = elk_arena_allocate(arena, found.rest_size, 1);
    if (!found.payloads || !found.rest) return elk_wire_out_of_memory;
    split(whole, payload_field, &found);

    void *message = unpack(&found, type, arena);
    if (!message && arena->starved) return elk_wire_out_of_memory;
    if (!message)
        return arena->exceeded ? "needs too much memory to unpack" : "is not of the expected type";
    *out_decoded = (elk_decoded){message, found.payloads, found.payload_count};
    return NULL;
}
