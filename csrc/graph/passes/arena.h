/* Packing blocks of memory with known lifetimes into one small arena. */
#ifndef ELK_GRAPH_PASSES_ARENA_H
#define ELK_GRAPH_PASSES_ARENA_H

#include "base/memory.h"

typedef struct elk_arena_block {
    uint64_t bytes;
    size_t first, last; /* the steps during which it is in use, inclusive */
    uint64_t offset;    /* the result; a multiple of ELK_ALIGNMENT */
} elk_arena_block;

/* Sets the offsets, so that blocks that are in use together do not overlap, and gives the total
 * size. */
elk_status elk_arena_pack(elk_arena_block *const *blocks, size_t count, elk_region *temporary,
                          uint64_t *out_bytes);

#endif
