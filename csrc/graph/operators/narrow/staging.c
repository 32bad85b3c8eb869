/* Makes a row of inputs ready for a product with packed weights. */
#include "graph/operators/narrow/staging.h"

#include "graph/operators/narrow/blocks.h"
#include "kernels/kernels.h"

/* The scratch memory has three areas of this size: for reals, for what the quantizing kernel
 * writes, and for int8. */
static size_t area_bytes(const elk_staging *staging)
{
    return elk_round_up(staging->weights->depth * sizeof(float) + ELK_STAGING_SLACK, ELK_ALIGNMENT);
}

size_t elk_staging_scratch_bytes(const elk_staging *staging)
{
    return staging->dtype == ELK_INT8 ? 0 : 3 * area_bytes(staging);
}

/* The coding whose real zero is the middle byte, with 127 steps to each side. */
static elk_row_coding symmetric_coding(elk_extremes extremes)
{
    const int32_t reach = extremes.above > extremes.below ? extremes.above : extremes.below;
    const elk_row_coding wide = elk_coding_of((elk_extremes){reach, reach});
    if (wide.inverse == 0) return wide;
    float largest;
    memcpy(&largest, &reach, sizeof largest);
    return (elk_row_coding){largest / INT8_MAX, INT8_MAX / largest, ELK_SIGN_FLIP};
}

static elk_row_terms round_to_8_bits(const elk_staging *staging, const elk_matrix_kernels *kernels,
                                     const float *reals, void *restrict coded,
                                     int8_t *restrict values)
{
    const size_t depth = staging->weights->depth;
    elk_extremes extremes;
    kernels->measure(reals, 1, depth, &extremes);
    const elk_row_coding coding = staging->rounding == ELK_ROWS_SYMMETRIC
                                      ? symmetric_coding(extremes)
                                      : elk_coding_of(extremes);
    if (coding.inverse == 0) {
        memset(values, 0, depth);
        return (elk_row_terms){.scale = coding.scale};
    }
    kernels->quantize(coded, reals, 1, depth, &coding);
    const int32_t zero_point = coding.zero - ELK_SIGN_FLIP;
    const elk_panel_format *format = &kernels->hybrid.format;
    const uint8_t flip = format->signed_bytes ? 0 : ELK_SIGN_FLIP;
    if (format->weight_bytes == 1)
        for (size_t i = 0; i < depth; i++) values[i] = (int8_t)(((const uint8_t *)coded)[i] ^ flip);
    else
        for (size_t i = 0; i < depth; i++)
            values[i] = (int8_t)(((const int16_t *)coded)[i] + zero_point);
    return (elk_row_terms){coding.scale, (float)zero_point};
}

/* Values are doubled, which makes room for the half step of centered weights. */
static void round_to_4_bits(const elk_staging *staging, const float *restrict reals,
                            int8_t *restrict values, elk_block_terms *terms)
{
    enum { LOWEST = -8, HIGHEST = 7 };
    int32_t bits[ELK_INPUT_BLOCK], most = 0, sum = 0;
    memcpy(bits, reals, sizeof bits);
    for (int i = 0; i < ELK_INPUT_BLOCK; i++)
        most = (bits[i] & INT32_MAX) > most ? bits[i] & INT32_MAX : most;
    float largest;
    memcpy(&largest, &most, sizeof largest);
    const float least_scale = largest / staging->reach;
    const float scale = least_scale == 0 ? 1 : exp2f(ceilf(log2f(least_scale)));
    for (int i = 0; i < ELK_INPUT_BLOCK; i++) {
        const float steps = reals[i] / scale, raised = steps > LOWEST ? steps : LOWEST;
        const int32_t value = elk_round_small(raised < HIGHEST ? raised : HIGHEST);
        values[i] = (int8_t)(2 * value);
        sum += value;
    }
    const int32_t doubled_offset = 2 * elk_digit_offset(staging->weights, 0) - staging->is_centered;
    *terms = (elk_block_terms){-doubled_offset * sum, 2 * sum, scale / 2};
}

