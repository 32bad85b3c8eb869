/* Placing the largest block first, each at the lowest offset that is free for its lifetime.
 *
 * Low offsets are so used again and again, and stay in the cache. */
#include "graph/arena.h"

/* The search takes quadratic time, so any smaller blocks after these get memory of their own. */
enum { MAX_SHARING_BLOCKS = 1 << 13 };

static int larger_first(const void *left, const void *right)
{
    const elk_arena_block *a = *(elk_arena_block *const *)left;
    const elk_arena_block *b = *(elk_arena_block *const *)right;
    if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

static uint64_t end_of(const elk_arena_block *block)
{
    return (block->offset + block->bytes + ELK_ALIGNMENT - 1) / ELK_ALIGNMENT * ELK_ALIGNMENT;
}

/* `placed` is ordered by offset, and stays so with `block` added. */
static void place(elk_arena_block **placed, size_t count, elk_arena_block *block)
{
    block->offset = 0;
    for (size_t i = 0; i < count && placed[i]->offset < end_of(block); i++) {
        const elk_arena_block *other = placed[i];
        if (other->first <= block->last && block->first <= other->last &&
            end_of(other) > block->offset)
            block->offset = end_of(other);
    }
    for (; count > 0 && placed[count - 1]->offset > block->offset; count--)
        placed[count] = placed[count - 1];
    placed[count] = block;
}

uint64_t elk_arena_pack(elk_arena_block **blocks, size_t count)
{
    qsort(blocks, count, sizeof(elk_arena_block *), larger_first);
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        elk_arena_block *block = blocks[i];
        if (i < MAX_SHARING_BLOCKS)
            place(blocks, i, block);
        else
            block->offset = total;
        if (end_of(block) > total) total = end_of(block);
    }
    return total;
}
