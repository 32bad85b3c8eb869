/* Regions: allocations that are released together. */
#include "base/memory.h"

#include <string.h>

/* Each allocation is a block of its own, so that sanitizers see its bounds. */
struct elk_region_block {
    struct elk_region_block *next;
    _Alignas(ELK_ALIGNMENT) unsigned char data[];
};

void *elk_region_allocate(elk_region *region, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) return NULL;
    struct elk_region_block *block = elk_allocate_aligned(sizeof *block + bytes);
    if (!block) return NULL;
    block->next = region->blocks;
    region->blocks = block;
    return block->data;
}

char *elk_region_string(elk_region *region, const char *text, size_t length)
{
    char *copy = elk_region_allocate(region, length + 1, 1);
    if (copy && length) memcpy(copy, text, length);
    return copy;
}

void elk_region_move(elk_region *from, elk_region *to)
{
    while (from->blocks) {
        struct elk_region_block *block = from->blocks;
        from->blocks = block->next;
        block->next = to->blocks;
        to->blocks = block;
    }
}

void elk_region_free(elk_region *region)
{
    while (region->blocks) {
        struct elk_region_block *block = region->blocks;
        region->blocks = block->next;
        elk_free_aligned(block);
    }
}
