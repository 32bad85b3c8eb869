/* Vector kernels that find where the largest byte is. */
#ifndef ELK_KERNELS_ELEMENTWISE_SIMD_SEARCH_H
#define ELK_KERNELS_ELEMENTWISE_SIMD_SEARCH_H

#include "kernels/elementwise/simd/vectors.h"

/* A key is a byte's rank, best first, above its position, so the smallest key is the answer. */
enum { KEY_POSITIONS = 256 };

/* For from 1 to KEY_POSITIONS bytes. */
SPECIALIZED unsigned smallest_key(const uint8_t *input, size_t length, uint8_t order)
{
    static const uint16_t numbers[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                       11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                       22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
    const words lanes = (words)load_bytes(numbers);
    const words pattern = lanes | (uint16_t)((order ^ UINT8_MAX) << 8);
    const size_t last = (length - 1) / WORD_LANES * WORD_LANES;
    words best = (widen_to_words(input + last) << 8 ^ (pattern + (uint16_t)last)) |
                 (words)(lanes >= (uint16_t)(length - last));
    for (size_t i = 0; i < last; i += WORD_LANES)
        best = min_words(best, widen_to_words(input + i) << 8 ^ (pattern + (uint16_t)i));
    return smallest_word(best);
}

SPECIALIZED size_t find_in_row(const uint8_t *input, size_t length, uint8_t order)
{
    if (length <= KEY_POSITIONS) return smallest_key(input, length, order) % KEY_POSITIONS;
    size_t position = 0;
    unsigned best = KEY_POSITIONS;
    for (size_t start = 0; start < length; start += KEY_POSITIONS) {
        const size_t part = length - start < KEY_POSITIONS ? length - start : KEY_POSITIONS;
        const unsigned key = smallest_key(input + start, part, order);
        if (key / KEY_POSITIONS >= best) continue;
        best = key / KEY_POSITIONS;
        position = start + key % KEY_POSITIONS;
    }
    return position;
}

static void find_in_rows(const uint8_t *input, size_t count, size_t length, uint8_t order,
                         int32_t *positions)
{
    /* Both loops do the same; the first is compiled for rows of one vector. */
    if (length >= 1 && length <= WORD_LANES)
        for (size_t i = 0; i < count; i++)
            positions[i] = (int32_t)find_in_row(input + i * length, length, order);
    else
        for (size_t i = 0; i < count; i++)
            positions[i] = (int32_t)find_in_row(input + i * length, length, order);
}

static void find_in_columns(const uint8_t *input, size_t count, size_t length, size_t stride,
                            uint8_t order, int32_t *positions)
{
    for (size_t column = 0; column < count; column += LANES) {
        ints best = all_ints(-1), position = {0}, row = {0};
        for (size_t i = 0; i < length; i++, row += 1) {
            const ints value = widen_to_ints(input + i * stride + column) ^ order;
            position = max_ints(position, row & (value > best));
            best = max_ints(best, value);
        }
        store_ints(positions + column, position, count - column);
    }
}

#endif
