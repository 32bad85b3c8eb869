/* Memory that another process can map, given its descriptor. */
#ifndef ELK_BASE_OS_SHARED_MEMORY_H
#define ELK_BASE_OS_SHARED_MEMORY_H

#include "base/status.h"

typedef struct elk_shared_memory {
    int descriptor;
    void *data; /* starts on a page */
    size_t bytes;
} elk_shared_memory;

/* Zeroed, and of a size that no process can change. */
elk_status elk_shared_memory_create(size_t bytes, elk_shared_memory *out_memory);

/* Maps the first `bytes` of exported memory. The caller keeps `descriptor`. */
elk_status elk_shared_memory_import(int descriptor, size_t bytes, elk_shared_memory *out_memory);

/* Gives a new descriptor, which the caller closes. */
elk_status elk_shared_memory_export(const elk_shared_memory *memory, int *out_descriptor);

void elk_shared_memory_release(elk_shared_memory *memory);

#endif
