/* FarmHash's Fingerprint64, an algorithm by Geoff Pike. It has a method for each range of sizes. */
#include "graph/operators/lookup/fingerprint.h"

#include <string.h>

#define PRIME_0 UINT64_C(0xc3a5c85c97cb3127)
#define PRIME_1 UINT64_C(0xb492b66fbe98f273)
#define PRIME_2 UINT64_C(0x9ae16a3b2f90404f)

enum { BLOCK_BYTES = 64 };

/* Up to eight bytes, little-endian. */
static uint64_t load(const uint8_t *from, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, from, size);
    return value;
}

static uint64_t word(const uint8_t *from, int index)
{
    return load(from + (ptrdiff_t)index * 8, 8);
}

static uint64_t rotate_right(uint64_t value, int bits)
{
    return value >> bits | value << (64 - bits);
}

static uint64_t fold(uint64_t value)
{
    return value ^ value >> 47;
}

static uint64_t mix_two(uint64_t first, uint64_t second, uint64_t factor)
{
    return fold((second ^ fold((first ^ second) * factor)) * factor) * factor;
}

/* Four words as two. */
typedef struct word_pair {
    uint64_t low, high;
} word_pair;

static word_pair mix_four(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t salt)
{
    return (word_pair){rotate_right(a + b, 43) + rotate_right(c, 30) + d,
                       a + rotate_right(b + salt, 18) + c};
}

static uint64_t of_one_block(const uint8_t *data, size_t size)
{
    const uint8_t *end = data + size;
    const uint64_t factor = PRIME_2 + 2 * (uint64_t)size;
    if (size < 8) return mix_two(size + (load(data, 4) << 3), load(end - 4, 4), factor);
    if (size <= 16) {
        const uint64_t head = word(data, 0) + PRIME_2, tail = word(end, -1);
        return mix_two(rotate_right(tail, 37) * factor + head,
                       (rotate_right(head, 25) + tail) * factor, factor);
    }
    const uint64_t head = word(data, 0) * (size <= 32 ? PRIME_1 : PRIME_2);
    const word_pair outer =
        mix_four(head, word(data, 1), word(end, -1) * factor, word(end, -2) * PRIME_2, PRIME_2);
    const uint64_t hash = mix_two(outer.low, outer.high, factor);
    if (size <= 32) return hash;
    const word_pair inner =
        mix_four(word(data, 2) * factor, word(data, 3), (outer.low + word(end, -4)) * factor,
                 (hash + word(end, -3)) * factor, head);
    return mix_two(inner.low, inner.high, factor);
}

typedef struct state {
    uint64_t x, y, z;
    word_pair front, back; /* from the two halves of the last block */
} state;

static word_pair absorb_half(const uint8_t *half, uint64_t first_seed, uint64_t second_seed)
{
    const uint64_t start = first_seed + word(half, 0);
    const uint64_t sum = start + word(half, 1) + word(half, 2);
    return (word_pair){sum + word(half, 3), rotate_right(second_seed + start + word(half, 3), 21) +
                                                rotate_right(sum, 44) + start};
}

static state absorb(state old, const uint8_t *block, uint64_t factor, uint64_t weight)
{
    const uint64_t x = (rotate_right(old.x + old.y + old.front.low + word(block, 1), 37) * factor) ^
                       (old.back.high * weight);
    const uint64_t y = rotate_right(old.y + old.front.high + word(block, 6), 42) * factor +
                       old.front.low * weight + word(block, 5);
    const uint64_t z = rotate_right(old.z + old.back.low, 33) * factor;
    return (state){
        .x = z,
        .y = y,
        .z = x,
        .front = absorb_half(block, old.front.high * factor, x + old.back.low),
        .back = absorb_half(block + BLOCK_BYTES / 2, z + old.back.high, y + word(block, 2)),
    };
}

uint64_t elk_fingerprint(const uint8_t *data, size_t size)
{
    if (size <= BLOCK_BYTES) return of_one_block(data, size);
    const uint64_t seed = 81, y = seed * PRIME_1 + 113;
    state s = {.x = seed * PRIME_2 + word(data, 0), .y = y, .z = fold(y * PRIME_2 + 113) * PRIME_2};
    for (size_t at = 0; at + BLOCK_BYTES < size; at += BLOCK_BYTES)
        s = absorb(s, data + at, PRIME_1, 1);

    /* The last block ends with the data, so it may overlap the one before. */
    const uint64_t factor = PRIME_1 + 2 * (s.z & UINT8_MAX);
    s.back.low += (size - 1) % BLOCK_BYTES;
    s.front.low += s.back.low;
    s.back.low += s.front.low;
    s = absorb(s, data + size - BLOCK_BYTES, factor, 9);
    return mix_two(mix_two(s.front.low, s.back.low, factor) + fold(s.y) * PRIME_0 + s.z,
                   mix_two(s.front.high, s.back.high, factor) + s.x, factor);
}
