/* Widens int8 weights to float32, and shares what operators make of their weights. */
#ifndef ELK_GRAPH_OPERATORS_WEIGHTS_H
#define ELK_GRAPH_OPERATORS_WEIGHTS_H

#include "graph/operators/operands.h"

/* Of `count` values, the first `run_length` have the first scale, and so on in a cycle. */
typedef struct elk_widening {
    const float *scales;
    const int32_t *zero_points;
    size_t scale_count, run_length, count;
} elk_widening;

/* For the data of a tensor that has at least one scale. */
elk_widening elk_widening_of(const elk_tensor *weights);

void elk_widen_weights(const elk_widening *widening, const int8_t *values, float *out_reals);

/* elk_step_share() with a key of these words, followed by the scales and zero points of `weights`.
 */
void *elk_share_weights(elk_step *step, const elk_tensor *weights, const uint64_t *words,
                        size_t word_count, size_t bytes, bool *out_is_new);

#endif
