/* One time step of an LSTM with int8 values and weights, and 16-bit gates and cell state. */
#include "graph/operators/recurrent/lstm_cell.h"
#include "kernels/fixed_functions.h"

enum {
    WORD_BITS = 15,
    GATE_INTEGER_BITS = 3, /* before a gate's activation; after it there are none */
    GATE_FRACTION_BITS = WORD_BITS - GATE_INTEGER_BITS,
    MAX_STATE_INTEGER_BITS = 6,
    NORM_BITS = 10,                  /* of precision that layer normalization adds */
    HIDDEN_INTERMEDIATE = ELK_GATES, /* the others are the gates, before normalization */
};

typedef struct product {
    const int8_t *weights;
    const int32_t *bias; /* may be NULL */
    size_t columns;
    elk_multiplier factor;
} product;

typedef struct integer_gate {
    elk_multiplier input_factor, hidden_factor, peephole_factor, norm_factor;
    int32_t variance_guard; /* used in place of a variance that rounds to 0 */
} integer_gate;

typedef struct integer_cell {
    integer_gate gates[ELK_GATES];
    elk_multiplier projection_factor;
    int32_t input_zero_point, hidden_zero_point, result_zero_point;
    int state_integer_bits;
    elk_multiplier result_factor;
    elk_integer_range state_range, projection_range;
} integer_cell;

static int16_t saturate(int64_t value)
{
    return (int16_t)elk_fixed_saturate(value, WORD_BITS);
}

static void centre(const int8_t *values, size_t count, int32_t zero_point, int16_t *centred)
{
    for (size_t i = 0; i < count; i++) centred[i] = (int16_t)(values[i] - zero_point);
}

/* The sum wraps around. */
static int64_t multiply_row(const product *p, size_t row, const int16_t *values)
{
    const int8_t *weights = p->weights + row * p->columns;
    uint32_t sum = p->bias ? (uint32_t)p->bias[row] : 0;
    for (size_t i = 0; i < p->columns; i++) sum += (uint32_t)(weights[i] * values[i]);
    return elk_rescale((int32_t)sum, p->factor);
}

static void normalize(const integer_gate *gate, const int16_t *norm, const int32_t *bias,
                      int16_t *values, size_t count)
{
    const int64_t one = 1 << NORM_BITS;
    int64_t sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        sum += values[i];
        squares += values[i] * values[i];
    }
    const int64_t mean = sum * one / (int64_t)count;
    const int64_t variance = (squares * (one * one / (int64_t)count) - mean * mean) / (one * one);
    const elk_multiplier factor =
        elk_fixed_reciprocal_root(variance < 1 ? gate->variance_guard : (int32_t)variance);
    for (size_t i = 0; i < count; i++) {
        const int64_t normal = elk_rescale((int32_t)(values[i] * one - mean), factor);
        const int32_t weighted = elk_fixed_saturate(normal * norm[i] + bias[i], 31);
        values[i] =
            saturate(elk_rescale(elk_rounding_shift(weighted, NORM_BITS), gate->norm_factor));
    }
}

/* `centred` is the input and then the hidden state, each less its zero point. */
static void compute_gate(const elk_lstm_cell *cell, int index, const elk_lstm_frame *frame,
                         const int16_t *centred, int16_t *values)
{
    const integer_gate *gate = &((const integer_cell *)cell->constants)->gates[index];
    const int16_t *peephole = elk_lstm_peephole_weights(frame, index), *state = frame->cell_state;
    const int16_t *norm = frame->operands[ELK_LSTM_NORMS + index];
    const int32_t *bias = frame->operands[ELK_LSTM_BIASES + index];
    const product from_input = {frame->operands[ELK_LSTM_WEIGHTS + index], norm ? NULL : bias,
                                cell->inputs, gate->input_factor};
    const product from_hidden = {frame->operands[ELK_LSTM_RECURRENT_WEIGHTS + index], NULL,
                                 cell->outputs, gate->hidden_factor};
    for (size_t i = 0; i < cell->cells; i++) {
        values[i] = saturate(saturate(multiply_row(&from_input, i, centred)) +
                             multiply_row(&from_hidden, i, centred + cell->inputs));
        if (peephole)
            values[i] = saturate((int64_t)values[i] +
                                 elk_rescale(peephole[i] * state[i], gate->peephole_factor));
    }
    if (norm) normalize(gate, norm, bias, values, elk_max_size(cell->cells, 1));
    frame->kernels->squash_words(index == ELK_GATE_CELL ? ELK_SQUASH_TANH : ELK_SQUASH_LOGISTIC,
                                 GATE_INTEGER_BITS, values, values, cell->cells);
}

