/* The matrix kernels in portable C. Integer sums are unsigned, so that they wrap as vectors do. */
#include "kernels/matrix/matrix.h"

#include <string.h>

#include "base/memory.h"
#include "kernels/fixed_point.h"

enum { LANES = 16, DEPTHWISE_WIDTH = ELK_DEPTHWISE_VECTORS * LANES };

static const void *panel_part(const uint8_t *panel, size_t width, size_t part)
{
    return panel + part * width * ELK_STEP_BYTES;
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
            const int16_t *x =
                (const int16_t *)(p->input + p->row_offsets[row] + p->run_offsets[run]);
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
    *kernels = (elk_matrix_kernels){
        .quantized.format = {.lanes = LANES, .vectors = 1, .weight_bytes = 2, .planar = true},
        .quantized.product = product_quantized,
        .quantized.depthwise = depthwise_quantized,
        .real.format = {.lanes = LANES, .vectors = 1, .weight_bytes = 4, .planar = true},
        .real.product = product_real,
        .real.depthwise = depthwise_real,
        .gather = gather,
        .widen = widen,
    };
}
