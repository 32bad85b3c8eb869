/* Converts messages to and from gRPC's byte buffers, with no extra copy of a tensor. */
#ifndef ELK_WIRE_TRANSPORT_H
#define ELK_WIRE_TRANSPORT_H

#include <grpc/byte_buffer.h>
#include <grpc/slice.h>

#include "wire/decode.h"

/* elk_wire_decode() on a received buffer, which must outlive the payloads. */
const char *elk_wire_read(grpc_byte_buffer *buffer, const ProtobufCMessageDescriptor *type,
                          uint32_t payload_field, elk_arena *arena, elk_decoded *out_decoded);

/* Uninitialised bytes, aligned for any type, that stay at one address. False if there is no
 * memory, where gRPC's own allocation would abort. */
bool elk_wire_allocate_slice(size_t size, grpc_slice *out_slice);

typedef struct elk_outgoing {
    const ProtobufCMessage *message;

    /* Sent as further occurrences of the message's bytes field `payload_field`. The buffer takes
     * references of its own. */
    uint32_t payload_field;
    const grpc_slice *payloads;
    size_t payload_count;

    /* If not 0, all of the above is sent as this field of an outer message. */
    uint32_t envelope_field;
} elk_outgoing;

/* A buffer that the caller destroys, or NULL if there is no memory. */
grpc_byte_buffer *elk_wire_write(const elk_outgoing *outgoing);

#endif
