/* The matrix kernels in portable C. Integer sums are unsigned, so that they wrap as vectors do. */
#include "kernels/matrix/matrix.h"

#include <string.h>

#include "base/memory.h"

enum { LANES = 16, DEPTHWISE_WIDTH = ELK_DEPTHWISE_VECTORS * LANES };

static const void *panel_part(const uint8_t *panel, size_t width, size_t part)
{
    return panel + part * width * ELK_STEP_BYTES;
}

static const int16_t *run_words(const elk_product *p, size_t row, size_t run)
{
    return (const int16_t *)(p->input + p->row_offsets[row] + p->run_offsets[run]);
}

static void store_quantized(uint8_t *output, const uint32_t *sums, size_t count,
                            const uint8_t *panel, size_t width, const elk_output_stage *stage)
{
    const int32_t *mantissas = panel_part(panel, width, ELK_PANEL_MANTISSAS);
    const int32_t *exponents = panel_part(panel, width, ELK_PANEL_EXPONENTS);
    for (size_t i = 0; i < count; i++) {
        const int64_t value =
            elk_rescale((int32_t)sums[i], (elk_multiplier){mantissas[i], exponents[i]});
        output[i] = (uint8_t)elk_clamp(value + stage->zero_point, stage->low, stage->high);
    }
}

static void store_real(float *output, const float *sums, size_t count,
                       const elk_output_stage *stage)
{
    for (size_t i = 0; i < count; i++) {
        const float raised = sums[i] < stage->real_low ? stage->real_low : sums[i];
        output[i] = raised > stage->real_high ? stage->real_high : raised;
    }
}

static void product_quantized(const elk_product *p)
{
    for (size_t row = 0; row < p->rows; row++) {
        uint32_t sums[LANES];
        memcpy(sums, panel_part(p->panel, LANES, ELK_PANEL_BIASES), sizeof sums);
        const int16_t *weights = panel_part(p->panel, LANES, ELK_PANEL_STEPS);
        for (size_t run = 0; run < p->runs; run++) {
            const int16_t *x = run_words(p, row, run);
            for (size_t k = 0; k < p->run_bytes / sizeof *x; k++, weights += LANES) {
#pragma GCC unroll 1 /* unrolled first, it is not vectorised */
                for (size_t i = 0; i < LANES; i++) sums[i] += (uint32_t)(x[k] * weights[i]);
            }
        }
        store_quantized(elk_product_output(p, row), sums, p->columns, p->panel, LANES, &p->stage);
    }
}

static void product_real(const elk_product *p)
{
    for (size_t row = 0; row < p->rows; row++) {
        float sums[LANES];
        memcpy(sums, panel_part(p->panel, LANES, ELK_PANEL_BIASES), sizeof sums);
        const float *weights = panel_part(p->panel, LANES, ELK_PANEL_STEPS);
        for (size_t run = 0; run < p->runs; run++) {
            const float *x = (const float *)(p->input + p->row_offsets[row] + p->run_offsets[run]);
            for (size_t k = 0; k < p->run_bytes / sizeof *x; k++, weights += LANES) {
#pragma GCC unroll 1
                for (size_t i = 0; i < LANES; i++) sums[i] += x[k] * weights[i];
            }
        }
        store_real((float *)elk_product_output(p, row), sums, p->columns, &p->stage);
    }
}

static void depthwise_quantized(const elk_depthwise *d)
{
    for (size_t row = 0; row < d->rows; row++) {
        for (size_t at = d->first; at < d->length; at += d->period) {
            uint32_t sums[DEPTHWISE_WIDTH];
            memcpy(sums, panel_part(d->panel, DEPTHWISE_WIDTH, ELK_PANEL_BIASES), sizeof sums);
            const int16_t *weights = panel_part(d->panel, DEPTHWISE_WIDTH, ELK_PANEL_STEPS);
            const uint8_t *input = d->input + row * d->input_stride + at;
            for (size_t step = 0; step < d->steps; step++) {
                const uint8_t *a = input + d->tap_offsets[2 * step];
                const uint8_t *b = input + d->tap_offsets[2 * step + 1];
                for (size_t v = 0; v < DEPTHWISE_WIDTH; v += LANES, weights += 2 * LANES)
                    for (size_t i = 0; i < LANES; i++)
                        sums[v + i] +=
                            (uint32_t)(a[v + i] * weights[i] + b[v + i] * weights[LANES + i]);
            }
            store_quantized(d->output + row * d->output_stride + at, sums,
                            elk_min_size(d->columns, d->length - at), d->panel, DEPTHWISE_WIDTH,
                            &d->stage);
        }
    }
}

