/* Vector kernels for a max pooling that records where each maximum was, and for its inverse. */
#ifndef ELK_KERNELS_ELEMENTWISE_SIMD_ARGMAX_POOLING_H
#define ELK_KERNELS_ELEMENTWISE_SIMD_ARGMAX_POOLING_H

#include "kernels/elementwise/simd/vectors.h"

static void find_largest_floats(const elk_area *shared, const float *input, float *values,
                                int32_t *positions)
{
    const elk_area area = *shared; /* a copy, so that the stores cannot alias it */
    for (size_t c = 0; c < area.channels; c += LANES) {
        floats best = load_floats(input + c);
        ints position = {0}, number = {0};
        for (size_t y = 0; y < area.rows; y++) {
            const float *row = input + y * area.row_stride + c;
            for (size_t x = 0; x < area.columns; x++, number += 1) {
                const floats value = load_floats(row + x * area.column_stride);
                const ints is_greater = value > best;
                position = CHOOSE(is_greater, number, position);
                best = CHOOSE(is_greater, value, best);
            }
        }
        store_floats(values + c, best, area.channels - c);
        store_ints(positions + c, position, area.channels - c);
    }
}

static void unpool(const elk_unpooling_tap *shared, const float *values, const int32_t *indices,
                   float *output)
{
    const elk_unpooling_tap tap = *shared;
    const uint32_t range = (uint32_t)tap.high - (uint32_t)tap.low;
    for (size_t x = 0; x < tap.pixels; x++) {
        for (size_t c = 0; c < tap.channels; c += LANES) {
            const size_t at = x * tap.channels + c, count = tap.channels - c;
            float *to = output + x * tap.output_stride + c;
            floats old = {0};
            copy_at_most(&old, to, count * sizeof *to, sizeof old);
            const ints index = (ints)load_bytes(indices + at);
            const ints is_named = (index == tap.code) | ((uints)index - (uint32_t)tap.low < range);
            store_floats(to, CHOOSE(is_named, load_floats(values + at), old), count);
        }
    }
}

#endif
