/* The generators of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
 * Blocks do not depend on one another, so the compiler vectorizes across them. */
#ifndef ELK_KERNELS_SIGNAL_SIMD_RANDOM_H
#define ELK_KERNELS_SIGNAL_SIMD_RANDOM_H

#include <string.h>

#include "kernels/signal/signal.h"

enum { PHILOX_ROUNDS = 10, THREEFRY_ROUNDS = 20 };

static inline void philox_block(elk_random_stream at, uint32_t *block)
{
    uint32_t a = (uint32_t)at.counter, b = (uint32_t)(at.counter >> 32);
    uint32_t c = (uint32_t)at.upper_counter, d = (uint32_t)(at.upper_counter >> 32);
#pragma GCC unroll 10
    for (uint32_t round = 0; round < PHILOX_ROUNDS; round++) {
        const uint64_t first = (uint64_t)a * 0xd2511f53U, second = (uint64_t)c * 0xcd9e8d57U;
        a = (uint32_t)(second >> 32) ^ b ^ ((uint32_t)at.key + round * 0x9e3779b9U);
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ ((uint32_t)(at.key >> 32) + round * 0xbb67ae85U);
        d = (uint32_t)first;
    }
    block[0] = a;
    block[1] = b;
    block[2] = c;
    block[3] = d;
}

static inline void threefry_block(elk_random_stream at, uint32_t *block)
{
    static const uint32_t rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    const uint32_t low = (uint32_t)at.key, high = (uint32_t)(at.key >> 32);
    const uint32_t keys[] = {low, high, low ^ high ^ 0x1bd11bdaU};
    uint32_t a = (uint32_t)at.counter + low, b = (uint32_t)(at.counter >> 32) + high;
#pragma GCC unroll 20
    for (uint32_t round = 1; round <= THREEFRY_ROUNDS; round++) {
        const uint32_t by = rotations[(round - 1) % ELK_COUNT_OF(rotations)], injection = round / 4;
        a += b;
        b = (b << by | b >> (32 - by)) ^ a;
        if (round % 4) continue;
        a += keys[injection % 3];
        b += keys[(injection + 1) % 3] + injection;
    }
    block[0] = a;
    block[1] = b;
}

/* The words pass through a buffer, since the output may be of any type and end inside a block. */
static inline __attribute__((always_inline)) void
generate(size_t block_words, elk_random_stream stream, uint8_t *output, size_t count)
{
    enum { BUFFER_WORDS = 512 };
    uint32_t buffer[BUFFER_WORDS];
    for (size_t done = 0; done < count; done += BUFFER_WORDS) {
        const size_t words = elk_min_size(count - done, BUFFER_WORDS);
        const size_t blocks = elk_divide_up(words, block_words);
        for (size_t i = 0; i < blocks; i++, stream.counter++)
            if (block_words == ELK_PHILOX_WORDS)
                philox_block(stream, buffer + i * block_words);
            else
                threefry_block(stream, buffer + i * block_words);
        memcpy(output + done * sizeof *buffer, buffer, words * sizeof *buffer);
    }
}

static void philox(elk_random_stream stream, void *output, size_t count)
{
    generate(ELK_PHILOX_WORDS, stream, output, count);
}

static void threefry(elk_random_stream stream, void *output, size_t count)
{
    generate(ELK_THREEFRY_WORDS, stream, output, count);
}

#endif
