/* Aligned allocation and regions. */
#include "base/memory.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MANY_PAGES_BYTES = 32 << 10, HUGE_PAGE_BYTES = 2 << 20 };

/* Each allocation is a block of its own, so that sanitizers see its bounds. */
struct elk_region_block {
    struct elk_region_block *next;
    _Alignas(ELK_ALIGNMENT) unsigned char data[];
};

/* Taking a fault on each new page would be most of the time that a model takes to load. These are
 * only hints, which an older kernel refuses. */
static void map_at_once(uint8_t *memory, size_t bytes)
{
    if (bytes >= HUGE_PAGE_BYTES) madvise(memory, bytes - bytes % HUGE_PAGE_BYTES, MADV_HUGEPAGE);
#ifdef MADV_POPULATE_WRITE
    const size_t before = (uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);
    madvise(memory - before, before + bytes, MADV_POPULATE_WRITE);
#endif
}

void *elk_allocate_aligned(size_t bytes)
{
    /* A huge page costs far less to map than the small ones that nearly fill it. A large model has
     * many allocations above this size, and their waste would add up. */
    const size_t spare = -bytes % HUGE_PAGE_BYTES;
    if (spare <= bytes / 4 && bytes < (size_t)2 * HUGE_PAGE_BYTES) bytes += spare;
    const size_t alignment = bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : ELK_ALIGNMENT;
    void *memory;
    if (posix_memalign(&memory, alignment, bytes ? bytes : 1) != 0) return NULL;
    if (bytes >= MANY_PAGES_BYTES) map_at_once(memory, bytes);
    return memset(memory, 0, bytes);
}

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
        free(block);
    }
}
