/* Reading FlatBuffers. Damage marks the reader (see reader.h) and reads as absent.
 *
 * A `field` is the id in the schema. Every field of an absent table is absent, and an absent vector
 * is empty. Many references may share one object, so bound what you allocate for them. */
#ifndef ELK_FORMAT_FLAT_FLATBUFFER_H
#define ELK_FORMAT_FLAT_FLATBUFFER_H

#include "format/flat/reader.h"

/* The size of an element in a vector of tables or strings. */
enum { ELK_REFERENCE_BYTES = 4 };

typedef struct elk_table {
    elk_reader *reader; /* NULL if the table is absent */
    size_t position, vtable, vtable_bytes;
} elk_table;

/* All `count` elements lie inside the reader's bytes. */
typedef struct elk_vector {
    elk_reader *reader; /* NULL if the vector is absent */
    size_t position, count, element_bytes;
} elk_vector;

/* Whether bytes 4 to 7 are the four characters of `identifier`. */
bool elk_flatbuffer_has_identifier(const void *data, size_t size, const char *identifier);

elk_table elk_flatbuffer_root(elk_reader *reader);

/* The table that an earlier reader of the same bytes found at `position`. */
elk_table elk_flatbuffer_table_at(elk_reader *reader, size_t position);

bool elk_table_has(elk_table table, int field);

/* Where the field is stored among the reader's bytes, or 0 if it is absent. */
size_t elk_table_field_position(elk_table table, int field);

/* `fallback` is the schema's default. A union is two fields: a uint8 type, then a table. */
bool elk_table_bool(elk_table table, int field, bool fallback);
int8_t elk_table_int8(elk_table table, int field, int8_t fallback);
uint8_t elk_table_uint8(elk_table table, int field, uint8_t fallback);
int16_t elk_table_int16(elk_table table, int field, int16_t fallback);
int32_t elk_table_int32(elk_table table, int field, int32_t fallback);
uint32_t elk_table_uint32(elk_table table, int field, uint32_t fallback);
int64_t elk_table_int64(elk_table table, int field, int64_t fallback);
uint64_t elk_table_uint64(elk_table table, int field, uint64_t fallback);
float elk_table_float(elk_table table, int field, float fallback);

elk_table elk_table_child(elk_table table, int field);
elk_vector elk_table_vector(elk_table table, int field, size_t element_bytes);

/* A string, without its terminator, or a vector of bytes. */
elk_bytes elk_table_bytes(elk_table table, int field);

/* The signed integer of `width` bytes that lies `offset` bytes into an inline struct, or 0. */
int64_t elk_table_struct_member(elk_table table, int field, size_t offset, size_t width);

/* An index out of range is damage. Integers are signed and as wide as the vector's elements. */
int64_t elk_vector_integer(elk_vector vector, size_t index);
float elk_vector_float(elk_vector vector, size_t index);
elk_table elk_vector_table(elk_vector vector, size_t index);
elk_bytes elk_vector_bytes(elk_vector vector, size_t index);

#endif
