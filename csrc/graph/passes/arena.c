/* Placing the largest block first, each at the lowest offset that is free for its lifetime.
 *
 * Low offsets are so used again and again, and stay in the cache. */
#include "graph/passes/arena.h"

/* Blocks that are all in use together would take quadratic time. Once this many pairs have been
 * looked at, the smaller blocks that are left get memory of their own. */
enum { PAIR_ALLOWANCE = 1 << 18, PAIRS_PER_BLOCK = 32 };

/* Entries are ordered by their first step, and the middle one of a range is the root of its tree.
 */
typedef struct entry {
    elk_arena_block *block;
    bool is_placed;
    size_t free_from; /* the step after the last at which a placed block of its tree is in use */
} entry;

typedef struct span {
    uint64_t start, end;
} span;

typedef struct packer {
    entry *entries;
    size_t count;
    span *taken; /* by the placed blocks that are in use with the one at hand */
    size_t taken_count;
} packer;

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int earlier_first(const void *left, const void *right)
{
    return COMPARE(((const entry *)left)->block->first, ((const entry *)right)->block->first);
}

static int larger_first(const void *left, const void *right)
{
    const entry *a = *(entry *const *)left, *b = *(entry *const *)right;
    if (a->block->bytes != b->block->bytes) return COMPARE(b->block->bytes, a->block->bytes);
    return COMPARE(a, b);
}

static int lower_first(const void *left, const void *right)
{
    return COMPARE(((const span *)left)->start, ((const span *)right)->start);
}

static uint64_t end_of(const elk_arena_block *block)
{
    return (block->offset + block->bytes + ELK_ALIGNMENT - 1) / ELK_ALIGNMENT * ELK_ALIGNMENT;
}

static void find_taken(packer *pack, const elk_arena_block *block, size_t low, size_t high)
{
    if (low == high) return;
    const size_t middle = (low + high) / 2;
    const entry *root = &pack->entries[middle];
    if (root->free_from <= block->first) return;
    find_taken(pack, block, low, middle);
    if (root->block->first > block->last) return;
    if (root->is_placed && root->block->last >= block->first)
        pack->taken[pack->taken_count++] = (span){root->block->offset, end_of(root->block)};
    find_taken(pack, block, middle + 1, high);
}

static void mark_placed(const packer *pack, entry *placed)
{
    for (size_t low = 0, high = pack->count; !placed->is_placed;) {
        const size_t middle = (low + high) / 2;
        entry *root = &pack->entries[middle];
        root->free_from = elk_max_size(root->free_from, placed->block->last + 1);
        if (placed == root)
            placed->is_placed = true;
        else if (placed < root)
            high = middle;
        else
            low = middle + 1;
    }
}

static void place(packer *pack, entry *next)
{
    elk_arena_block *block = next->block;
    pack->taken_count = 0;
    find_taken(pack, block, 0, pack->count);
    qsort(pack->taken, pack->taken_count, sizeof(span), lower_first);
    block->offset = 0;
    for (size_t i = 0; i < pack->taken_count && pack->taken[i].start < end_of(block); i++)
        if (pack->taken[i].end > block->offset) block->offset = pack->taken[i].end;
    mark_placed(pack, next);
}

elk_status elk_arena_pack(elk_arena_block *const *blocks, size_t count, elk_region *temporary,
                          uint64_t *out_bytes)
{
    packer pack = {.entries = elk_region_allocate(temporary, count, sizeof(entry)),
                   .count = count,
                   .taken = elk_region_allocate(temporary, count, sizeof(span))};
    entry **by_size = elk_region_allocate(temporary, count, sizeof(entry *));
    if (!pack.entries || !pack.taken || !by_size) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        pack.entries[i].block = blocks[i];
        by_size[i] = &pack.entries[i];
    }
    qsort(pack.entries, count, sizeof(entry), earlier_first);
    qsort(by_size, count, sizeof(entry *), larger_first);

    uint64_t total = 0;
    for (size_t i = 0, pairs = 0; i < count; i++) {
        elk_arena_block *block = by_size[i]->block;
        if (pairs < PAIR_ALLOWANCE + count * PAIRS_PER_BLOCK) {
            place(&pack, by_size[i]);
            pairs += pack.taken_count;
        } else {
            block->offset = total;
        }
        if (end_of(block) > total) total = end_of(block);
    }
    *out_bytes = total;
    return ELK_OK;
}
