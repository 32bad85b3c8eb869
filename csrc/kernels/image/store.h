/* Stores rows of resized pixels as a model's input takes them. */
#ifndef ELK_KERNELS_IMAGE_STORE_H
#define ELK_KERNELS_IMAGE_STORE_H

#include "elkhorn/image.h"

typedef struct elk_pixel_store {
    const uint8_t *table;
    size_t value_bytes, plane_bytes;
    bool gray;
    bool only_adds; /* the table adds its first byte to every value, as most quantized inputs' do */
} elk_pixel_store;

elk_pixel_store elk_pixel_store_of(const elk_image_options *options);

void elk_store_pixels(const elk_pixel_store *store, const uint8_t *pixels, size_t width,
                      uint8_t *row);

#endif
