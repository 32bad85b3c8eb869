/* Copies the bytes that the elements of a string tensor refer to. */
#ifndef ELK_FORMAT_STRING_COPY_H
#define ELK_FORMAT_STRING_COPY_H

#include <string.h>

#include "elkhorn/types.h"

/* Their sizes together, or SIZE_MAX if that overflows. Many may refer to the same bytes, so the sum
 * is not bounded by the memory in use. */
static inline size_t elk_strings_size(const elk_string *strings, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(total, strings[i].size, &total)) return SIZE_MAX;
    return total;
}

/* Copies their bytes to `memory`, which has room for elk_strings_size(), and points them at it. */
static inline void elk_strings_move(elk_string *strings, size_t count, char *memory)
{
    for (size_t i = 0; i < count; i++) {
        if (strings[i].size) memcpy(memory, strings[i].data, strings[i].size);
        strings[i].data = memory;
        memory += strings[i].size;
    }
}

#endif
