/* Following the offsets of a FlatBuffer. Position 0 holds the root offset, so it means "absent". */
#include "format/flat/flatbuffer.h"

enum { VTABLE_ENTRY_BYTES = 2, VTABLE_HEADER_BYTES = 4, LENGTH_BYTES = 4, IDENTIFIER_BYTES = 4 };

/* Where the reference stored at `position` points. */
static size_t follow(elk_reader *reader, size_t position)
{
    const uint64_t offset = elk_reader_unsigned(reader, position, ELK_REFERENCE_BYTES);
    if (offset == 0 || offset > INT32_MAX) {
        elk_reader_mark(reader, ELK_DAMAGE_MALFORMED);
        return 0;
    }
    return elk_reader_bytes(reader, position, offset).data ? position + (size_t)offset : 0;
}

size_t elk_table_field_position(elk_table table, int field)
{
    const size_t entry = VTABLE_HEADER_BYTES + (size_t)field * VTABLE_ENTRY_BYTES;
    if (!table.reader || entry + VTABLE_ENTRY_BYTES > table.vtable_bytes) return 0;
    const size_t offset =
        elk_reader_unsigned(table.reader, table.vtable + entry, VTABLE_ENTRY_BYTES);
    return offset ? table.position + offset : 0;
}

static size_t field_target(elk_table table, int field)
{
    const size_t position = elk_table_field_position(table, field);
    return position ? follow(table.reader, position) : 0;
}

static elk_vector vector_at(elk_reader *reader, size_t position, size_t element_bytes)
{
    if (!position) return (elk_vector){0};
    const uint64_t count = elk_reader_unsigned(reader, position, LENGTH_BYTES);
    if (!elk_reader_bytes(reader, position, LENGTH_BYTES + count * element_bytes).data)
        return (elk_vector){0};
    return (elk_vector){reader, position + LENGTH_BYTES, (size_t)count, element_bytes};
}

static elk_bytes bytes_at(elk_reader *reader, size_t position)
{
    const elk_vector vector = vector_at(reader, position, 1);
    return vector.reader ? (elk_bytes){reader->data + vector.position, vector.count}
                         : (elk_bytes){0};
}

bool elk_flatbuffer_has_identifier(const void *data, size_t size, const char *identifier)
{
    return size >= ELK_REFERENCE_BYTES + IDENTIFIER_BYTES &&
           !memcmp((const uint8_t *)data + ELK_REFERENCE_BYTES, identifier, IDENTIFIER_BYTES);
}

elk_table elk_flatbuffer_root(elk_reader *reader)
{
    return elk_flatbuffer_table_at(reader, follow(reader, 0));
}

elk_table elk_flatbuffer_table_at(elk_reader *reader, size_t position)
{
    if (!position || !elk_reader_bytes(reader, position, ELK_REFERENCE_BYTES).data)
        return (elk_table){0};
    const int64_t vtable =
        (int64_t)position - elk_reader_signed(reader, position, ELK_REFERENCE_BYTES);
    const size_t bytes =
        vtable < 0 ? 0 : elk_reader_unsigned(reader, (uint64_t)vtable, VTABLE_ENTRY_BYTES);
    if (bytes < VTABLE_HEADER_BYTES) {
        elk_reader_mark(reader, ELK_DAMAGE_MALFORMED);
        return (elk_table){0};
    }
    /* Checking the table's own size shows truncation even in a field that nobody reads. */
    const uint64_t table_bytes =
        elk_reader_unsigned(reader, (uint64_t)vtable + VTABLE_ENTRY_BYTES, VTABLE_ENTRY_BYTES);
    if (!elk_reader_bytes(reader, (uint64_t)vtable, bytes).data ||
        !elk_reader_bytes(reader, position, table_bytes).data)
        return (elk_table){0};
    return (elk_table){reader, position, (size_t)vtable, bytes};
}

bool elk_table_has(elk_table table, int field)
{
    return elk_table_field_position(table, field) != 0;
}

static int64_t integer_field(elk_table table, int field, size_t width, int64_t fallback)
{
    const size_t position = elk_table_field_position(table, field);
    return position ? elk_reader_signed(table.reader, position, width) : fallback;
}

bool elk_table_bool(elk_table table, int field, bool fallback)
{
    return integer_field(table, field, 1, fallback) != 0;
}

int8_t elk_table_int8(elk_table table, int field, int8_t fallback)
{
    return (int8_t)integer_field(table, field, sizeof fallback, fallback);
}

uint8_t elk_table_uint8(elk_table table, int field, uint8_t fallback)
{
    return (uint8_t)integer_field(table, field, sizeof fallback, fallback);
}

int16_t elk_table_int16(elk_table table, int field, int16_t fallback)
{
    return (int16_t)integer_field(table, field, sizeof fallback, fallback);
}

int32_t elk_table_int32(elk_table table, int field, int32_t fallback)
{
    return (int32_t)integer_field(table, field, sizeof fallback, fallback);
}

uint32_t elk_table_uint32(elk_table table, int field, uint32_t fallback)
{
    return (uint32_t)integer_field(table, field, sizeof fallback, fallback);
}

int64_t elk_table_int64(elk_table table, int field, int64_t fallback)
{
    return integer_field(table, field, sizeof fallback, fallback);
}

uint64_t elk_table_uint64(elk_table table, int field, uint64_t fallback)
{
    return (uint64_t)integer_field(table, field, sizeof fallback, (int64_t)fallback);
}

float elk_table_float(elk_table table, int field, float fallback)
{
    const size_t position = elk_table_field_position(table, field);
    return position ? elk_reader_float(table.reader, position) : fallback;
}

elk_table elk_table_child(elk_table table, int field)
{
    return elk_flatbuffer_table_at(table.reader, field_target(table, field));
}

elk_vector elk_table_vector(elk_table table, int field, size_t element_bytes)
{
    return vector_at(table.reader, field_target(table, field), element_bytes);
}

elk_bytes elk_table_bytes(elk_table table, int field)
{
    return bytes_at(table.reader, field_target(table, field));
}

int64_t elk_table_struct_member(elk_table table, int field, size_t offset, size_t width)
{
    const size_t position = elk_table_field_position(table, field);
    return position ? elk_reader_signed(table.reader, position + offset, width) : 0;
}

static size_t element_position(elk_vector vector, size_t index)
{
    if (index < vector.count) return vector.position + index * vector.element_bytes;
    if (vector.reader) elk_reader_mark(vector.reader, ELK_DAMAGE_MALFORMED);
    return 0;
}

static size_t element_target(elk_vector vector, size_t index)
{
    const size_t position = element_position(vector, index);
    return position ? follow(vector.reader, position) : 0;
}

int64_t elk_vector_integer(elk_vector vector, size_t index)
{
    const size_t position = element_position(vector, index);
    return position ? elk_reader_signed(vector.reader, position, vector.element_bytes) : 0;
}

float elk_vector_float(elk_vector vector, size_t index)
{
    const size_t position = element_position(vector, index);
    return position ? elk_reader_float(vector.reader, position) : 0;
}

elk_table elk_vector_table(elk_vector vector, size_t index)
{
    return elk_flatbuffer_table_at(vector.reader, element_target(vector, index));
}

elk_bytes elk_vector_bytes(elk_vector vector, size_t index)
{
    return bytes_at(vector.reader, element_target(vector, index));
}
