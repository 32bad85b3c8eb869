/* The kernels of every vector level that quantize a hybrid layer's input, written over the
 * primitives that the including file has defined (see level.h). */
#ifndef ELK_KERNELS_MATRIX_SIMD_QUANTIZE_H
#define ELK_KERNELS_MATRIX_SIMD_QUANTIZE_H

INLINE void widen_extremes(vector values, vector *above, vector *below)
{
    *above = max_32(*above, values);
    *below = max_32(*below, exclusive_or(values, splat_32(INT32_MIN)));
}

static void measure(const float *input, size_t rows, size_t length, elk_extremes *out_extremes)
{
    for (size_t row = 0; row < rows; row++, input += length) {
        vector above[2] = {splat_32(0), splat_32(0)}, below[2] = {splat_32(0), splat_32(0)};
        size_t at = 0;
        for (; at + (size_t)2 * LANES <= length; at += (size_t)2 * LANES) {
            UNROLLED (i, 2) widen_extremes(load(input + at + i * LANES), &above[i], &below[i]);
        }
        for (; at < length; at += LANES)
            widen_extremes(
                first_bytes(load(input + at), elk_min_size(length - at, LANES) * sizeof(float)),
                above, below);
        store_largest_lanes(&out_extremes[row], max_32(above[0], above[1]),
                            max_32(below[0], below[1]));
    }
}

/* As elk_round_small(). */
INLINE vector round_steps(const float *input, float inverse)
{
    const floats shifted = (floats)load(input) * inverse + ELK_ROUNDER;
    return (vector)((uints)shifted - ELK_ROUNDER_BITS);
}

/* Stages one vector, from the first `count` floats and whatever fills their last vector. */
INLINE void quantize_vector(uint8_t *output, const float *input, size_t count,
                            elk_row_coding coding)
{
    vector steps[4];
    UNROLLED (v, ELK_STEP_BYTES / WEIGHT_BYTES)
        steps[v] = (size_t)v * LANES < count ? round_steps(input + v * LANES, coding.inverse)
                                             : splat_32(0);
    if (WEIGHT_BYTES == 1) {
        const int32_t low = SIGNED_BYTES ? INT8_MIN : 0;
        const bounds b = make_bounds(&(elk_output_stage){
            .zero_point = low + coding.zero, .low = low, .high = low + UINT8_MAX});
        store(output, in_order(narrow(steps, &b, false)));
    } else {
        UNROLLED (v, 2) steps[v] = clamp_32(steps[v], -coding.zero, UINT8_MAX - coding.zero);
        store(output, narrow_to_words(steps[0], steps[1]));
    }
}

static void quantize(uint8_t *output, const float *input, size_t rows, size_t length,
                     const elk_row_coding *codings)
{
    enum { COUNT = VECTOR_BYTES / WEIGHT_BYTES };
    for (size_t row = 0; row < rows; row++, input += length, output += length * WEIGHT_BYTES) {
        const elk_row_coding coding = codings[row];
        size_t at = 0;
        for (; at + COUNT <= length; at += COUNT)
            quantize_vector(output + at * WEIGHT_BYTES, input + at, COUNT, coding);
        if (at < length)
            quantize_vector(output + at * WEIGHT_BYTES, input + at, length - at, coding);
    }
}

static void round_to_coding(float *values, size_t count, elk_row_coding coding)
{
    size_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        const vector steps = clamp_32(round_steps(values + at, coding.inverse), -coding.zero,
                                      UINT8_MAX - coding.zero);
        store(values + at, (vector)(__builtin_convertvector((ints)steps, floats) * coding.scale));
    }
    for (; at < count; at++) values[at] = (float)elk_steps_of(values[at], coding) * coding.scale;
}

#endif
