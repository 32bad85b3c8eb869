/* Kernels for Fourier transforms, complex numbers and random bits.
 *
 * A complex number is two floats, real part first. A kernel reads exactly its input and writes
 * exactly its output. Every level gives the same bytes. */
#ifndef ELK_KERNELS_SIGNAL_SIGNAL_H
#define ELK_KERNELS_SIGNAL_SIGNAL_H

#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"

enum {
    /* A shorter real transform is padded to this length, which fills the widest vectors. */
    ELK_FFT_SHORTEST = 32,

    /* The most columns that are transformed together: one cache line of complex numbers. */
    ELK_FFT_STRIP = 8,
};

/* A forward transform. It computes in double, because a logarithm of the spectrum would show the
 * rounding noise of float in the quiet bins. */
typedef struct elk_fft {
    size_t length; /* a power of two */

    /* Entry n / 4 + k is exp(-2 pi i k / n), for k < n / 4 and each power of two n from 4 up. */
    const double *real_twiddles, *imaginary_twiddles;
} elk_fft;

static inline size_t elk_fft_padded_length(size_t length)
{
    return elk_max_size(length, ELK_FFT_SHORTEST);
}

/* `table` has room for elk_fft_padded_length() values, and must last as long as the result. */
elk_fft elk_fft_init(size_t length, double *table);

/* Scratch memory is aligned to ELK_ALIGNMENT. */
static inline size_t elk_real_fft_scratch_bytes(size_t length)
{
    return 2 * elk_fft_padded_length(length) * sizeof(double);
}

static inline size_t elk_column_fft_scratch_bytes(size_t length)
{
    return 4 * length * ELK_FFT_STRIP * sizeof(double);
}

typedef enum elk_complex_part {
    ELK_PART_REAL,
    ELK_PART_IMAGINARY,
    ELK_PART_MAGNITUDE,
    ELK_PART_SQUARED_MAGNITUDE,
} elk_complex_part;

/* Where a counter-based generator stands. Each block of words adds one to `counter`. */
typedef struct elk_random_stream {
    uint64_t key, counter;
    uint64_t upper_counter; /* only Philox has this half, and nothing carries into it */
} elk_random_stream;

enum { ELK_PHILOX_WORDS = 4, ELK_THREEFRY_WORDS = 2 }; /* in a block */

/* Writes the next `count` 32-bit words to `output`, which may be of any type. */
typedef void (*elk_random_bits)(elk_random_stream stream, void *output, size_t count);

typedef struct elk_signal_kernels {
    /* The length / 2 + 1 bins of `count` samples, at most the length, that zeros follow. `window`
     * is NULL, or has a factor for each sample. */
    void (*real_fft)(const elk_fft *fft, const float *samples, const double *window, size_t count,
                     float *bins, void *scratch);

    /* Transforms up to ELK_FFT_STRIP columns of complex numbers in place. Their rows lie `stride`
     * floats apart. */
    void (*column_fft)(const elk_fft *fft, float *values, size_t columns, size_t stride,
                       void *scratch);

    void (*take_part)(elk_complex_part part, const float *input, float *output, size_t count);

    /* Philox 4x32 with 10 rounds, and Threefry 2x32 with 20. */
    elk_random_bits philox, threefry;
} elk_signal_kernels;

void elk_signal_init_c(elk_signal_kernels *kernels);
void elk_signal_init_avx2(elk_signal_kernels *kernels);

#endif
