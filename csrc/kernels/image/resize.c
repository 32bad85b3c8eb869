/* Resizes a camera's frame into a model's input in one pass.
 *
 * A new pixel is the mean of the area that it covers. When enlarging, that area is taken to be one
 * old pixel wide, which is bilinear interpolation. */
#include <math.h>
#include <stdlib.h>

#include "base/status.h"
#include "elkhorn/image.h"

enum { CHANNELS = ELK_IMAGE_CHANNELS, LEVELS = ELK_IMAGE_LEVELS, ROW_BITS = 8, COLUMN_BITS = 15 };

/* Along one axis, each new pixel weighs `taps` old ones, starting at its `first`. */
typedef struct filter {
    size_t taps;
    size_t *first;
    uint16_t *weights;
} filter;

/* The weights of each new pixel add up to exactly 2^bits. Release `self` even after a failure. */
static bool filter_init(filter *self, size_t from, size_t to, int bits)
{
    const double step = (double)from / (double)to, span = fmax(step, 1);
    const size_t reach = from % to == 0 ? from / to : (size_t)ceil(span) + 1;
    self->taps = reach < from ? reach : from;
    self->first = calloc(to, sizeof *self->first);
    self->weights = calloc(to, self->taps * sizeof *self->weights);
    if (!self->first || !self->weights) return false;

    const double whole = 1 << bits;
    for (size_t i = 0; i < to; i++) {
        const double start = ((double)i + 0.5) * step - span / 2;
        const size_t first = start > 0 ? (size_t)start : 0;
        self->first[i] = first < from - self->taps ? first : from - self->taps;
        int given = 0;
        for (size_t tap = 0; tap < self->taps; tap++) {
            const double share = ((double)(self->first[i] + tap + 1) - start) / span;
            const bool is_rest = share > 1 || tap + 1 == self->taps;
            const int covered = (int)(is_rest ? whole : share > 0 ? share * whole + 0.5 : 0);
            self->weights[i * self->taps + tap] = (uint16_t)(covered - given);
            given = covered;
        }
    }
    return true;
}

static void filter_release(filter *self)
{
    free(self->weights);
    free(self->first);
}

/* Rows are blended first: that step sees all of the frame, and it is the one that vectorises. */
static void blend_rows(const elk_image *from, const filter *down, size_t y, uint16_t *restrict sums)
{
    const size_t count = from->width * CHANNELS;
    const uint16_t *weights = down->weights + y * down->taps;
    const uint8_t *restrict row = from->pixels + down->first[y] * from->row_bytes;
    for (size_t i = 0; i < count; i++) sums[i] = (uint16_t)(row[i] * weights[0]);
    for (size_t tap = 1; tap < down->taps; tap++) {
        const uint16_t weight = weights[tap];
        row += from->row_bytes;
        if (weight == 0) continue;
        for (size_t i = 0; i < count; i++) sums[i] = (uint16_t)(sums[i] + row[i] * weight);
    }
}

typedef struct conversion {
    const uint8_t *table; /* LEVELS values for each channel of the result */
    size_t red;           /* 0, or 2 for a frame in BGR order */
} conversion;

static inline void blend_columns(const uint16_t *sums, const filter *across, size_t taps,
                                 conversion colour, uint8_t *restrict out, size_t width)
{
    enum { SHIFT = ROW_BITS + COLUMN_BITS, HALF = 1 << (SHIFT - 1) };
    for (size_t x = 0; x < width; x++, out += CHANNELS) {
        const uint16_t *pixel = sums + across->first[x] * CHANNELS;
        uint32_t red = HALF, green = HALF, blue = HALF;
        for (size_t tap = 0; tap < taps; tap++, pixel += CHANNELS) {
            const uint32_t weight = across->weights[x * taps + tap];
            red += weight * pixel[colour.red];
            green += weight * pixel[1];
            blue += weight * pixel[2 - colour.red];
        }
        out[0] = colour.table[red >> SHIFT];
        out[1] = colour.table[LEVELS + (green >> SHIFT)];
        out[2] = colour.table[2 * LEVELS + (blue >> SHIFT)];
    }
}

static bool resize(const elk_image *from, const elk_image *to, conversion colour)
{
    filter down = {0}, across = {0};
    uint16_t *sums = calloc(from->width, CHANNELS * sizeof *sums);
    const bool has_memory = sums && filter_init(&down, from->height, to->height, ROW_BITS) &&
                            filter_init(&across, from->width, to->width, COLUMN_BITS);
    for (size_t y = 0; has_memory && y < to->height; y++) {
        uint8_t *out = to->pixels + y * to->row_bytes;
        blend_rows(from, &down, y, sums);
        /* Constants let the compiler unroll the usual cases. */
        switch (across.taps) {
        case 1: blend_columns(sums, &across, 1, colour, out, to->width); break;
        case 2: blend_columns(sums, &across, 2, colour, out, to->width); break;
        case 3: blend_columns(sums, &across, 3, colour, out, to->width); break;
        default: blend_columns(sums, &across, across.taps, colour, out, to->width);
        }
    }
    filter_release(&across);
    filter_release(&down);
    free(sums);
    return has_memory;
}

static bool has_pixels(const elk_image *image)
{
    return image && image->pixels && image->height > 0 && image->width > 0;
}

elk_status elk_image_resize(const elk_image *source, const elk_image *target, const uint8_t *table,
                            bool swap_red_blue)
{
    if (!has_pixels(source) || !has_pixels(target) || !table)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "resizing needs two images of at least one pixel, and a table");
    const conversion colour = {table, swap_red_blue ? 2 : 0};
    return resize(source, target, colour) ? ELK_OK : elk_out_of_memory();
}
