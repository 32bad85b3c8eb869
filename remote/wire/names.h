/* Makes a model's id from the hash of its file, and random names for clients and servers. */
#ifndef ELK_WIRE_NAMES_H
#define ELK_WIRE_NAMES_H

#include <stdbool.h>

#include "wire/protocol.h"

enum { ELK_RANDOM_NAME_BYTES = 33 };

/* "sha256:" and the hash of `size` bytes. */
void elk_wire_model_id(const void *model, size_t size, char out_id[ELK_MODEL_ID_BYTES]);

/* The same, unless there is a twin or a pattern: what a simulator answers depends on those too. */
void elk_wire_upload_id(ProtobufCBinaryData model, ProtobufCBinaryData twin, bool pattern_outputs,
                        char out_id[ELK_MODEL_ID_BYTES]);

void elk_wire_random_name(char out_name[ELK_RANDOM_NAME_BYTES]);

#endif
