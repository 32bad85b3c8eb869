/* Bounds-checked, alignment-free, little-endian access to untrusted bytes.
 *
 * A bad access yields zero or nothing and marks the reader, so that a parser can read a whole
 * structure and check `damage` once. */
#ifndef ELK_FORMAT_FLAT_READER_H
#define ELK_FORMAT_FLAT_READER_H

#include <string.h>

#include "elkhorn/types.h"

typedef enum elk_damage {
    ELK_DAMAGE_NONE = 0,
    ELK_DAMAGE_PAST_END,  /* something lies beyond the last byte, as in a truncated file */
    ELK_DAMAGE_MALFORMED, /* anything else */
} elk_damage;

/* Starts as {.data = ..., .size = ...}. For one thread at a time. */
typedef struct elk_reader {
    const uint8_t *data;
    size_t size;
    elk_damage damage; /* the first that was met */
} elk_reader;

/* Part of a reader's bytes. `data` is NULL if it is absent, and may have any alignment. */
typedef struct elk_bytes {
    const uint8_t *data;
    size_t size;
} elk_bytes;

static inline void elk_reader_mark(elk_reader *reader, elk_damage damage)
{
    if (reader->damage == ELK_DAMAGE_NONE) reader->damage = damage;
}

static inline elk_bytes elk_reader_bytes(elk_reader *reader, uint64_t position, uint64_t size)
{
    if (position <= reader->size && size <= reader->size - position && reader->data)
        return (elk_bytes){reader->data + position, (size_t)size};
    elk_reader_mark(reader, ELK_DAMAGE_PAST_END);
    return (elk_bytes){0};
}

/* `width` is 1, 2, 4 or 8 bytes. */
static inline uint64_t elk_reader_unsigned(elk_reader *reader, uint64_t position, size_t width)
{
    const elk_bytes bytes = elk_reader_bytes(reader, position, width);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++) value |= (uint64_t)bytes.data[i] << (8 * i);
    return value;
}

static inline int64_t elk_reader_signed(elk_reader *reader, uint64_t position, size_t width)
{
    const uint64_t sign = UINT64_C(1) << (8 * width - 1);
    return (int64_t)((elk_reader_unsigned(reader, position, width) ^ sign) - sign);
}

static inline float elk_reader_float(elk_reader *reader, uint64_t position)
{
    const uint32_t bits = (uint32_t)elk_reader_unsigned(reader, position, sizeof bits);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline bool elk_bytes_equal(elk_bytes bytes, const char *text)
{
    return bytes.size == strlen(text) && (bytes.size == 0 || !memcmp(bytes.data, text, bytes.size));
}

#endif
