/* Kernels for weights of 4 or 2 bits, which stay packed, and may have a scale for each block.
 *
 * A panel holds the weights of `panel_columns` adjacent output columns, in arrays by column. It
 * starts with two of floats: the sum of the column's real weights, and what rounding that left
 * over. Then each block has its scales, its zero points as floats if there are any, and its steps.
 *
 * A step has four bytes for each column, and holds 8 or 16 weights as unsigned numbers. The lowest
 * bits of the four bytes are its first four weights, the next bits the next four, and so on. */
#ifndef ELK_KERNELS_NARROW_NARROW_H
#define ELK_KERNELS_NARROW_NARROW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    ELK_MAX_PANEL_COLUMNS = 64,
    ELK_WEIGHT_SUM_BYTES = 2 * sizeof(float),

    /* Every level's tile of rows divides this. */
    ELK_NARROW_ROW_MULTIPLE = 12,

    /* The weights in a block, whose sum of products must fit in 32 bits. */
    ELK_MAX_BLOCK_WEIGHTS = 1 << 20,

    /* The bits that a float32 has and a float16 lacks. */
    ELK_SHORT_SCALE_SHIFT = 13,
};

typedef struct elk_narrow_format {
    size_t bits; /* of a weight: 4 or 2 */
    size_t blocks, block_steps;
    bool has_zero_points;

    /* Otherwise scales are floats. A short one is a uint16_t, and the float's bits are
     * `scale_base + (it << ELK_SHORT_SCALE_SHIFT)`. */
    bool has_short_scales;
    uint32_t scale_base;
} elk_narrow_format;

static inline size_t elk_narrow_step_weights(const elk_narrow_format *format)
{
    return format->bits == 4 ? 8 : 16;
}

/* What one column takes of a block before the steps. */
static inline size_t elk_narrow_header_bytes(const elk_narrow_format *format)
{
    return (format->has_short_scales ? sizeof(uint16_t) : sizeof(float)) +
           (format->has_zero_points ? sizeof(float) : 0);
}

/* One block of one row of inputs. With a column's block, it adds this to the row's total:
 * scale * factor * (start + the sum of inputs times weights - zero point * sum). */
typedef struct elk_block_terms {
    int32_t start;
    int32_t sum;  /* only with `has_zero_points` */
    float factor; /* only with `has_factors` */
} elk_block_terms;

/* A result is bias + scale * (total - zero_point * the sum of the column's real weights). */
typedef struct elk_row_terms {
    float scale, zero_point;
} elk_row_terms;

/* Rows of inputs times one panel. */
typedef struct elk_narrow_product {
    const elk_narrow_format *format;
    const uint8_t *panel;
    size_t rows, columns;

    const int8_t *input; /* row after row, with a value for each weight of each step */
    const elk_block_terms *block_terms;
    bool has_factors;

    /* Only for `product`. */
    const elk_row_terms *row_terms;
    const float *biases; /* NULL, or one for each column and then 64 bytes that may be read */
    float low, high;
    float *output;
    size_t output_stride; /* in floats */
} elk_narrow_product;

typedef struct elk_narrow_kernels {
    size_t panel_columns;
    void (*product)(const elk_narrow_product *product);

    /* The first row's totals for every column of the panel, added in double and with no factors. */
    void (*precise_totals)(const elk_narrow_product *product, double *out_totals);

    /* The Walsh-Hadamard transform of each `size` values, times `factor`. The size is a power of
     * two that divides `count`. `output` may be `input`. */
    void (*hadamard)(const float *input, float *output, size_t count, size_t size, float factor);
} elk_narrow_kernels;

void elk_narrow_init_c(elk_narrow_kernels *kernels);
void elk_narrow_init_avx2(elk_narrow_kernels *kernels);
void elk_narrow_init_avx512(elk_narrow_kernels *kernels);
void elk_narrow_init_avx512vnni(elk_narrow_kernels *kernels);
void elk_narrow_init_neon(elk_narrow_kernels *kernels);
void elk_narrow_init_neondot(elk_narrow_kernels *kernels);

#endif
