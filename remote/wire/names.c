/* Hashes and random bytes, in hex. */
#include "wire/names.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

void elk_wire_model_id(const void *model, size_t size, char out_id[ELK_MODEL_ID_BYTES])
{
    const size_t prefix = strlen(ELK_MODEL_ID_PREFIX);
    uint8_t hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, model, size);
    memcpy(out_id, ELK_MODEL_ID_PREFIX, prefix + 1);
    sodium_bin2hex(out_id + prefix, ELK_MODEL_ID_BYTES - prefix, hash, sizeof hash);
}

void elk_wire_upload_id(ProtobufCBinaryData model, ProtobufCBinaryData twin, bool pattern_outputs,
                        char out_id[ELK_MODEL_ID_BYTES])
{
    elk_wire_model_id(model.data, model.len, out_id);
    if (!twin.len && !pattern_outputs) return;
    char twin_id[ELK_MODEL_ID_BYTES], both[2 * ELK_MODEL_ID_BYTES + 2];
    elk_wire_model_id(twin.data, twin.len, twin_id);
    snprintf(both, sizeof both, "%s %s %d", out_id, twin_id, pattern_outputs);
    elk_wire_model_id(both, strlen(both), out_id);
}

void elk_wire_random_name(char out_name[ELK_RANDOM_NAME_BYTES])
{
    uint8_t bytes[ELK_RANDOM_NAME_BYTES / 2];
    randombytes_buf(bytes, sizeof bytes);
    sodium_bin2hex(out_name, ELK_RANDOM_NAME_BYTES, bytes, sizeof bytes);
}
