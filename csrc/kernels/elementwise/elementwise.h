/* Kernels that work on each element, or on a few neighbours.
 *
 * Unless it says otherwise, a kernel may read 64 bytes after an input or its scratch memory, and
 * writes exactly its output. Every level gives the same bytes, except for float exponentials and
 * logarithms. */
#ifndef ELK_KERNELS_ELEMENTWISE_ELEMENTWISE_H
#define ELK_KERNELS_ELEMENTWISE_ELEMENTWISE_H

#include <float.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/elementwise/combination.h"
#include "kernels/elementwise/word_functions.h"
#include "kernels/fixed_functions.h"
#include "kernels/float16.h"
#include "kernels/float_functions.h"

/* The XOR that maps int8 to uint8 in the same order. A `flip` is this for int8, and 0 for uint8. */
enum { ELK_SIGN_FLIP = 0x80 };

/* How bytes stand for reals: real = scale * ((byte ^ flip) - zero_point). */
typedef struct elk_byte_coding {
    float scale;
    int32_t zero_point; /* from 0 to 255 */
    uint8_t flip;
} elk_byte_coding;

/* A rectangle of at least one pixel, to be reduced to one pixel. Strides count elements. */
typedef struct elk_area {
    size_t rows, row_stride, columns, column_stride, channels;
} elk_area;

/* Never 0, so it is safe to divide by. */
static inline int32_t elk_area_pixels(const elk_area *area)
{
    const int32_t pixels = (int32_t)(area->rows * area->columns);
    return pixels > 1 ? pixels : 1;
}

/* The most pixels in an area of bytes or of words, so that a rounded sum fits an int32_t. */
enum { ELK_MAX_SUMMED_BYTES = 1 << 23, ELK_MAX_SUMMED_WORDS = UINT16_MAX - 1 };

typedef enum elk_float_reduction {
    ELK_REDUCE_SUM,
    ELK_REDUCE_MEAN,
    ELK_REDUCE_MAX,
    ELK_REDUCE_MIN,
} elk_float_reduction;

/* The result for no values at all. */
static inline float elk_float_reduction_start(elk_float_reduction reduction)
{
    return reduction == ELK_REDUCE_MAX ? -FLT_MAX : reduction == ELK_REDUCE_MIN ? FLT_MAX : 0;
}

/* One tap of an unpooling window, for a row of pixels. An index, seen as an int32, names the tap
 * if it is `code`, or from `low` up to but not including `high`. */
typedef struct elk_unpooling_tap {
    size_t pixels, channels, output_stride; /* the stride counts elements */
    int32_t code, low, high;
} elk_unpooling_tap;

static inline bool elk_names_tap(const elk_unpooling_tap *tap, int32_t index)
{
    return index == tap->code || (index >= tap->low && index < tap->high);
}

/* Weights of fixed-point interpolation have this many fraction bits. */
enum { ELK_SAMPLE_BITS = 10 };

/* Where one output row or column lies between two of the input's. */
typedef struct elk_sample {
    int32_t indices[2];
    union {
        float weights[2];
        int32_t fixed_weights[2]; /* for int8 and int16: neither is negative, and they sum to one */
    };
} elk_sample;

/* What the rows of one bilinear resize have in common. */
typedef struct elk_interpolation {
    const elk_sample *columns; /* `width` of them */
    size_t input_width, width, channels;
    size_t output_stride; /* bytes from one pixel to the next */
} elk_interpolation;

/* An output pixel's four neighbours, in the order that the reference sums them in. */
enum { ELK_CORNERS = 4 };

static inline size_t elk_corner_offset(const elk_interpolation *shape, const elk_sample *row,
                                       const elk_sample *column, int corner)
{
    const size_t y = (size_t)row->indices[corner % 2], x = (size_t)column->indices[corner / 2];
    return (y * shape->input_width + x) * shape->channels;
}

/* Writes the output row that `row` places in `image`. `scratch` holds two input rows as floats. */
typedef void (*elk_interpolate)(const elk_interpolation *shape, const void *image,
                                const elk_sample *row, void *scratch, void *output);

typedef struct elk_byte_softmax {
    /* By distance below a row's largest value, with 31 fraction bits. The first is INT32_MAX. */
    int32_t exponentials[256];
    size_t length; /* of a row */
    uint8_t input_flip, output_flip;
} elk_byte_softmax;

/* Stores the exponentials of one row, and returns their sum for elk_softmax_factor(). */
uint64_t elk_softmax_exponentiate(const elk_byte_softmax *softmax, const uint8_t *input,
                                  int32_t *exponentials);

/* A row's largest value, and the sum of its exponentials once that is subtracted. */
typedef struct elk_softmax_terms {
    float largest, sum;
} elk_softmax_terms;