static void depthwise_real(const elk_depthwise *d)
{
    for (size_t row = 0; row < d->rows; row++) {
        for (size_t at = d->first; at < d->length; at += d->period) {
            float sums[DEPTHWISE_WIDTH];
            memcpy(sums, panel_part(d->panel, DEPTHWISE_WIDTH, ELK_PANEL_BIASES), sizeof sums);
            const float *weights = panel_part(d->panel, DEPTHWISE_WIDTH, ELK_PANEL_STEPS);
            for (size_t tap = 0; tap < d->steps; tap++, weights += DEPTHWISE_WIDTH) {
                const float *x =
                    (const float *)(d->input + row * d->input_stride + d->tap_offsets[tap]);
                for (size_t i = 0; i < DEPTHWISE_WIDTH; i++) sums[i] += x[at + i] * weights[i];
            }
            store_real((float *)(d->output + row * d->output_stride) + at, sums,
                       elk_min_size(d->columns, d->length - at), &d->stage);
        }
    }
}

static void store_hybrid(const elk_product *p, size_t row, const uint32_t *sums)
{
    const float *biases = panel_part(p->panel, LANES, ELK_PANEL_BIASES);
    const float *scales = panel_part(p->panel, LANES, ELK_PANEL_SCALES);
    float reals[LANES];
    for (size_t i = 0; i < p->columns; i++)
        reals[i] =
            (float)(int32_t)sums[i] * elk_product_coding(p, row)->scale * scales[i] + biases[i];
    store_real((float *)elk_product_output(p, row), reals, p->columns, &p->stage);
}

static void product_hybrid(const elk_product *p)
{
    for (size_t row = 0; row < p->rows; row++) {
        uint32_t sums[LANES] = {0};
        const int8_t *weights = panel_part(p->panel, LANES, ELK_PANEL_STEPS);
        for (size_t run = 0; run < p->runs; run++) {
            const int16_t *x = run_words(p, row, run);
            for (size_t k = 0; k < p->run_bytes / sizeof *x; k++, weights += LANES) {
#pragma GCC unroll 1
                for (size_t i = 0; i < LANES; i++)
                    sums[i] += (uint32_t)(int16_t)(x[k] * weights[i]);
            }
        }
        store_hybrid(p, row, sums);
    }
}

static void product_unpacked(const elk_product *p, const elk_unpacked *unpacked)
{
    const int8_t *weights = (const int8_t *)unpacked->weights;
    const size_t depth = unpacked->depth;
    for (size_t row = 0; row < p->rows; row++) {
        uint32_t sums[LANES] = {0};
        const int16_t *x = run_words(p, row, 0);
        for (size_t i = 0; i < p->columns; i++)
            for (size_t k = 0; k < depth; k++) sums[i] += (uint32_t)(x[k] * weights[i * depth + k]);
        store_hybrid(p, row, sums);
    }
}

static void measure(const float *input, size_t rows, size_t length, elk_extremes *out_extremes)
{
    for (size_t row = 0; row < rows; row++, input += length) {
        elk_extremes extremes = {0, 0};
        for (size_t i = 0; i < length; i++) {
            int32_t bits;
            memcpy(&bits, input + i, sizeof bits);
            extremes = elk_join_extremes(extremes, (elk_extremes){bits, bits ^ INT32_MIN});
        }
        out_extremes[row] = extremes;
    }
}

static void quantize(uint8_t *output, const float *input, size_t rows, size_t length,
                     const elk_row_coding *codings)
{
    int16_t *words = (int16_t *)output;
    for (size_t row = 0; row < rows; row++, input += length, words += length) {
        const elk_row_coding coding = codings[row];
        for (size_t i = 0; i < length; i++) words[i] = (int16_t)elk_steps_of(input[i], coding);
    }
}

static void round_to_coding(float *values, size_t count, elk_row_coding coding)
{
    for (size_t i = 0; i < count; i++)
        values[i] = (float)elk_steps_of(values[i], coding) * coding.scale;
}

