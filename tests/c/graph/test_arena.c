/* The arena keeps blocks apart while they are in use, and shares memory when they are not. */
#include "check.h"
#include "graph/passes/arena.h"

enum { MANY = 10000 };

static elk_arena_block blocks[MANY];

static uint64_t pack(size_t count)
{
    static elk_arena_block *pointers[MANY];
    for (size_t i = 0; i < count; i++) pointers[i] = &blocks[i];
    elk_region temporary = {0};
    uint64_t total;
    CHECK_OK(elk_arena_pack(pointers, count, &temporary, &total));
    elk_region_free(&temporary);
    return total;
}

static void check_random_blocks(uint64_t seed, size_t count, int longest_life)
{
    for (size_t i = 0; i < count; i++) {
        const size_t first = (size_t)random_between(&seed, 0, (int)count);
        blocks[i] = (elk_arena_block){(uint64_t)random_between(&seed, 1, 5000), first,
                                      first + (size_t)random_between(&seed, 0, longest_life), 0};
    }
    const uint64_t total = pack(count);
    for (const elk_arena_block *a = blocks; a < blocks + count; a++) {
        CHECK(a->offset % ELK_ALIGNMENT == 0 && a->offset + a->bytes <= total);
        for (const elk_arena_block *b = blocks; b < a; b++)
            CHECK(a->last < b->first || b->last < a->first || a->offset + a->bytes <= b->offset ||
                  b->offset + b->bytes <= a->offset);
    }
}

static void test_blocks_in_use_together_never_overlap(void)
{
    for (uint64_t seed = 1; seed < 100; seed++) check_random_blocks(seed, seed, 9);
    check_random_blocks(0, MANY, 9);
    check_random_blocks(0, 3000, 3000); /* too many pairs to look at */
}

static void test_a_chain_needs_room_for_only_two_links(void)
{
    for (size_t i = 0; i < MANY; i++) blocks[i] = (elk_arena_block){1024, i, i + 1, 0};
    CHECK_EQUAL(pack(MANY), 2048);
}

int main(void)
{
    RUN(test_blocks_in_use_together_never_overlap);
    RUN(test_a_chain_needs_room_for_only_two_links);
    return 0;
}
