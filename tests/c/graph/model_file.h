/* Reading a whole file into a block of exactly its size, so that sanitizers see its end. */
#ifndef ELK_TESTS_GRAPH_MODEL_FILE_H
#define ELK_TESTS_GRAPH_MODEL_FILE_H

#include "check.h"

/* Release with free(). */
static inline uint8_t *read_whole_file(const char *path, size_t *out_size)
{
    FILE *file = fopen(path, "rb");
    CHECK(file && fseek(file, 0, SEEK_END) == 0);
    const long size = ftell(file);
    CHECK(size > 0 && fseek(file, 0, SEEK_SET) == 0);
    uint8_t *data = malloc((size_t)size);
    CHECK(data && fread(data, (size_t)size, 1, file) == 1);
    fclose(file);
    *out_size = (size_t)size;
    return data;
}

#endif
