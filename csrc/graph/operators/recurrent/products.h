/* Multiplies a few vectors by a matrix of weights: in float32, in integers, or with dynamic-range
 * quantization. Every recurrent operator does its products this way. */
#ifndef ELK_GRAPH_OPERATORS_RECURRENT_PRODUCTS_H
#define ELK_GRAPH_OPERATORS_RECURRENT_PRODUCTS_H

#include "graph/operators/numbers.h"
#include "graph/operators/operands.h"
#include "kernels/kernels.h"

enum { ELK_MOST_VECTORS = 32 };

typedef enum elk_arithmetic {
    ELK_ARITHMETIC_FLOAT,

    /* Dynamic range: float vectors, each quantized over its own range, and int8 weights. */
    ELK_ARITHMETIC_SYMMETRIC,
    ELK_ARITHMETIC_ASYMMETRIC,

    /* int8 vectors and weights, and int16 results that saturate. */
    ELK_ARITHMETIC_INTEGER,
} elk_arithmetic;

/* One of an operator's inputs. */
typedef struct elk_weights {
    int input;               /* 0 if it is left out */
    float scale;             /* 0 for float32 */
    const float *row_scales; /* NULL, or in place of `scale` */
    elk_multiplier factor;   /* for ELK_ARITHMETIC_INTEGER: from a sum to a result */
} elk_weights;

/* The most that an operator's products need. */
typedef struct elk_product_limits {
    elk_arithmetic arithmetic;
    size_t vectors, depth, rows;
} elk_product_limits;

/* The vectors of the next products, in the form that the kernels take. */
typedef struct elk_vectors {
    const elk_run *run;
    elk_arithmetic arithmetic;
    uint8_t *values;
    int32_t *sums; /* as many as the limits' vectors and rows; free for use between products */
    size_t count, depth, bytes;
    float scales[ELK_MOST_VECTORS];
} elk_vectors;

/* For `create`: the arithmetic for an input 0 of float32 or int8, and these weights. */
elk_arithmetic elk_choose_arithmetic(const elk_step *step, const elk_tensor *weights,
                                     int asymmetric_field);

/* The types that a matrix may have. Old converters label dynamic-range int8 weights as uint8. */
uint32_t elk_matrix_types(elk_arithmetic arithmetic);

/* For `create`: checks that the input has one of these types, and finds its scale. */
elk_status elk_check_weights(const elk_step *step, uint32_t types, elk_weights *weights);

/* The same for elk_add_products(), whose dynamic-range weights may have a scale for each row. */
elk_status elk_check_matrix(const elk_step *step, uint32_t types, elk_weights *weights);

/* For `reshape`: the sizes of a matrix, which must have elements. */
elk_status elk_measure_matrix(const elk_tensor *tensor, size_t *out_rows, size_t *out_depth);

/* Fails unless the tensor has exactly this shape: a vector if `depth` is 0. */
elk_status elk_expect_sizes(const elk_tensor *tensor, size_t rows, size_t depth);

/* For `reshape`: raises `*bytes` to the scratch memory that elk_vectors_open() needs, with
 * `more` after it. */
elk_status elk_reserve_products(const elk_product_limits *limits, uint64_t more, size_t *bytes);

/* Returns those further bytes. */
void *elk_vectors_open(elk_vectors *vectors, const elk_run *run, const elk_product_limits *limits,
                       void *scratch);

/* Forgets the vectors. The next ones each have `depth` values. */
void elk_vectors_restart(elk_vectors *vectors, size_t depth);

/* Adds a vector of floats, or of int8 with this zero point. */
void elk_vectors_append(elk_vectors *vectors, const void *values, int32_t zero_point);

/* For ELK_ARITHMETIC_INTEGER: adds a vector with no zero point, for the caller to fill. */
int16_t *elk_vectors_append_words(elk_vectors *vectors);

/* The kernels' view of the vectors and of an input with this many rows. It has no sums yet. */
elk_dot_products elk_vectors_against(const elk_vectors *vectors, int input, size_t rows);

/* Adds the product with vector v to the `rows` results that start at number `v * stride`. `biases`
 * is NULL, or for ELK_ARITHMETIC_INTEGER what to add to each row's sum before it is rescaled. */
void elk_add_products(const elk_vectors *vectors, const elk_weights *weights, const int32_t *biases,
                      size_t rows, void *results, size_t stride);

/* Sets `count` floats or int32 values to the biases, or to zeros if there are none. */
static inline void elk_start_sums(void *sums, const void *biases, size_t count)
{
    if (biases)
        memcpy(sums, biases, count * sizeof(int32_t));
    else
        memset(sums, 0, count * sizeof(int32_t));
}

#endif
