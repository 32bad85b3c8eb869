/* Kernels for recurrent layers, which multiply a few vectors at a time by their weights.
 *
 * Such a product reads each weight about once, so packing gains little. These kernels read the
 * weights where the model has them, and no copy is kept. */
#ifndef ELK_KERNELS_RECURRENT_RECURRENT_H
#define ELK_KERNELS_RECURRENT_RECURRENT_H

#include <stdbool.h>
#include <stddef.h>

#include "kernels/fixed_point.h"

/* Each vector of an elk_dot_products is followed by zeros, up to a multiple of this many bytes. */
enum { ELK_DOT_PADDING = 64 };

/* Adds the dot product of vector v and row r of the weights to sums[v * sum_stride + r]. A result
 * does not depend on the other rows and vectors. No size is 0. */
typedef struct elk_dot_products {
    const void *weights; /* dense rows, after which 64 bytes may be read */
    size_t rows, depth;
    const uint8_t *vectors;
    size_t vector_count, vector_bytes; /* with the padding */
    void *sums;
    size_t sum_stride;
} elk_dot_products;

typedef struct elk_recurrent_kernels {
    void (*dot_floats)(const elk_dot_products *products);

    /* These two take vectors of int16, and sums of int32 that wrap around. */
    void (*dot_int8)(const elk_dot_products *products);
    void (*dot_uint8)(const elk_dot_products *products, uint8_t weight_zero_point);

    /* elk_rescale() of each sum, in place. */
    void (*rescale)(elk_multiplier factor, int32_t *sums, size_t count);

    /* Adds elk_rescale() of each sum to a word, and saturates. */
    void (*add_rescaled)(elk_multiplier factor, const int32_t *sums, int16_t *words, size_t count);

    /* Quantizes to int8 over the reals' own range, stores each value less the zero point, and
     * returns the scale. That is NaN if a real is not finite. */
    float (*quantize_to_range)(const float *reals, size_t count, bool is_asymmetric,
                               int16_t *steps);
} elk_recurrent_kernels;

void elk_recurrent_init_c(elk_recurrent_kernels *kernels);
void elk_recurrent_init_avx2(elk_recurrent_kernels *kernels);
void elk_recurrent_init_avx512(elk_recurrent_kernels *kernels);
void elk_recurrent_init_neon(elk_recurrent_kernels *kernels);

#endif