/* Adds them as unsigned bytes, in lanes of 16 bits. */
static inline int32_t sum_values(const int8_t *values, size_t count)
{
    typedef uint16_t words __attribute__((vector_size(16)));
    enum { MOST_WITHOUT_CARRY = 256 };
    int32_t sum = (int32_t)count * INT8_MIN;
    for (size_t i = 0; i < count;) {
        const size_t end = elk_min_size(i + MOST_WITHOUT_CARRY, count);
        words sums = {0}, bytes;
        for (; i + sizeof bytes <= end; i += sizeof bytes) {
            memcpy(&bytes, values + i, sizeof bytes);
            bytes ^= 0x8080;
            sums += (bytes & UINT8_MAX) + (bytes >> 8);
        }
        uint64_t halves[2];
        memcpy(halves, &sums, sizeof halves);
        sum += (int32_t)((halves[0] + halves[1]) * UINT64_C(0x0001000100010001) >> 48);
        for (; i < end; i++) sum += values[i] - INT8_MIN;
    }
    return sum;
}

/* Gives each digit of each block its values, padded to whole steps. */
static void spread_blocks(const elk_narrow_weights *w, const int8_t *dense, int8_t *values)
{
    const size_t padded = w->format.block_steps * elk_narrow_step_weights(&w->format);
    for (size_t first = 0; first < w->depth; first += w->block_length) {
        const size_t length = elk_min_size(w->block_length, w->depth - first);
        for (size_t digit = 0; digit < w->digits; digit++, values += padded) {
            memcpy(values, dense + first, length);
            memset(values + length, 0, padded - length);
        }
    }
}

/* `length` is that of a padded block. */
static inline void sum_blocks(const elk_narrow_weights *w, size_t length, const elk_staged_row *row)
{
    const size_t blocks = w->format.blocks, digits = w->digits;
    const int32_t top_offset = elk_digit_offset(w, digits - 1);
    const int8_t *values = row->values;
    elk_block_terms *terms = row->block_terms;
    for (size_t block = 0; block < blocks; block += digits) {
        const int32_t sum = sum_values(values + block * length, length);
        for (size_t digit = 1; digit < digits; digit++) *terms++ = (elk_block_terms){.sum = sum};
        *terms++ = (elk_block_terms){.start = -top_offset * sum, .sum = sum};
    }
}

/* `dense` may be where the values go, if no padding moves them. */
static void arrange_blocks(const elk_narrow_weights *w, const int8_t *dense,
                           const elk_staged_row *out)
{
    if (dense != out->values) spread_blocks(w, dense, out->values);
    const size_t length = w->format.block_steps * elk_narrow_step_weights(&w->format);
    if (length == ELK_USUAL_BLOCK)
        sum_blocks(w, ELK_USUAL_BLOCK, out);
    else
        sum_blocks(w, length, out);
}

void elk_stage_row(const elk_staging *staging, const elk_kernels *kernels, const void *input,
                   void *scratch, const elk_staged_row *out)
{
    const elk_narrow_weights *w = staging->weights;
    if (staging->dtype == ELK_INT8) {
        arrange_blocks(w, input, out);
        return;
    }
    const float *reals = input;
    if (staging->dtype == ELK_FLOAT16) {
        kernels->elementwise.widen_halves(input, scratch, w->depth);
        reals = scratch;
    }
    if (staging->rounding == ELK_ROWS_4_BIT) {
        for (size_t i = 0; i < w->format.blocks; i++)
            round_to_4_bits(staging, reals + i * ELK_INPUT_BLOCK, out->values + i * ELK_INPUT_BLOCK,
                            &out->block_terms[i]);
        *out->row_terms = (elk_row_terms){.scale = 1};
        return;
    }
    int8_t *coded = (int8_t *)scratch + area_bytes(staging);
    const bool is_padded = elk_staged_length(&w->format) != w->depth;
    int8_t *dense = is_padded ? coded + area_bytes(staging) : out->values;
    *out->row_terms = round_to_8_bits(staging, &kernels->matrix, reals, coded, dense);
    arrange_blocks(w, dense, out);
}
