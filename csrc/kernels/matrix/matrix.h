/* Kernels that multiply and accumulate. convolution.h turns whole layers into calls to these.
 *
 * All work on a panel: the packed weights of a few adjacent output columns. A panel holds three
 * arrays with four bytes for each column (biases, mantissas and exponents of the multipliers), and
 * then its steps. A step has four bytes for each column: the weights of four, two or one inputs.
 * In a compact panel it has two, for two 8-bit weights that the kernel widens. */
#ifndef ELK_KERNELS_MATRIX_MATRIX_H
#define ELK_KERNELS_MATRIX_MATRIX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/fixed_point.h"
#include "kernels/matrix/row_coding.h"

enum {
    ELK_STEP_BYTES = 4,
    ELK_DEPTHWISE_VECTORS = 4, /* the width of a depthwise panel */

    /* Every kernel's tile of rows divides this. */
    ELK_ROW_MULTIPLE = 24,

    /* Staged input is followed by this many bytes, which kernels may read and write. */
    ELK_STAGING_SLACK = 256,

    /* The bytes of a row of weights that are packed at a time. */
    ELK_PACKED_PIECE = 16,

    /* So that a depthwise layer's sums of 16-bit inputs fit in 32 bits. */
    ELK_MOST_WIDE_TAPS = 511,
};

enum { ELK_PANEL_BIASES, ELK_PANEL_MANTISSAS, ELK_PANEL_EXPONENTS, ELK_PANEL_STEPS };

/* What follows the biases instead, in a hybrid layer and under ELK_RESCALE_64. */
enum { ELK_PANEL_SCALES = 1, ELK_PANEL_WEIGHT_SUMS };
enum { ELK_PANEL_HIGH_BIASES = 1, ELK_PANEL_SHORT_MULTIPLIERS };

/* How the kernels for 16-bit inputs make a result of a sum. */
typedef enum elk_sum_rule {
    ELK_RESCALE_32, /* to int16, by elk_rescale() of the low 32 bits */
    ELK_RESCALE_64, /* to int16, by elk_rescale_64() */
    ELK_KEEP_SUMS,  /* the low 32 bits, as int32 */
} elk_sum_rule;

/* A short multiplier is a mantissa of about 15 bits, above a right shift less one. */
enum { ELK_SHORT_SHIFT_BITS = 6 };

/* As the reference shortens it. Any above 2^15 saturates every sum but 0, so those are all one. */
static inline uint32_t elk_shorten_multiplier(elk_multiplier multiplier)
{
    const int32_t mantissa = elk_clamp((multiplier.mantissa + INT64_C(0x8000)) >> 16, 0, INT16_MAX);
    const int32_t shift = 14 - elk_clamp(multiplier.exponent, -31, 16);
    return shift < 0 ? (uint32_t)mantissa << (ELK_SHORT_SHIFT_BITS - shift)
                     : (uint32_t)mantissa << ELK_SHORT_SHIFT_BITS | (uint32_t)shift;
}

/* sum * multiplier, with ties rounded up. It wraps, as it does in TFLite. */
static inline int32_t elk_rescale_64(uint64_t sum, uint32_t multiplier)
{
    const int64_t halves = (int64_t)(sum * (multiplier >> ELK_SHORT_SHIFT_BITS)) >>
                           multiplier % (1 << ELK_SHORT_SHIFT_BITS);
    return (int32_t)(((uint64_t)halves + 1) >> 1);
}

/* The layout of weights and inputs that a level's kernels take. */
typedef struct elk_panel_format {
    size_t lanes;   /* columns in a vector; a panel is whole vectors */
    size_t vectors; /* the most in a panel of a product */

    /* 1: int8, each less the layer's weight offset. 2: int16. 4: float, or int32 for the
     * depthwise kernel of 16-bit inputs. The inputs of a product have the same size; those of an
     * 8-bit depthwise kernel are always bytes. */
    size_t weight_bytes;
    bool signed_bytes; /* whether inputs that are bytes are int8 */

    /* A vector holds its columns' first weights and then their second, not column after column. */
    bool planar;

    bool is_compact; /* whether weights of two bytes are stored as int8 */
} elk_panel_format;

/* The zero point and the clamp that are applied to each result. */
typedef struct elk_output_stage {
    int32_t zero_point, low, high; /* values of the output type; low <= zero_point <= high */
    float real_low, real_high;
} elk_output_stage;

/* Rows of inputs times one panel. A row is some runs of adjacent bytes, such as the lines of a
 * convolution's window, so windows are never copied out. */
typedef struct elk_product {
    const uint8_t *input;
    const uint32_t *row_offsets, *run_offsets; /* a run starts at the sum of one of each */
    size_t rows, runs, run_bytes;              /* a run is whole steps */
    const int32_t *row_terms;                  /* NULL, or a number to add to each row's sums */

    const uint8_t *panel;
    size_t columns;

    elk_output_stage stage;
    uint8_t *output;
    size_t output_stride;
    const uint32_t *output_offsets; /* NULL, or where each row goes instead */
    const uint8_t *output_table;    /* only for `applies_tables`: NULL, or a byte for each result */

    /* Only for a hybrid layer. The step is 1, or 0 if all rows share a coding. */
    const elk_row_coding *codings;
    size_t coding_step;

    /* Only for 16-bit inputs, and the zero point only for weights that are not compact. */
    elk_sum_rule rule;
    int32_t weight_zero_point;
} elk_product;

