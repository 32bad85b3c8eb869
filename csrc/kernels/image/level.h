/* The loops of the image kernels. A level's file first defines:
 *
 *     copy_line(to, from)        copies a cache line to an aligned address
 *     finish_copies()            orders those copies before any later store
 *     blend_line(blend, at, sums)                        ELK_IMAGE_LINE sums of rows, from `at`
 *     blend_group(blend, starts, weights, sums, pixels)  ELK_IMAGE_GROUP new pixels
 */
#ifndef ELK_KERNELS_IMAGE_LEVEL_H
#define ELK_KERNELS_IMAGE_LEVEL_H

#include "base/memory.h"
#include "kernels/image/image.h"

/* The processor's own prefetcher stops at the end of each page. */
enum { PREFETCH_BYTES = 4096 };

static inline void walk(elk_read_ahead *ahead, size_t lines)
{
    for (; lines > 0 && ahead->at + ELK_IMAGE_LINE <= ahead->limit; lines--) {
        if (ahead->at + PREFETCH_BYTES < ahead->bytes)
            __builtin_prefetch(ahead->frame + ahead->at + PREFETCH_BYTES, 0, 2);
        if (ahead->copy) copy_line(ahead->copy + ahead->at, ahead->frame + ahead->at);
        ahead->at += ELK_IMAGE_LINE;
    }
}

/* These work on copies of their arguments, which the compiler can then keep in registers. */

static void catch_up(elk_read_ahead *ahead)
{
    elk_read_ahead walker = *ahead;
    walk(&walker, SIZE_MAX);
    finish_copies();
    ahead->at = walker.at;
}

static void blend_rows(const elk_row_blend *given, int16_t *sums, elk_read_ahead *ahead)
{
    const elk_row_blend blend = *given;
    elk_read_ahead walker = *ahead;
    size_t at = 0;
    for (; at + ELK_IMAGE_LINE <= blend.count; at += ELK_IMAGE_LINE) {
        walk(&walker, walker.pace);
        blend_line(&blend, at, sums + at);
    }
    for (; at < blend.count; at++) {
        int sum = -ELK_ROW_SUM_BIAS;
        for (size_t tap = 0; tap < blend.taps; tap++)
            sum += blend.weights[tap] * blend.first[tap * blend.row_bytes + at];
        sums[at] = (int16_t)sum;
    }
    ahead->at = walker.at;
}

static void blend_columns(const elk_column_blend *given, const int16_t *sums, uint8_t *pixels,
                          elk_read_ahead *ahead)
{
    const elk_column_blend blend = *given;
    elk_read_ahead walker = *ahead;
    for (size_t x = 0; x < blend.groups * ELK_IMAGE_GROUP; x += ELK_IMAGE_GROUP) {
        walk(&walker, walker.pace);
        blend_group(&blend, blend.starts + x, blend.weights + x * 2 * blend.pairs, sums,
                    pixels + x * ELK_IMAGE_CHANNELS);
    }
    ahead->at = walker.at;
}

static const elk_image_kernels level_kernels = {blend_rows, blend_columns, catch_up};

#endif
