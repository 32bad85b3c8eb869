/* Vector kernels that interpolate one row of an image. Each first weights the two input rows, which
 * is the reference's first multiplication, so that it is done once for many output pixels. */
#ifndef ELK_KERNELS_ELEMENTWISE_SIMD_BILINEAR_H
#define ELK_KERNELS_ELEMENTWISE_SIMD_BILINEAR_H

#include "kernels/elementwise/simd/vectors.h"

/* One vector of channels of every pixel, from two weighted rows that lie `length` apart. Where an
 * image is enlarged, a run of pixels has the same neighbours, which then stay in registers. */
SPECIALIZED void blend_channels(const elk_interpolation *shape, const float *rows, size_t length,
                                uint8_t *output, size_t count, bool to_bytes)
{
    const elk_sample *column = shape->columns, *end = column + shape->width;
    const size_t stride = shape->output_stride, channels = shape->channels;
    while (column < end) {
        const elk_sample first = *column;
        const float *left = rows + (size_t)first.indices[0] * channels;
        const float *right = rows + (size_t)first.indices[1] * channels;
        const floats corners[ELK_CORNERS] = {load_floats(left), load_floats(left + length),
                                             load_floats(right), load_floats(right + length)};
        do {
            const float *weights = column->weights;
            const floats sum = corners[0] * weights[0] + corners[1] * weights[0] +
                               corners[2] * weights[1] + corners[3] * weights[1];
            if (to_bytes)
                store_low_bytes(output, to_ints(sum + 0.5f), count);
            else
                store_floats((float *)output, sum, count);
            output += stride;
            column++;
        } while (column < end && !memcmp(column->indices, first.indices, sizeof first.indices));
    }
}

SPECIALIZED void blend_real_rows(const elk_interpolation *shape, const float *rows, uint8_t *output,
                                 bool to_bytes)
{
    const size_t channels = shape->channels, length = shape->input_width * channels;
    const size_t width = to_bytes ? 1 : sizeof(float), rest = channels % LANES;
    size_t c = 0;
    for (; c < channels - rest; c += LANES)
        blend_channels(shape, rows + c, length, output + c * width, LANES, to_bytes);
    if (rest) blend_channels(shape, rows + c, length, output + c * width, rest, to_bytes);
}

static void interpolate_uint8(const elk_interpolation *shape, const void *image,
                              const elk_sample *row, void *scratch, void *output)
{
    const size_t length = shape->input_width * shape->channels;
    for (size_t k = 0; k < 2; k++) {
        const uint8_t *from = (const uint8_t *)image + (size_t)row->indices[k] * length;
        const float weight = row->weights[k];
        for (size_t i = 0; i < length; i += LANES)
            store_floats((float *)scratch + k * length + i,
                         to_floats(widen_to_ints(from + i)) * weight, length - i);
    }
    blend_real_rows(shape, scratch, output, true);
}

static void interpolate_floats(const elk_interpolation *shape, const void *image,
                               const elk_sample *row, void *scratch, void *output)
{
    const size_t length = shape->input_width * shape->channels;
    for (size_t k = 0; k < 2; k++) {
        const float *from = (const float *)image + (size_t)row->indices[k] * length;
        const float weight = row->weights[k];
        for (size_t i = 0; i < length; i += LANES)
            store_floats((float *)scratch + k * length + i, load_floats(from + i) * weight,
                         length - i);
    }
    blend_real_rows(shape, scratch, output, false);
}

static inline ints widen_signed(const uint8_t *from)
{
    return (widen_to_ints(from) ^ ELK_SIGN_FLIP) - ELK_SIGN_FLIP;
}

/* Integer sums are exact in any order, so the two rows are added at once. */
static void interpolate_int8(const elk_interpolation *shared_shape, const void *image,
                             const elk_sample *shared_row, void *scratch, void *output)
{
    const elk_interpolation shape = *shared_shape;
    const elk_sample row = *shared_row;
    const size_t channels = shape.channels, length = shape.input_width * channels;
    const uint8_t *top = (const uint8_t *)image + (size_t)row.indices[0] * length;
    const uint8_t *bottom = (const uint8_t *)image + (size_t)row.indices[1] * length;
    int32_t *blended = scratch;
    for (size_t i = 0; i < length; i += LANES)
        store_ints(blended + i,
                   widen_signed(top + i) * row.fixed_weights[0] +
                       widen_signed(bottom + i) * row.fixed_weights[1],
                   length - i);
    for (size_t x = 0; x < shape.width; x++) {
        const elk_sample column = shape.columns[x];
        const int32_t *left = blended + (size_t)column.indices[0] * channels;
        const int32_t *right = blended + (size_t)column.indices[1] * channels;
        uint8_t *pixel = (uint8_t *)output + x * shape.output_stride;
        for (size_t c = 0; c < channels; c += LANES) {
            /* Unsigned, because lanes beyond the row may overflow. */
            const uints sum = (uints)load_bytes(left + c) * (uint32_t)column.fixed_weights[0] +
                              (uints)load_bytes(right + c) * (uint32_t)column.fixed_weights[1];
            const uints rounded = sum + (1U << (2 * ELK_SAMPLE_BITS - 1)) - (sum >> 31);
            store_low_bytes(pixel + c, (ints)(rounded >> 2 * ELK_SAMPLE_BITS), channels - c);
        }
    }
}

/* The sum has up to 36 bits, so it is kept as high * 2^ELK_SAMPLE_BITS + low. */
static void interpolate_int16(const elk_interpolation *shape, const void *image,
                              const elk_sample *row, void *scratch, void *output)
{
    enum { BITS = ELK_SAMPLE_BITS };
    (void)scratch;
    const elk_interpolation local = *shape;
    const elk_sample down = *row;
    for (size_t x = 0; x < local.width; x++) {
        const elk_sample across = local.columns[x];
        int16_t *pixel = (int16_t *)output + x * (local.output_stride / sizeof *pixel);
        const int16_t *corners[ELK_CORNERS];
        for (int k = 0; k < ELK_CORNERS; k++)
            corners[k] = (const int16_t *)image + elk_corner_offset(&local, &down, &across, k);
        for (size_t c = 0; c < local.channels; c += LANES) {
            ints high = {0}, low = {0};
            for (size_t side = 0; side < 2; side++) {
                const ints blend = widen_shorts(corners[2 * side] + c) * down.fixed_weights[0] +
                                   widen_shorts(corners[2 * side + 1] + c) * down.fixed_weights[1];
                high += (blend >> BITS) * across.fixed_weights[side];
                low += (blend & ((1 << BITS) - 1)) * across.fixed_weights[side];
            }
            const ints half = (1 << (2 * BITS - 1)) + ((high + (low >> BITS)) >> 31);
            store_low_shorts(pixel + c, (high + ((low + half) >> BITS)) >> BITS,
                             local.channels - c);
        }
    }
}

#endif
