/* The parts of complex numbers, as loops that the compiler vectorizes. */
#ifndef ELK_KERNELS_SIGNAL_SIMD_PARTS_H
#define ELK_KERNELS_SIGNAL_SIMD_PARTS_H

#include <math.h>
#include <string.h>

#include "kernels/signal/signal.h"

/* In double, no square of a float overflows or vanishes. */
static inline double squared_magnitude(const float *number)
{
    return (double)number[0] * number[0] + (double)number[1] * number[1];
}

/* As hypotf(), an infinite part gives infinity even beside a NaN. */
static inline float magnitude(const float *number)
{
    const float infinity = INFINITY, root = (float)sqrt(squared_magnitude(number));
    uint32_t infinity_bits, bits;
    memcpy(&infinity_bits, &infinity, sizeof infinity_bits);
    memcpy(&bits, &root, sizeof bits);
    /* GCC turns a conditional into a branch around the root, and then does not vectorize. */
    const uint32_t mask =
        -(uint32_t)((fabsf(number[0]) == infinity) | (fabsf(number[1]) == infinity));
    bits = (bits & ~mask) | (infinity_bits & mask);
    float result;
    memcpy(&result, &bits, sizeof result);
    return result;
}

static void take_part(elk_complex_part part, const float *restrict input, float *restrict output,
                      size_t count)
{
    if (part == ELK_PART_REAL)
        for (size_t i = 0; i < count; i++) output[i] = input[2 * i];
    else if (part == ELK_PART_IMAGINARY)
        for (size_t i = 0; i < count; i++) output[i] = input[2 * i + 1];
    else if (part == ELK_PART_MAGNITUDE)
        for (size_t i = 0; i < count; i++) output[i] = magnitude(input + 2 * i);
    else
        for (size_t i = 0; i < count; i++) output[i] = (float)squared_magnitude(input + 2 * i);
}

#endif
