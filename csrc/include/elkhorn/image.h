/* Resizing a camera's frame into a model's input. */
#ifndef ELKHORN_IMAGE_H
#define ELKHORN_IMAGE_H

#include "elkhorn/types.h"

enum { ELK_IMAGE_CHANNELS = 3, ELK_IMAGE_LEVELS = 256 };

/* Rows of packed pixels, with a byte for each channel, in someone else's memory. */
typedef struct elk_image {
    uint8_t *pixels;
    size_t height, width;
    size_t row_bytes; /* from the start of one row to the start of the next */
} elk_image;

/* Fills `target` with the whole of `source`, which it must not overlap. Shrinking averages the area
 * that each new pixel covers, and enlarging is bilinear.
 *
 * With `swap_red_blue`, BGR becomes RGB. Then a value v in channel c is stored as
 * `table[c * ELK_IMAGE_LEVELS + v]`, which can normalize and quantize it. */
ELK_API elk_status elk_image_resize(const elk_image *source, const elk_image *target,
                                    const uint8_t *table, bool swap_red_blue);

#endif