typedef struct elk_elementwise_kernels {
    /* output[i] = table[input[i]], with 256 entries. Works in place, and touches no byte beyond
     * `count`. */
    void (*lookup)(const uint8_t *input, uint8_t *output, size_t count, const uint8_t *table);

    /* Rounds half away from zero and saturates. NaN gives the lowest value. */
    void (*quantize)(const elk_byte_coding *coding, const float *input, uint8_t *output,
                     size_t count);
    void (*dequantize)(const elk_byte_coding *coding, const uint8_t *input, float *output,
                       size_t count);

    void (*quantize_words)(float scale, int32_t zero_point, const float *input, int16_t *output,
                           size_t count);
    void (*dequantize_words)(float scale, int32_t zero_point, const int16_t *input, float *output,
                             size_t count);

    /* elk_half_to_float() and elk_float_to_half() of each value. */
    void (*widen_halves)(const uint16_t *input, float *output, size_t count);
    void (*narrow_to_halves)(const float *input, uint16_t *output, size_t count);

    /* These four work in place. Words have no ELK_SQUARED_DIFFERENCE. Their zero points are 0,
     * except in an ELK_PRELU whose `b` holds 8-bit values. */
    void (*map_floats)(const elk_float_map *map, const float *input, float *output, size_t count);
    void (*combine_floats)(const elk_float_combination *how, const float *a, const float *b,
                           float *output, size_t count);
    void (*combine_bytes)(const elk_quantized_combination *how, uint8_t flip, const uint8_t *a,
                          const uint8_t *b, uint8_t *output, size_t count);
    void (*combine_words)(const elk_quantized_combination *how, const int16_t *a, const int16_t *b,
                          int16_t *output, size_t count);

    /* elk_rescale_word(), elk_curve_at() and elk_sigmoid_curve_at() of each word. They work in
     * place. */
    void (*rescale_words)(const elk_rescaling *how, const int16_t *input, int16_t *output,
                          size_t count);
    void (*follow_curve)(const elk_curve *curve, const int16_t *input, int16_t *output,
                         size_t count);
    void (*follow_sigmoid)(const elk_sigmoid_curve *curve, const int16_t *input, int16_t *output,
                           size_t count);

    /* elk_fixed_squash() of each word. Works in place. */
    void (*squash_words)(elk_squash function, int integer_bits, const int16_t *input,
                         int16_t *output, size_t count);

    /* For each channel: the sum of byte ^ flip; the mean value, rounded half away from zero; and
     * the byte for which byte ^ order is largest. */
    void (*sum_bytes)(const elk_area *area, uint8_t flip, const uint8_t *input, int32_t *output);
    void (*average_bytes)(const elk_area *area, uint8_t flip, const uint8_t *input,
                          uint8_t *output);
    void (*largest_bytes)(const elk_area *area, uint8_t order, const uint8_t *input,
                          uint8_t *output);

    /* The same for words, where an `order` of 0 finds the largest and one of -1 the smallest. */
    void (*sum_words)(const elk_area *area, const int16_t *input, int32_t *output);
    void (*average_words)(const elk_area *area, const int16_t *input, int16_t *output);
    void (*largest_words)(const elk_area *area, int16_t order, const int16_t *input,
                          int16_t *output);

    /* Takes pixels in row-major order. The largest and smallest ignore NaN. */
    void (*reduce_floats)(const elk_area *area, elk_float_reduction reduction, const float *input,
                          float *output);

    /* For each channel: the first pixel's value, replaced in row-major order by any greater one,
     * and that pixel's number. */
    void (*find_largest_floats)(const elk_area *area, const float *input, float *values,
                                int32_t *positions);

    /* Copies each value whose index names the tap, and leaves the rest of the output as it is. */
    void (*unpool)(const elk_unpooling_tap *tap, const float *values, const int32_t *indices,
                   float *output);

    /* The first position at which byte ^ order is largest: in each of `count` dense rows of
     * `length`, or in each of `count` columns of `length` rows that lie `stride` apart. */
    void (*find_in_rows)(const uint8_t *input, size_t count, size_t length, uint8_t order,
                         int32_t *positions);
    void (*find_in_columns)(const uint8_t *input, size_t count, size_t length, size_t stride,
                            uint8_t order, int32_t *positions);

    elk_interpolate interpolate_uint8, interpolate_int8, interpolate_int16, interpolate_floats;

    /* None works in place. `scratch` holds elk_softmax_scratch_bytes(). */
    void (*softmax_bytes)(const elk_byte_softmax *softmax, const uint8_t *input, uint8_t *output,
                          size_t rows, int32_t *scratch);
    void (*softmax_words)(const elk_word_softmax *softmax, const int16_t *input, int16_t *output,
                          size_t length, int32_t *scratch);
    elk_softmax_terms (*softmax_floats)(float beta, const float *input, float *output,
                                        size_t length);
} elk_elementwise_kernels;

/* Short rows are taken several at a time, up to this many values in all. */
enum { ELK_SOFTMAX_BATCH = 1024 };

static inline size_t elk_softmax_scratch_bytes(size_t length)
{
    return (length + ELK_SOFTMAX_BATCH) * sizeof(int32_t);
}

void elk_elementwise_init_c(elk_elementwise_kernels *kernels);
void elk_elementwise_init_avx2(elk_elementwise_kernels *kernels);
void elk_elementwise_init_avx512(elk_elementwise_kernels *kernels);
void elk_elementwise_init_avx512vnni(elk_elementwise_kernels *kernels);
void elk_elementwise_init_neon(elk_elementwise_kernels *kernels);

#endif
