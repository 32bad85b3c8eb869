/* Decodes an untrusted protobuf message without copying its tensors.
 *
 * protobuf-c needs a message in one piece and copies every field. So the top-level fields are
 * walked here: those that hold tensors ("payloads") are only located, and protobuf-c gets the rest.
 */
#ifndef ELK_WIRE_DECODE_H
#define ELK_WIRE_DECODE_H

#include "wire/arena.h"

enum { ELK_WIRE_MAX_FIELDS = 1 << 18 }; /* at the top level of one message */

/* One of the pieces in which a message arrived. */
typedef struct elk_span {
    const uint8_t *data;
    size_t size;
} elk_span;

/* `size` bytes that start at `offset` in `*span` and run on through the spans after it. */
typedef struct elk_payload {
    const elk_span *span;
    size_t offset, size;
} elk_payload;

typedef struct elk_decoded {
    void *message; /* of the type asked for. The value of a map entry may be NULL. */
    elk_payload *payloads;
    size_t payload_count;
} elk_decoded;

/* The one problem that is not the message's fault. Compare by address. */
extern const char elk_wire_out_of_memory[];

/* Returns NULL, or what is wrong with the message, such as "is cut short". Each occurrence of the
 * bytes field `payload_field` (0 for none) becomes a payload, valid as long as `spans` and their
 * bytes. All else is put in `arena`, which grows by at most twice the message's size and 65 MiB. */
const char *elk_wire_decode(const elk_span *spans, size_t span_count,
                            const ProtobufCMessageDescriptor *type, uint32_t payload_field,
                            elk_arena *arena, elk_decoded *out_decoded);

void elk_payload_copy(const elk_payload *payload, void *destination);

#endif