static void store_wide(uint8_t *output, const int64_t *sums, size_t count, const uint8_t *panel,
                       size_t width, const elk_output_stage *stage, elk_sum_rule rule)
{
    const uint32_t *biases = panel_part(panel, width, ELK_PANEL_BIASES);
    const uint32_t *high_biases = panel_part(panel, width, ELK_PANEL_HIGH_BIASES);
    const uint32_t *multipliers = panel_part(panel, width, ELK_PANEL_SHORT_MULTIPLIERS);
    const int32_t *mantissas = panel_part(panel, width, ELK_PANEL_MANTISSAS);
    const int32_t *exponents = panel_part(panel, width, ELK_PANEL_EXPONENTS);
    for (size_t i = 0; i < count; i++) {
        const uint64_t sum = (uint64_t)sums[i] + biases[i];
        if (rule == ELK_KEEP_SUMS) {
            ((int32_t *)output)[i] = (int32_t)sum;
            continue;
        }
        const int64_t value =
            rule == ELK_RESCALE_64
                ? elk_rescale_64(sum + ((uint64_t)high_biases[i] << 32), multipliers[i])
                : elk_rescale((int32_t)sum, (elk_multiplier){mantissas[i], exponents[i]});
        ((int16_t *)output)[i] =
            (int16_t)elk_clamp(value + stage->zero_point, stage->low, stage->high);
    }
}

static inline void product_wide(const elk_product *p, bool is_compact)
{
    const void *steps = panel_part(p->panel, LANES, ELK_PANEL_STEPS);
    for (size_t row = 0; row < p->rows; row++) {
        int64_t sums[LANES] = {0};
        for (size_t run = 0, at = 0; run < p->runs; run++) {
            const int16_t *x = run_words(p, row, run);
            for (size_t k = 0; k < p->run_bytes / sizeof *x; k++, at += LANES) {
#pragma GCC unroll 1
                for (size_t i = 0; i < LANES; i++) {
                    /* The largest, 2^15 * (2^16 - 1), fits. */
                    const int32_t product = x[k] * (is_compact ? ((const int8_t *)steps)[at + i]
                                                               : ((const int16_t *)steps)[at + i] -
                                                                     p->weight_zero_point);
                    sums[i] += product;
                }
            }
        }
        store_wide(elk_product_output(p, row), sums, p->columns, p->panel, LANES, &p->stage,
                   p->rule);
    }
}

static void product_by_bytes(const elk_product *p)
{
    product_wide(p, true);
}

static void product_by_words(const elk_product *p)
{
    product_wide(p, false);
}

static void depthwise_wide(const elk_depthwise *d)
{
    for (size_t row = 0; row < d->rows; row++) {
        for (size_t at = d->first; at < d->length; at += d->period) {
            int64_t sums[DEPTHWISE_WIDTH] = {0};
            const int32_t *weights = panel_part(d->panel, DEPTHWISE_WIDTH, ELK_PANEL_STEPS);
            for (size_t tap = 0; tap < d->steps; tap++, weights += DEPTHWISE_WIDTH) {
                const int16_t *x =
                    (const int16_t *)(d->input + row * d->input_stride + d->tap_offsets[tap]);
                for (size_t i = 0; i < DEPTHWISE_WIDTH; i++)
                    sums[i] += (int64_t)x[at + i] * weights[i];
            }
            store_wide(d->output + row * d->output_stride + at * sizeof(int16_t), sums,
                       elk_min_size(d->columns, d->length - at), d->panel, DEPTHWISE_WIDTH,
                       &d->stage, d->rule);
        }
    }
}

static void gather(uint8_t *output, const uint8_t *input, size_t count, size_t bytes, size_t stride,
                   uint8_t flip)
{
    for (size_t piece = 0; piece < count; piece++, output += bytes, input += stride)
        for (size_t i = 0; i < bytes; i++) output[i] = input[i] ^ flip;
}

static void widen(int16_t *output, const uint8_t *input, size_t count, uint8_t flip, uint8_t zero)
{
    for (size_t i = 0; i < count; i++) output[i] = (int16_t)((input[i] ^ flip) - zero);
}

void elk_matrix_init_c(elk_matrix_kernels *kernels)
{
    const elk_panel_format two = {.lanes = LANES, .vectors = 1, .weight_bytes = 2, .planar = true};
    const elk_panel_format four = {.lanes = LANES, .vectors = 1, .weight_bytes = 4, .planar = true};
    elk_panel_format compact = two;
    compact.is_compact = true;
    *kernels = (elk_matrix_kernels){
        .quantized = {two, product_quantized, .depthwise = depthwise_quantized},
        .real = {four, product_real, .depthwise = depthwise_real},
        .hybrid = {compact, .product = product_hybrid},
        .wide_by_bytes = {compact, .product = product_by_bytes},
        .wide_by_words = {two, .product = product_by_words},
        .wide_depthwise = {four, .depthwise = depthwise_wide},
        .product_unpacked = product_unpacked,
        .measure = measure,
        .quantize = quantize,
        .round_to_coding = round_to_coding,
        .gather = gather,
        .widen = widen,
    };
}
