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

/* How elk_image_convert() stores a pixel, and what it copies meanwhile. */
typedef struct elk_image_options {
    size_t size;
    const void *table;  /* ELK_IMAGE_LEVELS values for each channel of the target; required */
    size_t value_bytes; /* in the table and the target: 1, the default, or 2, 4 or 8 */
    size_t plane_bytes; /* from one channel to the next, if channels come first; 0 if last */
    bool swap_red_blue;
    bool gray; /* the target has one channel, the luma of ITU-R BT.601 */

    /* With `frame_copy`, this also does elk_image_copy() of `frame`, which holds the source. That
     * costs little more than the copy alone, because memory is read once. */
    const void *frame;
    void *frame_copy;
    size_t frame_bytes;
} elk_image_options;

/* elk_image_resize() for a target of any type and layout. */
ELK_API elk_status elk_image_convert(const elk_image *source, const elk_image *target,
                                     const elk_image_options *options);

/* Copies a frame that will not be read soon. Where the processor can, it writes past the caches,
 * which is quicker than memcpy() and leaves a model's weights in them. */
ELK_API elk_status elk_image_copy(const void *frame, void *frame_copy, size_t frame_bytes);

#endif
