/* Fourier transforms by Stockham's algorithm, which goes back and forth between two buffers and so
 * needs no bit reversal. Each pass splits every sequence into four that are interleaved. */
#ifndef ELK_KERNELS_SIGNAL_SIMD_FFT_H
#define ELK_KERNELS_SIGNAL_SIMD_FFT_H

#include <stdbool.h>

#include "kernels/signal/simd/complexes.h"

typedef struct four {
    complexes a, b, c, d;
} four;

/* The transform of the four vectors that lie `step` apart. */
ALWAYS_INLINE four butterfly(const complexes *from, size_t step)
{
    const complexes a = from[0], b = from[step], c = from[2 * step], d = from[3 * step];
    const complexes even_sum = add(a, c), even_difference = subtract(a, c);
    const complexes odd_sum = add(b, d), odd_difference = turned_difference(b, d);
    return (four){add(even_sum, odd_sum), add(even_difference, odd_difference),
                  subtract(even_sum, odd_sum), subtract(even_difference, odd_difference)};
}

/* Multiplies them by 1, `twiddle`, its square and its cube. */
ALWAYS_INLINE four rotate(four value, complexes twiddle)
{
    const complexes square = multiply(twiddle, twiddle);
    return (four){value.a, multiply(value.b, twiddle), multiply(value.c, square),
                  multiply(value.d, multiply(square, twiddle))};
}

ALWAYS_INLINE void store_four(complexes *to, size_t step, four value)
{
    to[0] = value.a;
    to[step] = value.b;
    to[2 * step] = value.c;
    to[3 * step] = value.d;
}

ALWAYS_INLINE complexes load_twiddles(const elk_fft *fft, size_t index)
{
    return (complexes){LOAD_DOUBLES(fft->real_twiddles + index),
                       LOAD_DOUBLES(fft->imaginary_twiddles + index)};
}

/* A pass over one sequence of `length`, whose neighbours share a vector. */
static void first_pass(const elk_fft *fft, size_t length, const complexes *restrict from,
                       complexes *restrict to)
{
    const size_t quarter = length / 4 / LANES;
    for (size_t i = 0; i < quarter; i++) {
        const four x =
            rotate(butterfly(from + i, quarter), load_twiddles(fft, (quarter + i) * LANES));
        const complexes ac_low = SHUFFLE_COMPLEXES(x.a, x.c, LOW_HALVES);
        const complexes ac_high = SHUFFLE_COMPLEXES(x.a, x.c, HIGH_HALVES);
        const complexes bd_low = SHUFFLE_COMPLEXES(x.b, x.d, LOW_HALVES);
        const complexes bd_high = SHUFFLE_COMPLEXES(x.b, x.d, HIGH_HALVES);
        store_four(to + 4 * i, 1,
                   (four){SHUFFLE_COMPLEXES(ac_low, bd_low, LOW_HALVES),
                          SHUFFLE_COMPLEXES(ac_low, bd_low, HIGH_HALVES),
                          SHUFFLE_COMPLEXES(ac_high, bd_high, LOW_HALVES),
                          SHUFFLE_COMPLEXES(ac_high, bd_high, HIGH_HALVES)});
    }
}

/* A pass over sequences of `length` that lie side by side, in rows of `width` vectors. */
static void pass(const elk_fft *fft, size_t length, size_t width, const complexes *restrict from,
                 complexes *restrict to)
{
    const size_t quarter = length / 4, step = quarter * width;
    for (size_t i = 0; i < width; i++) store_four(to + i, width, butterfly(from + i, step));
    for (size_t row = 1; row < quarter; row++) {
        const complexes twiddle = {fft->real_twiddles[quarter + row] - (doubles){0},
                                   fft->imaginary_twiddles[quarter + row] - (doubles){0}};
        for (size_t i = 0; i < width; i++)
            store_four(to + 4 * row * width + i, width,
                       rotate(butterfly(from + row * width + i, step), twiddle));
    }
}

