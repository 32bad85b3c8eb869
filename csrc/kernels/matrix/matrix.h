/* Kernels that multiply and accumulate. convolution.h turns whole layers into calls to these.
 *
 * All work on a panel: the packed weights of a few adjacent output columns. A panel holds three
 * arrays with four bytes for each column (biases, mantissas and exponents of the multipliers), and
 * then its steps. A step has four bytes for each column: the weights of four, two or one inputs. */
#ifndef ELK_KERNELS_MATRIX_MATRIX_H
#define ELK_KERNELS_MATRIX_MATRIX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    ELK_STEP_BYTES = 4,
    ELK_DEPTHWISE_VECTORS = 4, /* the width of a depthwise panel */

    /* Every kernel's tile of rows divides this. */
    ELK_ROW_MULTIPLE = 24,

    /* Staged input is followed by this many bytes, which kernels may read and write. */
    ELK_STAGING_SLACK = 256,
};

enum { ELK_PANEL_BIASES, ELK_PANEL_MANTISSAS, ELK_PANEL_EXPONENTS, ELK_PANEL_STEPS };

/* The layout of weights and inputs that a level's kernels take. */
typedef struct elk_panel_format {
    size_t lanes;   /* columns in a vector; a panel is whole vectors */
    size_t vectors; /* the most in a panel of a product */

    /* 1: int8, each less the layer's weight offset. 2: int16. 4: float. The inputs of a product
     * have the same size; those of an 8-bit depthwise kernel are always bytes. */
    size_t weight_bytes;
    bool signed_bytes; /* whether inputs that are bytes are int8 */

    /* A vector holds its columns' first weights and then their second, not column after column. */
    bool planar;
} elk_panel_format;

/* The zero point and the clamp that are applied to each result. */
typedef struct elk_output_stage {
    int32_t zero_point, low, high; /* values of the 8-bit type; low <= zero_point <= high */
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
} elk_product;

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
} elk_depthwise;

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
} elk_matrix_routines;

typedef struct elk_matrix_kernels {
    elk_matrix_routines quantized, real;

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
