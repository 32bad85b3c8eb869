/* Kernels that resize a picture of three channels, one new row at a time.
 *
 * Old rows are blended first, because that step sees all of the picture and needs no shuffles.
 * Every level gives the same bytes. */
#ifndef ELK_KERNELS_IMAGE_IMAGE_H
#define ELK_KERNELS_IMAGE_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "elkhorn/image.h"

enum {
    /* The weights of a new pixel add up to 2 to these powers. */
    ELK_ROW_WEIGHT_BITS = 8,
    ELK_COLUMN_WEIGHT_BITS = 14,

    /* Taken from a sum of rows, so that it fits a signed multiplication. */
    ELK_ROW_SUM_BIAS = 1 << 15,

    /* What a sum of columns starts from, and the shift that then rounds it to a byte. */
    ELK_COLUMN_SUM_SHIFT = ELK_ROW_WEIGHT_BITS + ELK_COLUMN_WEIGHT_BITS,
    ELK_COLUMN_SUM_START = (ELK_ROW_SUM_BIAS << ELK_COLUMN_WEIGHT_BITS) +
        (1 << (ELK_COLUMN_SUM_SHIFT - 1)),

    ELK_IMAGE_LINE = 64,    /* bytes of a row in one step of blend_rows(), and of a cache line */
    ELK_IMAGE_BLOCK = 1024, /* bytes whose lines a walk may copy in any order */
    ELK_IMAGE_GROUP = 8,    /* new pixels in one step of blend_columns() */
    ELK_IMAGE_SLACK = 8,    /* elements that blend_columns() may read or write past its rows */
};

/* A walk through the frame, ahead of the blending. Each step of a kernel takes it a few cache lines
 * further, so that memory is busy while the processor computes. */
typedef struct elk_read_ahead {
    const uint8_t *frame;
    uint8_t *copy; /* NULL to fetch only; else the walk starts and ends at an aligned block of it */
    size_t bytes;
    size_t at, limit; /* it passes whole lines, and never `limit`, which is at most `bytes` */
    size_t pace;      /* lines for each step, at least one */
} elk_read_ahead;

/* One new row is the weighted sum of `taps` old ones, each of `count` bytes. */
typedef struct elk_row_blend {
    const uint8_t *first;
    size_t row_bytes, count, taps;
    const uint16_t *weights;
} elk_row_blend;

/* Each new pixel is the weighted sum of 2 * `pairs` old ones in a row. */
typedef struct elk_column_blend {
    size_t groups, pairs;
    const size_t *starts;   /* [group][pixel]: the index of its first sum */
    const int16_t *weights; /* [group][pair][pixel][2] */
    bool swap_red_blue;
} elk_column_blend;

typedef struct elk_image_kernels {
    void (*blend_rows)(const elk_row_blend *blend, int16_t *sums, elk_read_ahead *ahead);
    void (*blend_columns)(const elk_column_blend *blend, const int16_t *sums, uint8_t *pixels,
                          elk_read_ahead *ahead);
    void (*split_channels)(const uint8_t *pixels, size_t width, uint8_t *red, uint8_t *green,
                           uint8_t *blue);

    /* Walks to the limit. Only after this may another thread read what has been copied. */
    void (*catch_up)(elk_read_ahead *ahead);
} elk_image_kernels;

void elk_image_init_c(elk_image_kernels *kernels);
void elk_image_init_avx2(elk_image_kernels *kernels);
void elk_image_init_neon(elk_image_kernels *kernels);

#endif
