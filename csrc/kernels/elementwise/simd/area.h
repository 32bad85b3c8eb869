/* Vector kernels that reduce a rectangle of pixels to one. */
#ifndef ELK_KERNELS_ELEMENTWISE_SIMD_AREA_H
#define ELK_KERNELS_ELEMENTWISE_SIMD_AREA_H

#include "kernels/elementwise/simd/vectors.h"

static inline ints sum_channels(const elk_area *area, int32_t flip, const uint8_t *input)
{
    ints sum = {0};
    for (size_t y = 0; y < area->rows; y++)
        for (size_t x = 0; x < area->columns; x++)
            sum += widen_to_ints(input + y * area->row_stride + x * area->column_stride) ^ flip;
    return sum;
}

static void sum_bytes(const elk_area *area, uint8_t flip, const uint8_t *input, int32_t *output)
{
    for (size_t c = 0; c < area->channels; c += LANES)
        store_ints(output + c, sum_channels(area, flip, input + c), area->channels - c);
}

/* Rounds half away from zero. */
static inline ints rounded_mean(ints sum, int32_t count)
{
    typedef double doubles __attribute__((vector_size(LANES * sizeof(double))));
    const ints biased = CHOOSE(sum > 0, sum + count / 2, sum - count / 2);
    return __builtin_convertvector(__builtin_convertvector(biased, doubles) / (double)count, ints);
}

static void average_bytes(const elk_area *area, uint8_t flip, const uint8_t *input, uint8_t *output)
{
    const int32_t count = elk_area_pixels(area);
    for (size_t c = 0; c < area->channels; c += LANES) {
        const ints sum = sum_channels(area, flip, input + c) - flip * count;
        store_low_bytes(output + c, rounded_mean(sum, count), area->channels - c);
    }
}

static void largest_bytes(const elk_area *area, uint8_t order, const uint8_t *input,
                          uint8_t *output)
{
    for (size_t c = 0; c < area->channels; c += VECTOR_BYTES) {
        bytes best = {0};
        for (size_t y = 0; y < area->rows; y++) {
            const uint8_t *row = input + y * area->row_stride + c;
            for (size_t x = 0; x < area->columns; x++)
                best = max_bytes(best, load_bytes(row + x * area->column_stride) ^ order);
        }
        store_bytes(output + c, best ^ order, area->channels - c);
    }
}

static inline ints sum_word_channels(const elk_area *area, const int16_t *input)
{
    ints sum = {0};
    for (size_t y = 0; y < area->rows; y++)
        for (size_t x = 0; x < area->columns; x++)
            sum += widen_shorts(input + y * area->row_stride + x * area->column_stride);
    return sum;
}

static void sum_words(const elk_area *area, const int16_t *input, int32_t *output)
{
    for (size_t c = 0; c < area->channels; c += LANES)
        store_ints(output + c, sum_word_channels(area, input + c), area->channels - c);
}

static void average_words(const elk_area *area, const int16_t *input, int16_t *output)
{
    const int32_t count = elk_area_pixels(area);
    for (size_t c = 0; c < area->channels; c += LANES)
        store_low_shorts(output + c, rounded_mean(sum_word_channels(area, input + c), count),
                         area->channels - c);
}

static void largest_words(const elk_area *area, int16_t order, const int16_t *input,
                          int16_t *output)
{
    const uint16_t to_rank = (uint16_t)(order ^ INT16_MAX); /* so that the best is the smallest */
    for (size_t c = 0; c < area->channels; c += WORD_LANES) {
        words best = ~(words){0};
        for (size_t y = 0; y < area->rows; y++) {
            const int16_t *row = input + y * area->row_stride + c;
            for (size_t x = 0; x < area->columns; x++)
                best = min_words(best, (words)load_bytes(row + x * area->column_stride) ^ to_rank);
        }
        store_bytes(output + c, (bytes)(best ^ to_rank), (area->channels - c) * sizeof *output);
    }
}

static void reduce_floats(const elk_area *area, elk_float_reduction reduction, const float *input,
                          float *output)
{
    for (size_t c = 0; c < area->channels; c += LANES) {
        floats total = all_floats(elk_float_reduction_start(reduction));
        for (size_t y = 0; y < area->rows; y++) {
            const float *row = input + y * area->row_stride + c;
            for (size_t x = 0; x < area->columns; x++) {
                const floats value = load_floats(row + x * area->column_stride);
                total = reduction == ELK_REDUCE_MAX   ? max_floats(value, total)
                        : reduction == ELK_REDUCE_MIN ? min_floats(value, total)
                                                      : value + total;
            }
        }
        if (reduction == ELK_REDUCE_MEAN) total /= (float)elk_area_pixels(area);
        store_floats(output + c, total, area->channels - c);
    }
}

#endif
