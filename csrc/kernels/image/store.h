/* Stores rows of resized pixels as a model's input takes them. */
#ifndef ELK_KERNELS_IMAGE_STORE_H
#define ELK_KERNELS_IMAGE_STORE_H

#include "kernels/kernels.h"

typedef struct elk_pixel_store {
    const elk_kernels *kernels;
    const uint8_t *table;
    size_t value_bytes, plane_bytes;
    bool gray;
    bool is_uniform; /* the table is of bytes, and the same for each channel */
    bool only_adds;  /* it also just adds its first byte, as most quantized inputs' tables do */
} elk_pixel_store;

elk_pixel_store elk_pixel_store_of(const elk_kernels *kernels, const elk_image_options *options);

/* `pixels` may be `row` itself if the table is uniform and the channels come last. */
void elk_store_pixels(const elk_pixel_store *store, const uint8_t *pixels, size_t width,
                      uint8_t *row);

#endif
