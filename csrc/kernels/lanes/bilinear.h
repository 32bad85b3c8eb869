/* Vector kernels that interpolate one row of an image. Each first weights the two input rows, which
 * is the reference's first multiplication, so that it is done once for many output pixels. */
#ifndef ELK_KERNELS_LANES_BILINEAR_H
#define ELK_KERNELS_LANES_BILINEAR_H

#include "kernels/lanes/lanes.h"

/* From two weighted rows, end to end, in the reference's order of additions. */
SPECIALIZED void blend_real_rows(elk_interpolation shape, const float *rows, uint8_t *output,
                                 bool to_bytes)
{
    const size_t channels = shape.channels, length = shape.input_width * channels;
    for (size_t x = 0; x < shape.width; x++, output += shape.output_stride) {
        const elk_sample column = shape.columns[x];
        const float *left = rows + (size_t)column.indices[0] * channels;
        const float *right = rows + (size_t)column.indices[1] * channels;
        for (size_t c = 0; c < channels; c += LANES) {
            const floats sum = load_floats(left + c) * column.weights[0] +
                               load_floats(left + length + c) * column.weights[0] +
                               load_floats(right + c) * column.weights[1] +
                               load_floats(right + length + c) * column.weights[1];
            if (to_bytes)
                store_low_bytes(output + c, to_ints(sum + 0.5f), channels - c);
            else
                store_floats((float *)output + c, sum, channels - c);
        }
    }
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
    blend_real_rows(*shape, scratch, output, true);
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
    blend_real_rows(*shape, scratch, output, false);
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

#endif
