/* Following the offsets of a FlexBuffer, which count backwards from where they are stored. */
#include "format/flat/flexbuffer.h"

enum {
    TYPE_NULL = 0,
    TYPE_INT = 1,
    TYPE_UINT = 2,
    TYPE_FLOAT = 3,
    TYPE_STRING = 5,
    TYPE_INDIRECT_INT = 6,
    TYPE_INDIRECT_FLOAT = 8,
    TYPE_MAP = 9,
    TYPE_VECTOR = 10,
    TYPE_VECTOR_INT = 11,    /* then unsigned, float, key and string */
    TYPE_VECTOR_INT2 = 16,   /* then unsigned and float, and the same for lengths 3 and 4 */
    TYPE_VECTOR_FLOAT4 = 24, /* the last of those */
    TYPE_BLOB = 25,
    TYPE_BOOL = 26,
    TYPE_VECTOR_BOOL = 36,
};

static const elk_flex absent = {0};

static elk_flex malformed(elk_reader *reader)
{
    elk_reader_mark(reader, ELK_DAMAGE_MALFORMED);
    return absent;
}

static bool is_width(uint64_t width)
{
    return width == 1 || width == 2 || width == 4 || width == 8;
}

/* An offset to before the first byte gives a position that no read accepts. */
static uint64_t follow(elk_reader *reader, uint64_t position, size_t width)
{
    const uint64_t offset = elk_reader_unsigned(reader, position, width);
    if (offset <= position) return position - offset;
    malformed(reader);
    return UINT64_MAX / 2;
}

static uint64_t target(elk_flex value)
{
    return follow(value.reader, value.position, value.width);
}

static elk_flex unpack(elk_reader *reader, size_t position, size_t width, uint8_t packed_type)
{
    if (packed_type >> 2 == TYPE_NULL) return absent;
    return (elk_flex){reader, position, packed_type >> 2, (uint8_t)width, 1 << (packed_type & 3)};
}

elk_flex elk_flex_root(elk_reader *reader)
{
    if (reader->size < 3) return malformed(reader);
    const size_t width = reader->data[reader->size - 1];
    if (!is_width(width) || width > reader->size - 2) return malformed(reader);
    return unpack(reader, reader->size - 2 - width, width, reader->data[reader->size - 2]);
}

/* Looks through an indirect number, and takes a boolean as an unsigned one. */
static elk_flex as_number(elk_flex value)
{
    if (!value.reader) return absent;
    if (value.type >= TYPE_INDIRECT_INT && value.type <= TYPE_INDIRECT_FLOAT) {
        value.position = (size_t)target(value);
        value.width = value.target_width;
        value.type -= TYPE_INDIRECT_INT - TYPE_INT;
    }
    if (value.type == TYPE_BOOL) value.type = TYPE_UINT;
    if (value.type > TYPE_FLOAT || (value.type == TYPE_FLOAT && value.width < sizeof(float)))
        return malformed(value.reader);
    return value;
}

double elk_flex_real(elk_flex value, double fallback)
{
    value = as_number(value);
    if (!value.reader) return fallback;
    if (value.type == TYPE_INT)
        return (double)elk_reader_signed(value.reader, value.position, value.width);
    const uint64_t bits = elk_reader_unsigned(value.reader, value.position, value.width);
    if (value.type == TYPE_UINT) return (double)bits;
    if (value.width == sizeof(float)) return elk_reader_float(value.reader, value.position);
    double real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

int64_t elk_flex_integer(elk_flex value, int64_t fallback)
{
    value = as_number(value);
    if (!value.reader) return fallback;
    if (value.type == TYPE_INT) return elk_reader_signed(value.reader, value.position, value.width);
    if (value.type == TYPE_UINT) {
        const uint64_t whole = elk_reader_unsigned(value.reader, value.position, value.width);
        if (whole <= INT64_MAX) return (int64_t)whole;
    } else {
        const double real = elk_flex_real(value, 0);
        if (real >= -0x1p63 && real < 0x1p63) return (int64_t)real;
    }
    malformed(value.reader);
    return fallback;
}

static uint64_t stored_length(elk_flex value)
{
    return elk_reader_unsigned(value.reader, target(value) - value.target_width,
                               value.target_width);
}

elk_bytes elk_flex_bytes(elk_flex value)
{
    if (!value.reader) return (elk_bytes){0};
    if (value.type == TYPE_STRING || value.type == TYPE_BLOB)
        return elk_reader_bytes(value.reader, target(value), stored_length(value));
    malformed(value.reader);
    return (elk_bytes){0};
}

static bool has_fixed_length(elk_flex vector)
{
    return vector.type >= TYPE_VECTOR_INT2 && vector.type <= TYPE_VECTOR_FLOAT4;
}

size_t elk_flex_length(elk_flex vector)
{
    if (!vector.reader) return 0;
    const bool is_vector = vector.type == TYPE_VECTOR_BOOL ||
                           (vector.type >= TYPE_MAP && vector.type <= TYPE_VECTOR_FLOAT4);
    const uint64_t length = has_fixed_length(vector) ? 2 + (vector.type - TYPE_VECTOR_INT2) / 3U
                                                     : stored_length(vector);
    if (!is_vector || length > vector.reader->size) {
        malformed(vector.reader);
        return 0;
    }
    const elk_bytes bytes =
        elk_reader_bytes(vector.reader, target(vector), length * vector.target_width);
    return bytes.data ? (size_t)length : 0;
}

elk_flex elk_flex_element(elk_flex vector, size_t index)
{
    if (!vector.reader) return absent;
    const size_t length = elk_flex_length(vector), width = vector.target_width;
    if (index >= length) return malformed(vector.reader);
    const size_t start = (size_t)target(vector), position = start + index * width;
    if (vector.type == TYPE_MAP || vector.type == TYPE_VECTOR) {
        const uint64_t packed_type =
            elk_reader_unsigned(vector.reader, start + length * width + index, 1);
        return unpack(vector.reader, position, width, (uint8_t)packed_type);
    }
    const int type = vector.type == TYPE_VECTOR_BOOL ? TYPE_BOOL
                     : has_fixed_length(vector) ? TYPE_INT + (vector.type - TYPE_VECTOR_INT2) % 3
                                                : TYPE_INT + (vector.type - TYPE_VECTOR_INT);
    return (elk_flex){vector.reader, position, (uint8_t)type, (uint8_t)width, (uint8_t)width};
}

elk_flex elk_flex_lookup(elk_flex map, const char *key)
{
    elk_reader *reader = map.reader;
    if (!reader) return absent;
    const size_t length = elk_flex_length(map), width = map.target_width;
    const uint64_t values = target(map);
    if (map.type != TYPE_MAP || values < 3 * width) return malformed(reader);
    const uint64_t keys = follow(reader, values - 3 * width, width);
    const uint64_t key_width = elk_reader_unsigned(reader, values - 2 * width, width);
    if (!is_width(key_width)) return malformed(reader);

    const size_t key_bytes = strlen(key) + 1;
    for (size_t i = 0; i < length; i++) {
        const uint64_t name = follow(reader, keys + i * key_width, (size_t)key_width);
        if (name >= reader->size) return malformed(reader);
        if (key_bytes <= reader->size - name && !memcmp(reader->data + name, key, key_bytes))
            return elk_flex_element(map, i);
    }
    return absent;
}
