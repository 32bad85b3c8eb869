/* Reading FlexBuffers, the schema-less format of custom operators' options.
 *
 * Damage, and a value of a kind that was not asked for, mark the reader (see reader.h). A null
 * value is absent: it gives the fallback, no bytes or no elements. */
#ifndef ELK_FORMAT_FLAT_FLEXBUFFER_H
#define ELK_FORMAT_FLAT_FLEXBUFFER_H

#include "format/flat/reader.h"

typedef struct elk_flex {
    elk_reader *reader; /* NULL if the value is absent */
    size_t position;    /* of the value, or of the offset to it */
    uint8_t type;
    uint8_t width;        /* of what lies at `position` */
    uint8_t target_width; /* of what the offset points to */
} elk_flex;

elk_flex elk_flex_root(elk_reader *reader);

/* Absent if `map` lacks the key. Takes time in proportion to the map's length. */
elk_flex elk_flex_lookup(elk_flex map, const char *key);

/* Both take any number or boolean. An integer is truncated, and must fit. */
int64_t elk_flex_integer(elk_flex value, int64_t fallback);
double elk_flex_real(elk_flex value, double fallback);

/* A string, without its terminator, or a blob. */
elk_bytes elk_flex_bytes(elk_flex value);

/* For a vector of any kind, or the values of a map. An index out of range is damage. */
size_t elk_flex_length(elk_flex vector);
elk_flex elk_flex_element(elk_flex vector, size_t index);

#endif
