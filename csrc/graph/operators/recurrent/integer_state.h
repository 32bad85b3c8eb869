/* What the two int8 LSTM cells share: their int16 cell state, and 16-bit arithmetic. */
#ifndef ELK_GRAPH_OPERATORS_RECURRENT_INTEGER_STATE_H
#define ELK_GRAPH_OPERATORS_RECURRENT_INTEGER_STATE_H

#include "graph/operators/recurrent/layer.h"

enum {
    ELK_WORD_BITS = 15,
    ELK_GATE_INTEGER_BITS = 3, /* before a gate's activation; after it there are none */
    ELK_GATE_FRACTION_BITS = ELK_WORD_BITS - ELK_GATE_INTEGER_BITS,
    ELK_NORM_BITS = 10, /* of precision that layer normalization adds */
};

typedef struct elk_word_range {
    int16_t low, high;
} elk_word_range;

typedef struct elk_integer_state {
    int integer_bits; /* of the cell state */
    elk_word_range cell_range, projection_range;
} elk_integer_state;

static inline int16_t elk_clamp_word(int32_t value, elk_word_range range)
{
    const int32_t raised = value < range.low ? range.low : value;
    return (int16_t)(raised > range.high ? range.high : raised);
}

/* elk_rounding_shift() of a product, for a shift from 1 to 30, in a form that is vectorised. */
static inline int32_t elk_multiply_words(int16_t a, int16_t b, int shift)
{
    const int32_t product = a * b;
    return (product + (1 << (shift - 1)) - (product < 0)) >> shift;
}

static inline void elk_fill_words(int16_t *words, int32_t value, size_t count)
{
    for (size_t i = 0; i < count; i++) words[i] = (int16_t)value;
}

/* For `create`: checks the scales of the input and the states. */
elk_status elk_create_integer_state(const elk_step *step, const elk_cell_options *options,
                                    const elk_recurrent_layer *layer, elk_integer_state *out_state);

/* Fails unless an intermediate tensor has one scale, and the zero point of an int8. */
elk_status elk_expect_int8_scale(const elk_tensor *tensor);

/* Sets the factor of weights that take values of one scale to results of another. */
void elk_set_factor(elk_weights *weights, float input_scale, float result_scale);

/* Updates one sequence's cell state from its gates, after their activations. */
void elk_update_cell_state(const elk_recurrent_layer *layer, const elk_integer_state *state,
                           const elk_time_step *now, size_t sequence);

#endif
