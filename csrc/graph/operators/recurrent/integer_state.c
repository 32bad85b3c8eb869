/* The cell state of an int8 LSTM. */
#include "graph/operators/recurrent/integer_state.h"

enum { MAX_STATE_INTEGER_BITS = 6 };

/* A limit that is less than one step is no limit. */
static elk_word_range clip_range(float clip, const elk_tensor *tensor)
{
    const elk_integer_range whole = elk_range_of(tensor->dtype);
    const int16_t limit = (int16_t)elk_truncate(clip / tensor->scale, whole);
    return limit > 0 ? (elk_word_range){(int16_t)-limit, limit}
                     : (elk_word_range){(int16_t)whole.low, (int16_t)whole.high};
}

elk_status elk_create_integer_state(const elk_step *step, const elk_cell_options *options,
                                    const elk_recurrent_layer *layer, elk_integer_state *out_state)
{
    const elk_tensor *state = step->inputs[layer->cell_state];
    int exponent;
    ELK_TRY(elk_expect_one_scale(step->inputs[0]));
    ELK_TRY(elk_expect_one_scale(step->inputs[layer->hidden_state]));
    ELK_TRY(elk_expect_one_scale(state));
    ELK_REQUIRE(elk_is_power_of_two(state->scale, &exponent) && exponent >= -ELK_WORD_BITS &&
                    exponent <= MAX_STATE_INTEGER_BITS - ELK_WORD_BITS,
                "tensor '%s' has the scale %g, which must be a power of two from 2^-15 to 2^-9",
                state->name, (double)state->scale);
    *out_state =
        (elk_integer_state){ELK_WORD_BITS + exponent, clip_range(options->cell_clip, state),
                            clip_range(options->projection_clip, step->outputs[0])};
    return ELK_OK;
}

elk_status elk_expect_int8_scale(const elk_tensor *tensor)
{
    ELK_TRY(elk_expect_one_scale(tensor));
    ELK_REQUIRE(tensor->zero_point >= INT8_MIN && tensor->zero_point <= INT8_MAX,
                "tensor '%s' has the zero point %d, which is not an int8", tensor->name,
                tensor->zero_point);
    return ELK_OK;
}

void elk_set_factor(elk_weights *weights, float input_scale, float result_scale)
{
    weights->factor = elk_multiplier_from_real(weights->scale * input_scale / result_scale);
}

void elk_update_cell_state(const elk_recurrent_layer *layer, const elk_integer_state *state,
                           const elk_time_step *now, size_t sequence)
{
    const size_t cells = layer->cells;
    const int shift = ELK_WORD_BITS + state->integer_bits;
    const elk_word_range range = state->cell_range;
    int16_t *gates = now->gates, *values = (int16_t *)now->cell_states + sequence * cells;
    const int16_t *keep = gates + elk_gate_offset(layer, sequence, ELK_GATE_FORGET);
    const int16_t *update = gates + elk_gate_offset(layer, sequence, ELK_GATE_CELL);
    int16_t *admit = now->spare;
    if (layer->first_gate == ELK_GATE_INPUT)
        admit = gates + elk_gate_offset(layer, sequence, ELK_GATE_INPUT);
    else
        for (size_t i = 0; i < cells; i++) admit[i] = (int16_t)(INT16_MAX - keep[i]);
    for (size_t i = 0; i < cells; i++)
        values[i] = elk_clamp_word(elk_multiply_words(keep[i], values[i], ELK_WORD_BITS) +
                                       elk_multiply_words(admit[i], update[i], shift),
                                   range);
}
