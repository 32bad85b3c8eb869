/* Stores rows of resized pixels as a model's input takes them. */
#include "kernels/image/store.h"

#include <string.h>

enum { CHANNELS = ELK_IMAGE_CHANNELS, LEVELS = ELK_IMAGE_LEVELS };

elk_pixel_store elk_pixel_store_of(const elk_kernels *kernels, const elk_image_options *options)
{
    const uint8_t *table = options->table;
    const size_t bytes = elk_max_size(options->value_bytes, 1);
    const bool is_uniform = bytes == 1 && !options->gray &&
                            memcmp(table, table + LEVELS, (size_t)(CHANNELS - 1) * LEVELS) == 0;
    bool only_adds = is_uniform;
    for (size_t i = 0; only_adds && i < LEVELS; i++)
        only_adds = table[i] == (uint8_t)(table[0] + i);
    return (elk_pixel_store){kernels,       table,      bytes,    options->plane_bytes,
                             options->gray, is_uniform, only_adds};
}

/* Works in place too. */
static void convert_bytes(const elk_pixel_store *store, const uint8_t *table, const uint8_t *from,
                          uint8_t *to, size_t count)
{
    const uint8_t offset = table[0];
    if (store->only_adds && offset == 0 && from == to) return;
    if (store->only_adds)
        for (size_t i = 0; i < count; i++) to[i] = (uint8_t)(from[i] + offset);
    else
        store->kernels->elementwise.lookup(from, to, count, table);
}

static void store_byte_planes(const elk_pixel_store *store, const uint8_t *pixels, size_t width,
                              uint8_t *row)
{
    const size_t plane = store->plane_bytes;
    store->kernels->image.split_channels(pixels, width, row, row + plane, row + 2 * plane);
    for (size_t c = 0; c < CHANNELS; c++)
        convert_bytes(store, store->table + c * LEVELS, row + c * plane, row + c * plane, width);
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

void elk_store_pixels(const elk_pixel_store *store, const uint8_t *pixels, size_t width,
                      uint8_t *row)
{
    /* A constant size makes each memcpy() of look_up() one move. */
    switch (store->value_bytes) {
    case 2: look_up(*store, 2, pixels, width, row); break;
    case 4: look_up(*store, 4, pixels, width, row); break;
    case 8: look_up(*store, 8, pixels, width, row); break;
    default:
        if (store->plane_bytes && !store->gray)
            store_byte_planes(store, pixels, width, row);
        else if (store->is_uniform)
            convert_bytes(store, store->table, pixels, row, width * CHANNELS);
        else
            look_up(*store, 1, pixels, width, row);
    }
}
