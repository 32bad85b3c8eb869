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

#define UNROLLED static inline __attribute__((always_inline))

/* The processor's own prefetcher stops at the end of each page. */
enum { PAGE_BYTES = 4096, PREFETCH_BYTES = 4 * PAGE_BYTES };

/* The part of a walk that one call of a kernel may take, in a form that fits in registers. */
typedef struct walker {
    const uint8_t *frame;
    uint8_t *copy;
    size_t at, end, stride;
    uintptr_t flip; /* the bits of an address that reverse the lines of a block, or none */
} walker;

/* It stops short of the frame's end, so that there is always something to prefetch. */
static inline walker start_walk(const elk_read_ahead *ahead, size_t stride)
{
    const size_t last = ahead->bytes - elk_min_size(ahead->bytes, PREFETCH_BYTES);
    const size_t end = elk_min_size(ahead->limit, last);
    /* A load waits for any recent store to the same place in another page. With the copy just ahead
     * of the frame in its page, going forwards would wait at every line, and take twice as long. */
    const size_t distance = ((uintptr_t)ahead->copy - (uintptr_t)ahead->frame) % PAGE_BYTES;
    const bool goes_back = distance > 0 && distance < ELK_IMAGE_BLOCK / 2;
    return (walker){ahead->frame, ahead->copy,
                    ahead->at,    end - elk_min_size(end, stride),
                    stride,       goes_back ? ELK_IMAGE_BLOCK - ELK_IMAGE_LINE : 0};
}

static inline void copy_next(const walker *walk)
{
    const size_t at = (((uintptr_t)walk->copy + walk->at) ^ walk->flip) - (uintptr_t)walk->copy;
    copy_line(walk->copy + at, walk->frame + at);
}

static inline void step(walker *walk)
{
    if (walk->at >= walk->end) return;
    const size_t stop = walk->at + walk->stride;
    do {
        __builtin_prefetch(walk->frame + walk->at + PREFETCH_BYTES, 0, 2);
        if (walk->copy) copy_next(walk);
        walk->at += ELK_IMAGE_LINE;
    } while (walk->at < stop);
}

static void catch_up(elk_read_ahead *ahead)
{
    walker walk = start_walk(ahead, ELK_IMAGE_LINE);
    while (walk.at < walk.end) step(&walk);
    for (; walk.copy && walk.at + ELK_IMAGE_LINE <= ahead->limit; walk.at += ELK_IMAGE_LINE)
        copy_next(&walk);
    finish_copies();
    ahead->at = walk.at;
}

UNROLLED
    void blend_lines(elk_row_blend blend, size_t taps, int16_t *restrict sums,
                     elk_read_ahead *ahead)
    {
        blend.taps = taps;
        walker walk = start_walk(ahead, ahead->pace * ELK_IMAGE_LINE);
        for (size_t at = 0; at + ELK_IMAGE_LINE <= blend.count; at += ELK_IMAGE_LINE) {
            step(&walk);
            blend_line(&blend, at, sums + at);
        }
        ahead->at = walk.at;
    }

/* Here and below, constants let the compiler unroll the usual cases. */
static void blend_rows(const elk_row_blend *blend, int16_t *sums, elk_read_ahead *ahead)
{
    switch (blend->taps) {
    case 1: blend_lines(*blend, 1, sums, ahead); break;
    case 2: blend_lines(*blend, 2, sums, ahead); break;
    case 3: blend_lines(*blend, 3, sums, ahead); break;
    case 4: blend_lines(*blend, 4, sums, ahead); break;
    case 5: blend_lines(*blend, 5, sums, ahead); break;
    default: blend_lines(*blend, blend->taps, sums, ahead);
    }
    for (size_t at = blend->count - blend->count % ELK_IMAGE_LINE; at < blend->count; at++) {
        int sum = -ELK_ROW_SUM_BIAS;
        for (size_t tap = 0; tap < blend->taps; tap++)
            sum += blend->weights[tap] * blend->first[tap * blend->row_bytes + at];
        sums[at] = (int16_t)sum;
    }
}

UNROLLED
    void blend_groups(elk_column_blend blend, size_t pairs, const int16_t *sums,
                      uint8_t *restrict pixels, elk_read_ahead *ahead)
    {
        blend.pairs = pairs;
        walker walk = start_walk(ahead, ahead->pace * ELK_IMAGE_LINE);
        for (size_t x = 0; x < blend.groups * ELK_IMAGE_GROUP; x += ELK_IMAGE_GROUP) {
            step(&walk);
            blend_group(&blend, blend.starts + x, blend.weights + x * 2 * pairs, sums,
                        pixels + x * ELK_IMAGE_CHANNELS);
        }
        ahead->at = walk.at;
    }

static void blend_columns(const elk_column_blend *blend, const int16_t *sums, uint8_t *pixels,
                          elk_read_ahead *ahead)
{
    switch (blend->pairs) {
    case 1: blend_groups(*blend, 1, sums, pixels, ahead); break;
    case 2: blend_groups(*blend, 2, sums, pixels, ahead); break;
    case 3: blend_groups(*blend, 3, sums, pixels, ahead); break;
    case 4: blend_groups(*blend, 4, sums, pixels, ahead); break;
    default: blend_groups(*blend, blend->pairs, sums, pixels, ahead);
    }
}

/* Compilers vectorize this where the level can shuffle bytes. */
static void split_channels(const uint8_t *restrict pixels, size_t width, uint8_t *restrict red,
                           uint8_t *restrict green, uint8_t *restrict blue)
{
    for (size_t x = 0; x < width; x++) {
        red[x] = pixels[x * ELK_IMAGE_CHANNELS];
        green[x] = pixels[x * ELK_IMAGE_CHANNELS + 1];
        blue[x] = pixels[x * ELK_IMAGE_CHANNELS + 2];
    }
}

static const elk_image_kernels level_kernels = {blend_rows, blend_columns, split_channels,
                                                catch_up};

#endif
