/* Allocation. Everything returned is zeroed; NULL means no memory or an overflowing size. */
#ifndef ELK_BASE_MEMORY_H
#define ELK_BASE_MEMORY_H

#include <stdlib.h>

#include "base/os/pages.h"
#include "base/status.h"

static inline size_t elk_round_up(size_t value, size_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

static inline size_t elk_divide_up(size_t value, size_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline size_t elk_min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t elk_max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* Allocations that end together, such as all that a model needs after load. Starts as {0}. */
typedef struct elk_region {
    struct elk_region_block *blocks;
} elk_region;

/* Aligned to ELK_ALIGNMENT, and not NULL for 0 bytes. Lives until elk_region_free(). */
void *elk_region_allocate(elk_region *region, size_t count, size_t size);

/* A NUL-terminated copy of `length` bytes. */
char *elk_region_string(elk_region *region, const char *text, size_t length);

/* Leaves `from` empty; what it held now lives as long as `to`. */
void elk_region_move(elk_region *from, elk_region *to);

void elk_region_free(elk_region *region);

#endif