static void update_state(const elk_lstm_cell *cell, int16_t *const *gates, int16_t *state)
{
    const integer_cell *c = cell->constants;
    for (size_t i = 0; i < cell->cells; i++) {
        const int32_t keep = gates[ELK_GATE_FORGET][i];
        const int32_t admit =
            cell->first_gate == ELK_GATE_INPUT ? gates[ELK_GATE_INPUT][i] : INT16_MAX - keep;
        const int32_t added =
            elk_rounding_shift(admit * gates[ELK_GATE_CELL][i], WORD_BITS + c->state_integer_bits);
        state[i] = (int16_t)elk_clamp_to(elk_rounding_shift(keep * state[i], WORD_BITS) + added,
                                         c->state_range);
    }
}

/* `result` starts as tanh of the state. */
static void update_hidden(const elk_lstm_cell *cell, const elk_lstm_frame *frame,
                          const int16_t *output_gate, int16_t *result)
{
    const integer_cell *c = cell->constants;
    const product projection = {frame->operands[ELK_LSTM_PROJECTION],
                                frame->operands[ELK_LSTM_PROJECTION_BIAS], cell->cells,
                                c->projection_factor};
    const bool projects = projection.weights;
    int8_t *hidden = frame->hidden_state;
    for (size_t i = 0; i < cell->cells; i++) {
        const int64_t steps = elk_rescale(output_gate[i] * result[i], c->result_factor);
        const int32_t value = elk_clamp(steps + c->result_zero_point, INT8_MIN, INT8_MAX);
        if (projects)
            result[i] = (int16_t)(value - c->result_zero_point);
        else
            hidden[i] = (int8_t)value;
    }
    for (size_t i = 0; projects && i < cell->outputs; i++)
        hidden[i] = (int8_t)elk_clamp_to(
            multiply_row(&projection, i, result) + c->hidden_zero_point, c->projection_range);
}

static void advance(const elk_lstm_cell *cell, const elk_lstm_frame *frame)
{
    const integer_cell *c = cell->constants;
    int16_t *centred = frame->scratch, *gates[ELK_GATES];
    for (int gate = 0; gate < ELK_GATES; gate++)
        gates[gate] = centred + cell->inputs + cell->outputs + gate * cell->cells;
    centre(frame->input, cell->inputs, c->input_zero_point, centred);
    centre(frame->hidden_state, cell->outputs, c->hidden_zero_point, centred + cell->inputs);
    for (int gate = cell->first_gate; gate < ELK_GATE_OUTPUT; gate++)
        compute_gate(cell, gate, frame, centred, gates[gate]);
    update_state(cell, gates, frame->cell_state);

    /* The output gate's peephole sees the new state. */
    compute_gate(cell, ELK_GATE_OUTPUT, frame, centred, gates[ELK_GATE_OUTPUT]);
    frame->kernels->squash_words(ELK_SQUASH_TANH, c->state_integer_bits, frame->cell_state,
                                 gates[ELK_GATE_CELL], cell->cells);
    update_hidden(cell, frame, gates[ELK_GATE_OUTPUT], gates[ELK_GATE_CELL]);
}

static elk_status product_factor(const elk_tensor *weights, float input_scale, float output_scale,
                                 elk_multiplier *out_factor)
{
    ELK_TRY(elk_expect_one_scale(weights));
    *out_factor = elk_multiplier_from_real(weights->scale * input_scale / output_scale);
    return ELK_OK;
}

