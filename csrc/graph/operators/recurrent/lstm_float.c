/* One time step of an LSTM in float32. */
#include <string.h>

#include "graph/operators/real_weights.h"
#include "graph/operators/recurrent/lstm.h"

/* Added to the variance in layer normalization. */
#define VARIANCE_GUARD 1e-8f

typedef struct float_gate {
    const float *weights, *recurrent_weights, *bias, *peephole, *norm;
    elk_float_map activation;
} float_gate;

typedef struct float_cell {
    float_gate gates[ELK_GATES];
    const float *projection, *projection_bias;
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

static void compute_gate(const elk_lstm_cell *cell, const float_gate *gate,
                         const elk_lstm_frame *frame, float *values)
{
    const float *state = frame->cell_state;
    for (size_t i = 0; i < cell->cells; i++) {
        values[i] =
            dot(gate->weights + i * cell->inputs, frame->input, cell->inputs) +
            dot(gate->recurrent_weights + i * cell->outputs, frame->hidden_state, cell->outputs);
        if (gate->peephole) values[i] += gate->peephole[i] * state[i];
    }
    if (gate->norm) normalize(values, gate->norm, cell->cells);
    for (size_t i = 0; i < cell->cells; i++) values[i] += gate->bias[i];
    frame->kernels->map_floats(&gate->activation, values, values, cell->cells);
}

static void project(const elk_lstm_cell *cell, const float *values, float *hidden)
{
    const float_cell *c = cell->constants;
    for (size_t i = 0; i < cell->outputs; i++) {
        const float sum = dot(c->projection + i * cell->cells, values, cell->cells) +
                          (c->projection_bias ? c->projection_bias[i] : 0);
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
        compute_gate(cell, &c->gates[gate], frame, gates[gate]);
    for (size_t i = 0; i < cells; i++) {
        const float keep = gates[ELK_GATE_FORGET][i];
        const float admit =
            cell->first_gate == ELK_GATE_INPUT ? gates[ELK_GATE_INPUT][i] : 1 - keep;
        state[i] = elk_clamp_float(keep * state[i] + admit * gates[ELK_GATE_CELL][i],
                                   -c->cell_limit, c->cell_limit);
    }

    /* The output gate's peephole sees the new state. */
    float *result = gates[ELK_GATE_CELL];
    compute_gate(cell, &c->gates[ELK_GATE_OUTPUT], frame, gates[ELK_GATE_OUTPUT]);
    frame->kernels->map_floats(&c->gates[ELK_GATE_CELL].activation, state, result, cells);
    for (size_t i = 0; i < cells; i++) result[i] *= gates[ELK_GATE_OUTPUT][i];
    if (c->projection)
        project(cell, result, frame->hidden_state);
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

/* NULL for a constant that is left out. */
static elk_status take_reals(elk_step *step, const elk_tensor *tensor, const float **out_reals)
{
    *out_reals = elk_data_or_null(tensor);
    if (!tensor || tensor->dtype == ELK_FLOAT32) return ELK_OK;
    ELK_TRY(elk_expect_scale(tensor));
    float *reals = elk_step_allocate(step, tensor->count, sizeof *reals);
    if (!reals) return elk_out_of_memory();
    elk_widen_weights(tensor, tensor->data, tensor->count, elk_scale_run_length(tensor), reals);
    *out_reals = reals;
    return ELK_OK;
}

static elk_status take_gate(elk_step *step, const elk_lstm_gate *gate, float_gate *out)
{
    out->activation.function = ELK_FLOAT_LOGISTIC;
    ELK_TRY(take_reals(step, gate->weights, &out->weights));
    ELK_TRY(take_reals(step, gate->recurrent_weights, &out->recurrent_weights));
    ELK_TRY(take_reals(step, gate->bias, &out->bias));
    ELK_TRY(take_reals(step, gate->peephole, &out->peephole));
    return take_reals(step, gate->norm, &out->norm);
}

elk_status elk_prepare_float_cell(elk_step *step, const elk_lstm_operands *operands,
                                  elk_lstm_cell *cell)
{
    float_cell *c = elk_step_allocate(step, 1, sizeof *c);
    if (!c) return elk_out_of_memory();
    for (int index = cell->first_gate; index < ELK_GATES; index++)
        ELK_TRY(take_gate(step, &operands->gates[index], &c->gates[index]));
    ELK_TRY(take_reals(step, operands->projection, &c->projection));
    ELK_TRY(take_reals(step, operands->projection_bias, &c->projection_bias));
    c->cell_limit = operands->cell_clip > 0 ? operands->cell_clip : INFINITY;
    c->projection_limit = operands->projection_clip > 0 ? operands->projection_clip : INFINITY;
    cell->advance = advance;
    cell->constants = c;
    return choose_activation(operands->activation, &c->gates[ELK_GATE_CELL].activation);
}