static inline const elk_row_coding *elk_product_coding(const elk_product *p, size_t row)
{
    return p->codings + row * p->coding_step;
}

static inline uint8_t *elk_product_output(const elk_product *p, size_t row)
{
    return p->output + (p->output_offsets ? p->output_offsets[row] : row * p->output_stride);
}

/* Rows of a depthwise convolution, each seen as one flat array of pixels' channels, so that narrow
 * layers fill whole vectors. The panel serves `columns` elements at `first`, and again after every
 * `period`, up to `length`. Tap t of element e of row r is element e of the array at
 * `input + r * input_stride + tap_offsets[t]`. */
typedef struct elk_depthwise {
    const uint8_t *input;
    size_t input_stride, rows;
    const uint32_t *tap_offsets;
    size_t steps;
    size_t first, columns, period, length;

    /* Unless the format is planar, 8-bit element 16a + 4b + c has lane 4a + c of vector b: that is
     * where interleaving the taps leaves it. */
    const uint8_t *panel;
    int32_t weight_offset; /* from -127 to 127 */

    elk_output_stage stage;
    uint8_t *output;
    size_t output_stride;
    elk_sum_rule rule; /* only for 16-bit inputs */
} elk_depthwise;

/* Rows of weights, each of which is to be a column of one vector of a panel. */
typedef struct elk_weight_rows {
    const uint8_t *rows;
    size_t row_stride, count; /* the vector's other columns get arbitrary weights */
    size_t bytes;             /* of each row; a multiple of ELK_PACKED_PIECE */
    uint8_t flip;             /* exclusive-ored with each byte */
    uint8_t *steps;
    size_t step_stride;
} elk_weight_rows;

/* The int8 weights of a panel that is not packed. */
typedef struct elk_unpacked {
    const uint8_t *weights; /* a row of `depth` for each column; 63 bytes may be read after them */
    size_t depth;
    size_t rows_left; /* in the whole matrix from these on; its panels are adjacent too */

    /* Holds elk_unpacked_scratch_bytes(), which the kernel keeps until it has new input. */
    uint8_t *scratch;
    bool has_new_input;
} elk_unpacked;

/* For whole vectors of input rows, and one of widened weights. */
static inline uint64_t elk_unpacked_scratch_bytes(const elk_panel_format *format, size_t rows,
                                                  size_t depth)
{
    return (rows + 2 * format->lanes) *
           ((uint64_t)depth * format->weight_bytes + format->lanes * ELK_STEP_BYTES);
}

typedef struct elk_matrix_routines {
    elk_panel_format format;
    void (*product)(const elk_product *product);
    bool applies_tables; /* of `product` */
    void (*depthwise)(const elk_depthwise *depthwise);

    /* Faster for square windows with an odd `side` from 3 to the most, which may be 0. Their lines
     * are each padded to whole steps, and each row's window starts `stride` of them, 1 or 2, below
     * the last. */
    void (*depthwise_rolling)(const elk_depthwise *depthwise, size_t side, size_t stride);
    size_t most_rolled_side;

    /* NULL, or a faster way to pack weights whose bytes need no other change. */
    void (*pack_rows)(const elk_weight_rows *weights);
} elk_matrix_routines;

typedef struct elk_matrix_kernels {
    elk_matrix_routines quantized, real;

    /* These have a product or a depthwise kernel, not both. A hybrid product takes what `quantize`
     * gives and int8 weights, and stores floats. The wide ones take int16 inputs. */
    elk_matrix_routines hybrid, wide_by_bytes, wide_by_words, wide_depthwise;

    /* A hybrid product of dense rows, each with a coding, whose panel has no steps. It takes no
     * `output_offsets`. */
    void (*product_unpacked)(const elk_product *product, const elk_unpacked *unpacked);

    /* For dense rows of floats, after which these may read 63 bytes. `quantize` writes values of
     * the hybrid format, as int16 less their zero point or as bytes, and into the staging slack. */
    void (*measure)(const float *input, size_t rows, size_t length, elk_extremes *out_extremes);
    void (*quantize)(uint8_t *output, const float *input, size_t rows, size_t length,
                     const elk_row_coding *codings);

    /* Replaces each float by the real that its quantized value stands for. */
    void (*round_to_coding)(float *values, size_t count, elk_row_coding coding);

    /* Joins `count` pieces of `bytes`, which start `stride` apart, exclusive-ored with `flip`. This
     * and `widen` may read 63 bytes too many and write into the staging slack. */
    void (*gather)(uint8_t *output, const uint8_t *input, size_t count, size_t bytes, size_t stride,
                   uint8_t flip);

    /* output[i] = (input[i] ^ flip) - zero. For formats with 2-byte weights. */
    void (*widen)(int16_t *output, const uint8_t *input, size_t count, uint8_t flip, uint8_t zero);

    /* The sum of each row's inputs times `factor`; may write into the staging slack. Its runs need
     * not be whole steps. For formats with 1-byte weights. */
    void (*sum_rows)(const elk_product *product, int32_t factor, int32_t *out_terms);
} elk_matrix_kernels;

void elk_matrix_init_c(elk_matrix_kernels *kernels);
void elk_matrix_init_avx2(elk_matrix_kernels *kernels);
void elk_matrix_init_avx512(elk_matrix_kernels *kernels);
void elk_matrix_init_avx512vnni(elk_matrix_kernels *kernels);
void elk_matrix_init_neon(elk_matrix_kernels *kernels);
void elk_matrix_init_neondot(elk_matrix_kernels *kernels);

#endif
