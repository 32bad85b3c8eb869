/* One time step of an LSTM or an RNN whose gates and states are float32. */
#include "graph/operators/recurrent/activation.h"
#include "graph/operators/recurrent/layer.h"

/* Added to the variance in layer normalization. */
#define VARIANCE_GUARD 1e-8f

typedef struct float_cell {
    elk_activation activation;
    float cell_clip, projection_clip;
} float_cell;

static void add_elementwise(const float *weights, const float *values, float *sums, size_t count)
{
    for (size_t i = 0; i < count; i++) sums[i] += weights[i] * values[i];
}

static void add_recurrence(const elk_recurrent_layer *layer, elk_time_step *now)
{
    const size_t cells = layer->cells, width = elk_gates_width(layer);
    elk_load_hidden_states(layer, now);
    for (int index = layer->first_gate; index < ELK_GATES; index++) {
        const elk_gate *gate = &layer->gates[index];
        float *values = (float *)now->gates + elk_gate_offset(layer, 0, index);
        if (!gate->is_diagonal)
            elk_add_products(&now->vectors, &gate->from_hidden, NULL, cells, values, width);
        for (size_t i = 0; gate->is_diagonal && i < now->sequences; i++)
            add_elementwise(now->run->inputs[gate->from_hidden.input],
                            (const float *)now->hidden_states + i * cells, values + i * width,
                            cells);
    }
}

/* The mean of the values' distances from `centre`, or of their squares. It keeps several partial
 * sums, so that the compiler may use vectors. */
static inline float moment(const float *values, size_t count, float centre, bool squares)
{
    enum { PARTS = 8 };
    float parts[PARTS] = {0}, sum = 0;
    size_t i = 0;
    for (; i + PARTS <= count; i += PARTS)
        for (size_t part = 0; part < PARTS; part++)
            parts[part] += (values[i + part] - centre) * (squares ? values[i + part] - centre : 1);
    for (size_t part = 0; part < PARTS; part++) sum += parts[part];
    for (; i < count; i++) sum += (values[i] - centre) * (squares ? values[i] - centre : 1);
    return sum / (float)count;
}

static void normalize(const float *norm, const float *bias, float *values, size_t count)
{
    const float mean = moment(values, count, 0, false);
    const float factor = 1 / sqrtf(moment(values, count, mean, true) + VARIANCE_GUARD);
    for (size_t i = 0; i < count; i++) values[i] = (values[i] - mean) * factor * norm[i] + bias[i];
}

/* Returns the gate's values. */
static float *finish_gate(const elk_recurrent_layer *layer, const elk_time_step *now,
                          size_t sequence, int index)
{
    const float_cell *c = layer->constants;
    const elk_gate *gate = &layer->gates[index];
    const size_t cells = layer->cells;
    const float *state = (const float *)now->cell_states + sequence * cells;
    const void *peephole = elk_operand(now->run, gate->peephole.input);
    const float scale = gate->peephole.scale;
    float *values = (float *)now->gates + elk_gate_offset(layer, sequence, index);
    if (peephole && scale == 0) add_elementwise(peephole, state, values, cells);
    if (peephole && scale != 0)
        for (size_t i = 0; i < cells; i++)
            values[i] += scale * (float)((const int8_t *)peephole)[i] * state[i];
    if (gate->norm.input)
        normalize(now->run->inputs[gate->norm.input], now->run->inputs[gate->bias], values, cells);
    elk_activate(now->run, index == ELK_GATE_CELL ? &c->activation : &elk_logistic, values, values,
                 cells);
    return values;
}

static void clip(const elk_run *run, float limit, float *values, size_t count)
{
    const elk_float_map map = {ELK_FLOAT_CLAMP, .low = -limit, .high = limit};
    if (limit > 0) run->kernels->elementwise.map_floats(&map, values, values, count);
}

/* Updates one sequence's cell state, and gives its output before any projection. */
static void advance_sequence(const elk_recurrent_layer *layer, const elk_time_step *now,
                             size_t sequence, float *result)
{
    const float_cell *c = layer->constants;
    const size_t cells = layer->cells;
    float *state = (float *)now->cell_states + sequence * cells;
    const float *keep = finish_gate(layer, now, sequence, ELK_GATE_FORGET);
    float *update = finish_gate(layer, now, sequence, ELK_GATE_CELL);
    if (layer->first_gate == ELK_GATE_INPUT) {
        const float *admit = finish_gate(layer, now, sequence, ELK_GATE_INPUT);
        for (size_t i = 0; i < cells; i++) state[i] = keep[i] * state[i] + admit[i] * update[i];
    } else {
        for (size_t i = 0; i < cells; i++)
            state[i] = keep[i] * state[i] + (1 - keep[i]) * update[i];
    }
    clip(now->run, c->cell_clip, state, cells);

    /* The output gate's peephole sees the new state. */
    const float *show = finish_gate(layer, now, sequence, ELK_GATE_OUTPUT);
    elk_activate(now->run, &c->activation, state, update, cells);
    for (size_t i = 0; i < cells; i++) result[i] = update[i] * show[i];
}

static void advance_lstm(const elk_recurrent_layer *layer, elk_time_step *now)
{
    const float_cell *c = layer->constants;
    const size_t outputs = layer->outputs;
    float *hidden = now->hidden_states;
    add_recurrence(layer, now);
    if (!layer->projection.input) {
        for (size_t i = 0; i < now->sequences; i++)
            advance_sequence(layer, now, i, hidden + i * outputs);
        return;
    }
    elk_vectors_restart(&now->vectors, layer->cells);
    for (size_t i = 0; i < now->sequences; i++) {
        advance_sequence(layer, now, i, now->spare);
        elk_vectors_append(&now->vectors, now->spare, 0);
        elk_start_sums(hidden + i * outputs, elk_operand(now->run, layer->projection_bias),
                       outputs);
    }
    elk_add_products(&now->vectors, &layer->projection, NULL, outputs, hidden, outputs);
    clip(now->run, c->projection_clip, hidden, now->sequences * outputs);
}

static void advance_rnn(const elk_recurrent_layer *layer, elk_time_step *now)
{
    const float_cell *c = layer->constants;
    add_recurrence(layer, now);
    elk_activate(now->run, &c->activation, now->gates, now->hidden_states,
                 now->sequences * layer->cells);
}

elk_status elk_create_float_cell(elk_step *step, const elk_cell_options *options,
                                 elk_recurrent_layer *layer)
{
    float_cell *c = elk_step_allocate(step, 1, sizeof *c);
    if (!c) return elk_out_of_memory();
    c->cell_clip = options->cell_clip;
    c->projection_clip = options->projection_clip;
    layer->advance = layer->cell_state ? advance_lstm : advance_rnn;
    layer->constants = c;
    return elk_choose_activation(options->activation, &c->activation);
}
