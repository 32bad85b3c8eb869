/* Reading files. */
#ifndef ELK_BASE_OS_FILE_H
#define ELK_BASE_OS_FILE_H

#include "base/status.h"

/* Reads the regular file `path` into aligned memory that the caller releases with free(); a NUL
 * follows the content. ELK_FILE_ERROR, with errno set, if it cannot be read or exceeds `limit`.
 * It is a copy, not a mapping: a mapped file that someone truncates kills its reader. */
elk_status elk_read_file(const char *path, size_t limit, uint8_t **out_data, size_t *out_size);

typedef struct elk_line {
    char text[32];
} elk_line;

/* The start of a file's first line, such as a value in sysfs; "" if it cannot be read. */
elk_line elk_read_line(const char *path);

#endif
