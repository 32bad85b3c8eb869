/* Stores rows of resized pixels as a model's input takes them. */
#include "kernels/image/store.h"

#include <string.h>

enum { CHANNELS = ELK_IMAGE_CHANNELS, LEVELS = ELK_IMAGE_LEVELS };

elk_pixel_store elk_pixel_store_of(const elk_image_options *options)
{
    elk_pixel_store store = {options->table, options->value_bytes ? options->value_bytes : 1,
                             options->plane_bytes, options->gray, false};
    store.only_adds = store.value_bytes == 1 && !store.plane_bytes && !store.gray;
    for (size_t i = 0; store.only_adds && i < (size_t)CHANNELS * LEVELS; i++)
        store.only_adds = store.table[i] == (uint8_t)(store.table[0] + i);
    return store;
}

static inline size_t luma(const uint8_t *pixel)
{
    enum { RED = 19595, GREEN = 38470, BLUE = 7471, BITS = 16 };
    return (size_t)(RED * pixel[0] + GREEN * pixel[1] + BLUE * pixel[2] + (1 << (BITS - 1))) >>
           BITS;
}

static inline void look_up(elk_pixel_store store, size_t bytes, const uint8_t *restrict pixels,
                           size_t width, uint8_t *restrict row)
{
    if (store.gray) {
        for (size_t x = 0; x < width; x++)
            memcpy(row + x * bytes, store.table + luma(pixels + x * CHANNELS) * bytes, bytes);
        return;
    }
    const size_t across = store.plane_bytes ? bytes : CHANNELS * bytes;
    const size_t between = store.plane_bytes ? store.plane_bytes : bytes;
#pragma GCC unroll 4
    for (size_t x = 0; x < width; x++)
        for (size_t c = 0; c < CHANNELS; c++)
            memcpy(row + x * across + c * between,
                   store.table + (c * LEVELS + pixels[x * CHANNELS + c]) * bytes, bytes);
}

void elk_store_pixels(const elk_pixel_store *store, const uint8_t *restrict pixels, size_t width,
                      uint8_t *restrict row)
{
    if (store->only_adds) {
        const uint8_t offset = store->table[0];
        for (size_t i = 0; i < width * CHANNELS; i++) row[i] = (uint8_t)(pixels[i] + offset);
        return;
    }
    /* A constant size makes each memcpy() one move. */
    switch (store->value_bytes) {
    case 1: look_up(*store, 1, pixels, width, row); break;
    case 2: look_up(*store, 2, pixels, width, row); break;
    case 4: look_up(*store, 4, pixels, width, row); break;
    default: look_up(*store, 8, pixels, width, row);
    }
}