static elk_status create_gate(const elk_step *step, int index, integer_cell *c)
{
    const elk_tensor *const *inputs = step->inputs, *norm = inputs[ELK_LSTM_NORMS + index];
    const elk_tensor *peephole = index == ELK_GATE_CELL ? NULL : inputs[elk_lstm_peephole(index)];
    integer_gate *gate = &c->gates[index];
    float scale = 1.0f / (1 << GATE_FRACTION_BITS);
    if (norm) {
        ELK_TRY(elk_expect_one_scale(step->intermediates[index]));
        ELK_TRY(elk_expect_one_scale(norm));
        gate->norm_factor = elk_multiplier_from_real(ldexp(norm->scale, GATE_FRACTION_BITS));
        gate->variance_guard =
            (int32_t)elk_truncate(10000 * norm->scale, (elk_integer_range){1, INT32_MAX});
        scale = step->intermediates[index]->scale;
    }
    if (peephole) {
        ELK_TRY(elk_expect_one_scale(peephole));
        gate->peephole_factor = elk_multiplier_from_real(
            ldexp(peephole->scale / scale, c->state_integer_bits - WORD_BITS));
    }
    ELK_TRY(product_factor(inputs[ELK_LSTM_WEIGHTS + index], inputs[0]->scale, scale,
                           &gate->input_factor));
    return product_factor(inputs[ELK_LSTM_RECURRENT_WEIGHTS + index],
                          inputs[ELK_LSTM_HIDDEN_STATE]->scale, scale, &gate->hidden_factor);
}

/* A limit that is less than one step is no limit. */
static elk_integer_range clip_range(float clip, const elk_tensor *tensor)
{
    const elk_integer_range whole = elk_range_of(tensor->dtype);
    const int64_t limit = elk_truncate(clip / tensor->scale, whole);
    return limit > 0 ? (elk_integer_range){-limit, limit} : whole;
}

static elk_status create_state(const elk_tensor *state, float clip, integer_cell *c)
{
    int exponent;
    ELK_TRY(elk_expect_one_scale(state));
    ELK_REQUIRE(elk_is_power_of_two(state->scale, &exponent) && exponent >= -WORD_BITS &&
                    exponent <= MAX_STATE_INTEGER_BITS - WORD_BITS,
                "tensor '%s' has the scale %g, which must be a power of two from 2^-15 to 2^-9",
                state->name, (double)state->scale);
    c->state_integer_bits = WORD_BITS + exponent;
    c->state_range = clip_range(clip, state);
    return ELK_OK;
}

elk_status elk_create_integer_cell(elk_step *step, const elk_lstm_options *options,
                                   elk_lstm_cell *cell)
{
    ELK_REQUIRE(step->intermediate_count == HIDDEN_INTERMEDIATE + 1,
                "it has %zu intermediate tensors, and needs 5 in int8", step->intermediate_count);
    const elk_tensor *result = step->intermediates[HIDDEN_INTERMEDIATE];
    const elk_tensor *hidden = step->inputs[ELK_LSTM_HIDDEN_STATE];
    ELK_TRY(elk_expect_one_scale(step->inputs[0]));
    ELK_TRY(elk_expect_one_scale(hidden));
    ELK_TRY(elk_expect_one_scale(result));
    ELK_REQUIRE(result->zero_point >= INT8_MIN && result->zero_point <= INT8_MAX,
                "tensor '%s' has the zero point %d, which is not an int8", result->name,
                result->zero_point);

    integer_cell *c = elk_step_allocate(step, 1, sizeof *c);
    if (!c) return elk_out_of_memory();
    c->input_zero_point = step->inputs[0]->zero_point;
    c->hidden_zero_point = hidden->zero_point;
    c->result_zero_point = result->zero_point;
    c->result_factor = elk_multiplier_from_real(ldexp(1 / result->scale, -2 * WORD_BITS));
    ELK_TRY(create_state(step->inputs[ELK_LSTM_CELL_STATE], options->cell_clip, c));
    for (int gate = cell->first_gate; gate < ELK_GATES; gate++) ELK_TRY(create_gate(step, gate, c));
    cell->advance = advance;
    cell->constants = c;
    const elk_tensor *projection = step->inputs[ELK_LSTM_PROJECTION];
    if (!projection) return ELK_OK;
    c->projection_range = clip_range(options->projection_clip, step->outputs[0]);
    return product_factor(projection, result->scale, hidden->scale, &c->projection_factor);
}