/* Transforms such sequences, and returns the buffer that has the result. */
static const complexes *transform(const elk_fft *fft, size_t length, size_t width,
                                  complexes *values, complexes *spare)
{
    for (; length >= 4; length /= 4, width *= 4) {
        complexes *const result = spare;
        pass(fft, length, width, values, result);
        spare = values;
        values = result;
    }
    for (size_t i = 0; length == 2 && i < width; i++) {
        const complexes a = values[i], b = values[width + i];
        values[i] = add(a, b);
        values[width + i] = subtract(a, b);
    }
    return values;
}

/* Fills `vectors` with `count` floats, as pairs, and then with zeros. */
ALWAYS_INLINE void load_padded(const float *from, const double *factors, size_t count,
                               complexes *to, size_t vectors)
{
    size_t i = 0;
    for (; i < count / PARTS; i++)
        to[i] = load_pairs(from + i * PARTS, factors ? factors + i * PARTS : NULL);
    if (count % PARTS) {
        to[i] =
            load_some_pairs(from + i * PARTS, factors ? factors + i * PARTS : NULL, count % PARTS);
        i++;
    }
    for (; i < vectors; i++) to[i] = (complexes){0};
}

/* `packed` is the transform of `half` pairs of samples, each taken as a complex number. Its bins k
 * and half - k together give those two bins of the samples' own transform. */
static void unpack_bins(const elk_fft *fft, size_t half, const complexes *packed, float *bins)
{
    const size_t vectors = half / LANES;
    for (size_t i = 0; i < vectors / 2; i++) {
        const complexes low = packed[i];
        const complexes high = conjugate(SHUFFLE_COMPLEXES(packed[(vectors - i) & (vectors - 1)],
                                                           packed[vectors - i - 1], MIRRORED));
        const complexes even = add(low, high);
        const complexes odd =
            multiply(turned_difference(low, high), load_twiddles(fft, half / 2 + i * LANES));
        const complexes rising = {(even.real + odd.real) / 2, (even.imaginary + odd.imaginary) / 2};
        const complexes falling = {(even.real - odd.real) / 2,
                                   (odd.imaginary - even.imaginary) / 2};
        store_pairs(bins + i * PARTS, rising);
        store_pairs(bins + (vectors - i - 1) * PARTS + 2,
                    SHUFFLE_COMPLEXES(falling, falling, REVERSED));
    }
    bins[half] = (float)packed[vectors / 2].real[0];
    bins[half + 1] = (float)-packed[vectors / 2].imaginary[0];
}

static void real_fft(const elk_fft *fft, const float *samples, const double *window, size_t count,
                     float *bins, void *scratch)
{
    const size_t half = elk_fft_padded_length(fft->length) / 2, vectors = half / LANES;
    complexes *first = scratch, *second = first + vectors;
    if (window)
        load_padded(samples, window, count, first, vectors);
    else
        load_padded(samples, NULL, count, first, vectors);
    first_pass(fft, half, first, second);
    const complexes *packed = transform(fft, half / 4, 4 / LANES, second, first);

    /* Padding puts more bins between those that are wanted. */
    float padded_bins[ELK_FFT_SHORTEST + 2];
    const bool is_padded = fft->length < ELK_FFT_SHORTEST;
    unpack_bins(fft, half, packed, is_padded ? padded_bins : bins);
    for (size_t k = 0; is_padded && k <= fft->length / 2; k++)
        memcpy(bins + 2 * k, padded_bins + 2 * k * ELK_FFT_SHORTEST / fft->length,
               2 * sizeof *bins);
}

static void column_fft(const elk_fft *fft, float *values, size_t columns, size_t stride,
                       void *scratch)
{
    const size_t width = elk_divide_up(columns, LANES);
    complexes *first = scratch, *second = first + fft->length * width;
    for (size_t row = 0; row < fft->length; row++)
        load_padded(values + row * stride, NULL, 2 * columns, first + row * width, width);
    const complexes *result = transform(fft, fft->length, width, first, second);
    for (size_t row = 0; row < fft->length; row++) {
        float strip[2 * ELK_FFT_STRIP];
        float *to = columns == ELK_FFT_STRIP ? values + row * stride : strip;
        for (size_t i = 0; i < width; i++) store_pairs(to + i * PARTS, result[row * width + i]);
        if (to == strip) memcpy(values + row * stride, strip, 2 * columns * sizeof *strip);
    }
}

#endif
