/* One time step of an LSTM in float32. */
#include <string.h>

#include "graph/operators/recurrent/lstm_cell.h"

/* Added to the variance in layer normalization. */
#define VARIANCE_GUARD 1e-8f

typedef struct float_cell {
    elk_float_map activations[ELK_GATES];
    float cell_limit, projection_limit;
} float_cell;

/* Several partial sums, so that the compiler may use vectors. */
static float dot(const float *a, const float *b, size_t count)
{
    enum { PARTS = 8 };
    float parts[PARTS] = {0}, sum = 0;
    size_t i = 0;
    for (; i + PARTS <= count; i += PARTS)
        for (size_t part = 0; part < PARTS; part++) parts[part] += a[i + part] * b[i + part];
    for (size_t part = 0; part < PARTS; part++) sum += parts[part];
    for (; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static void normalize(float *values, const float *norm, size_t count)
{
    float sum = 0;
    for (size_t i = 0; i < count; i++) sum += values[i];
    for (size_t i = 0; i < count; i++) values[i] -= sum / (float)count;
    const float factor = 1 / sqrtf(dot(values, values, count) / (float)count + VARIANCE_GUARD);
    for (size_t i = 0; i < count; i++) values[i] *= factor * norm[i];
}

static void compute_gate(const elk_lstm_cell *cell, int gate, const elk_lstm_frame *frame,
                         float *values)
{
    const float_cell *c = cell->constants;
    const float *weights = frame->operands[ELK_LSTM_WEIGHTS + gate];
    const float *recurrent_weights = frame->operands[ELK_LSTM_RECURRENT_WEIGHTS + gate];
    const float *bias = frame->operands[ELK_LSTM_BIASES + gate];
    const float *norm = frame->operands[ELK_LSTM_NORMS + gate];
    const float *peephole = elk_lstm_peephole_weights(frame, gate), *state = frame->cell_state;
    for (size_t i = 0; i < cell->cells; i++) {
        values[i] = dot(weights + i * cell->inputs, frame->input, cell->inputs) +
                    dot(recurrent_weights + i * cell->outputs, frame->hidden_state, cell->outputs);
        if (peephole) values[i] += peephole[i] * state[i];
    }
    if (norm) normalize(values, norm, cell->cells);
    for (size_t i = 0; i < cell->cells; i++) values[i] += bias[i];
    frame->kernels->map_floats(&c->activations[gate], values, values, cell->cells);
}

static void project(const elk_lstm_cell *cell, const elk_lstm_frame *frame, const float *values)
{
    const float_cell *c = cell->constants;
    const float *weights = frame->operands[ELK_LSTM_PROJECTION];
    const float *bias = frame->operands[ELK_LSTM_PROJECTION_BIAS];
    float *hidden = frame->hidden_state;
    for (size_t i = 0; i < cell->outputs; i++) {
        const float sum =
            dot(weights + i * cell->cells, values, cell->cells) + (bias ? bias[i] : 0);
        hidden[i] = elk_clamp_float(sum, -c->projection_limit, c->projection_limit);
    }
}

static void advance(const elk_lstm_cell *cell, const elk_lstm_frame *frame)
{
    const float_cell *c = cell->constants;
    const size_t cells = cell->cells;
    float *gates[ELK_GATES], *state = frame->cell_state;
    for (int gate = 0; gate < ELK_GATES; gate++)
        gates[gate] = (float *)frame->scratch + gate * cells;
    for (int gate = cell->first_gate; gate < ELK_GATE_OUTPUT; gate++)
        compute_gate(cell, gate, frame, gates[gate]);
    for (size_t i = 0; i < cells; i++) {
        const float keep = gates[ELK_GATE_FORGET][i];
        const float admit =
            cell->first_gate == ELK_GATE_INPUT ? gates[ELK_GATE_INPUT][i] : 1 - keep;
        state[i] = elk_clamp_float(keep * state[i] + admit * gates[ELK_GATE_CELL][i],
                                   -c->cell_limit, c->cell_limit);
    }

    /* The output gate's peephole sees the new state. */
    float *result = gates[ELK_GATE_CELL];
    compute_gate(cell, ELK_GATE_OUTPUT, frame, gates[ELK_GATE_OUTPUT]);
    frame->kernels->map_floats(&c->activations[ELK_GATE_CELL], state, result, cells);
    for (size_t i = 0; i < cells; i++) result[i] *= gates[ELK_GATE_OUTPUT][i];
    if (frame->operands[ELK_LSTM_PROJECTION])
        project(cell, frame, result);
    else
        memcpy(frame->hidden_state, result, cells * sizeof *result);
}

static elk_status choose_activation(int activation, elk_float_map *map)
{
    *map = (elk_float_map){.function = ELK_FLOAT_TANH};
    if (activation == ELK_ACTIVATION_TANH) return ELK_OK;
    elk_real_range range;
    ELK_TRY(elk_activation_reals(activation, &range));
    *map = (elk_float_map){ELK_FLOAT_CLAMP, .low = range.low, .high = range.high};
    return ELK_OK;
}

elk_status elk_create_float_cell(elk_step *step, const elk_lstm_options *options,
                                 elk_lstm_cell *cell)
{
    float_cell *c = elk_step_allocate(step, 1, sizeof *c);
    if (!c) return elk_out_of_memory();
    for (int gate = 0; gate < ELK_GATES; gate++) c->activations[gate].function = ELK_FLOAT_LOGISTIC;
    c->cell_limit = options->cell_clip > 0 ? options->cell_clip : INFINITY;
    c->projection_limit = options->projection_clip > 0 ? options->projection_clip : INFINITY;
    cell->advance = advance;
    cell->constants = c;
    return choose_activation(options->activation, &c->activations[ELK_GATE_CELL]);
}
