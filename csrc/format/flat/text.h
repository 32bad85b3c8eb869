/* Names from untrusted files, made safe to print. */
#ifndef ELK_FORMAT_FLAT_TEXT_H
#define ELK_FORMAT_FLAT_TEXT_H

#include "base/memory.h"
#include "format/flat/reader.h"

/* A NUL-terminated copy, with '?' for each control character and each byte that is not valid
 * UTF-8. NULL if there is no memory. */
char *elk_text_copy(elk_region *region, elk_bytes text);

#endif
