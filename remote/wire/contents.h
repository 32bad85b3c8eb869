/* A tensor's raw contents. Numbers are as in memory, and each string follows its length. */
#ifndef ELK_WIRE_CONTENTS_H
#define ELK_WIRE_CONTENTS_H

#include "elkhorn/types.h"
#include "wire/decode.h"

enum { ELK_WIRE_LENGTH_BYTES = 4 }; /* of a string's length, which is little-endian */

/* The view's strings, if any, are within ELK_MAX_STRING_BYTES. */
size_t elk_wire_contents_size(const elk_tensor_view *view);
void elk_wire_write_contents(const elk_tensor_view *view, uint8_t *out_contents);

/* Whether contents of this size may be those of the view, whose data is ignored. If so, its
 * elements need at most four times as much memory. */
bool elk_wire_contents_may_fit(const elk_tensor_view *view, size_t size);

/* Copies `count` strings into `arena`. Returns NULL, or what is wrong, as elk_wire_decode() does.
 */
const char *elk_wire_read_strings(const elk_payload *contents, size_t count, elk_arena *arena,
                                  elk_string **out_strings);

#endif
