/* Widens int8 weights to float32, and shares what operators make of their weights. */
#include "graph/operators/weights.h"

#include "base/memory.h"

elk_widening elk_widening_of(const elk_tensor *weights)
{
    const int first = weights->scale_count > 1 ? weights->quantized_dimension + 1 : 0;
    return (elk_widening){weights->scales, weights->zero_points, weights->scale_count,
                          elk_shape_product(&weights->shape, first, weights->shape.rank),
                          weights->count};
}

void elk_widen_weights(const elk_widening *widening, const int8_t *values, float *out_reals)
{
    const size_t length = widening->run_length;
    for (size_t run = 0; run * length < widening->count; run++) {
        const size_t channel = run % widening->scale_count;
        const float scale = widening->scales[channel], zero = (float)widening->zero_points[channel];
        for (size_t i = run * length; i < (run + 1) * length; i++)
            out_reals[i] = scale * ((float)values[i] - zero);
    }
}

void *elk_share_weights(elk_step *step, const elk_tensor *weights, const uint64_t *words,
                        size_t word_count, size_t bytes, bool *out_is_new)
{
    const size_t length = word_count + weights->scale_count;
    uint64_t *key = calloc(length, sizeof *key);
    if (!key) return NULL;
    memcpy(key, words, word_count * sizeof *key);
    for (size_t i = 0; i < weights->scale_count; i++)
        key[word_count + i] =
            (uint64_t)elk_float_bits(weights->scales[i]) << 32 | (uint32_t)weights->zero_points[i];
    void *memory = elk_step_share(step, key, length * sizeof *key, bytes, out_is_new);
    free(key);
    return memory;
}
