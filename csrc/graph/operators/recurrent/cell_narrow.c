/* One time step of an int8 LSTM that also rounds each product to int8, known as 8x8->8.
 *
 * The reference defines this cell with no input gate and no peepholes, and leaves the hidden state
 * out of the output gate. It normalizes and activates in float32 and then truncates, so exact
 * results need the C library's functions and sums in the same order. */
#include "base/memory.h"
#include "graph/operators/recurrent/integer_state.h"

/* The intermediate tensors of each gate. */
enum { SUM, FROM_INPUT, FROM_HIDDEN, GATE_INTERMEDIATES };

/* Used in place of a variance of 0. */
#define VARIANCE_GUARD 1e-8f

/* One of a gate's two products. */
typedef struct term {
    elk_word_range range;  /* of an int8, less its zero point */
    elk_multiplier factor; /* to the scale of the sum */
} term;

typedef struct narrow_cell {
    elk_integer_state state;
    term terms[ELK_GATES][GATE_INTERMEDIATES];
} narrow_cell;

static const elk_word_range any_word = {INT16_MIN, INT16_MAX};

static void widen_term(const term *t, const int16_t *product, int32_t *wide, size_t count)
{
    const elk_word_range range = t->range;
    for (size_t i = 0; i < count; i++) wide[i] = elk_clamp_word(product[i], range);
}

/* `values` starts as the product with the input. `recurrent` may be NULL. */
static void sum_terms(const elk_time_step *now, const term *terms, const int16_t *recurrent,
                      int16_t *values, size_t count)
{
    const elk_recurrent_kernels *kernels = &now->run->kernels->recurrent;
    int32_t *first = now->vectors.sums, *second = first + count;
    widen_term(&terms[FROM_INPUT], values, first, count);
    kernels->rescale(terms[FROM_INPUT].factor, first, count);
    elk_start_sums(second, NULL, count);
    if (recurrent) {
        widen_term(&terms[FROM_HIDDEN], recurrent, second, count);
        kernels->rescale(terms[FROM_HIDDEN].factor, second, count);
    }
    for (size_t i = 0; i < count; i++)
        values[i] = (int16_t)elk_fixed_saturate((int64_t)first[i] + second[i], ELK_WORD_BITS);
}

static void normalize(const elk_run *run, const elk_gate *gate, int16_t *values, size_t count)
{
    const int16_t *norm = run->inputs[gate->norm.input];
    const int32_t *bias = run->inputs[gate->bias];
    float sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        sum += values[i];
        squares += (float)values[i] * (float)values[i];
    }
    const float mean = sum / (float)count, variance = squares / (float)count - mean * mean;
    const float factor = 1 / sqrtf(variance > 0 ? variance : VARIANCE_GUARD);
    const float scale = gate->norm.scale, bias_scale = scale / (1 << ELK_NORM_BITS);
    for (size_t i = 0; i < count; i++) {
        const float real = ((float)values[i] - mean) * factor * (float)norm[i] * scale +
                           (float)bias[i] * bias_scale;
        values[i] = (int16_t)elk_quantize_steps(real * (1 << ELK_GATE_FRACTION_BITS), 0, ELK_INT16);
    }
}

static void squash(elk_squash function, int fraction_bits, const int16_t *input, int16_t *output,
                   size_t count)
{
    const float step = 1.0f / (float)(1 << fraction_bits);
    for (size_t i = 0; i < count; i++) {
        const float x = (float)input[i] * step;
        const float y = function == ELK_SQUASH_TANH ? tanhf(x) : 1 / (1 + expf(-x));
        output[i] = elk_clamp_word((int32_t)(y * (1 << ELK_WORD_BITS)), any_word);
    }
}

static void compute_gate(const elk_recurrent_layer *layer, const elk_time_step *now, int index)
{
    const narrow_cell *c = layer->constants;
    const elk_gate *gate = &layer->gates[index];
    const size_t cells = layer->cells;
    int16_t *recurrent = index == ELK_GATE_OUTPUT ? NULL : now->spare;
    if (recurrent) {
        elk_fill_words(recurrent, 0, now->sequences * cells);
        elk_add_products(&now->vectors, &gate->from_hidden, NULL, cells, recurrent, cells);
    }
    for (size_t i = 0; i < now->sequences; i++) {
        int16_t *values = (int16_t *)now->gates + elk_gate_offset(layer, i, index);
        sum_terms(now, c->terms[index], recurrent ? recurrent + i * cells : NULL, values, cells);
        normalize(now->run, gate, values, cells);
        squash(index == ELK_GATE_CELL ? ELK_SQUASH_TANH : ELK_SQUASH_LOGISTIC,
               ELK_GATE_FRACTION_BITS, values, values, cells);
    }
}

static int64_t dot(const int8_t *weights, const int16_t *values, size_t count)
{
    enum { PART = 256 }; /* whose sum fits an int32_t, which is vectorised */
    int64_t sum = 0;
    for (size_t first = 0; first < count; first += PART) {
        int32_t part = 0;
        for (size_t i = first; i < elk_min_size(first + PART, count); i++)
            part += weights[i] * values[i];
        sum += part;
    }
    return sum;
}

static void project(const elk_recurrent_layer *layer, const elk_run *run, const int16_t *result,
                    int8_t *hidden)
{
    const elk_word_range range = ((const narrow_cell *)layer->constants)->state.projection_range;
    const int8_t *weights = run->inputs[layer->projection.input];
    const int32_t *bias = elk_operand(run, layer->projection_bias);
    const uint32_t factor = elk_shorten_multiplier(layer->projection.factor);
    for (size_t i = 0; i < layer->outputs; i++) {
        const int64_t sum =
            dot(weights + i * layer->cells, result, layer->cells) + (bias ? bias[i] : 0);
        const int64_t steps = elk_rescale_64((uint64_t)sum, factor);
        hidden[i] = (int8_t)elk_clamp(steps + layer->hidden_zero_point, range.low, range.high);
    }
}

static void advance(const elk_recurrent_layer *layer, elk_time_step *now)
{
    const narrow_cell *c = layer->constants;
    const size_t cells = layer->cells;
    elk_load_hidden_states(layer, now);
    for (int gate = ELK_GATE_FORGET; gate < ELK_GATES; gate++) compute_gate(layer, now, gate);
    for (size_t sequence = 0; sequence < now->sequences; sequence++) {
        const int16_t *show =
            (const int16_t *)now->gates + elk_gate_offset(layer, sequence, ELK_GATE_OUTPUT);
        int16_t *result = now->spare;
        elk_update_cell_state(layer, &c->state, now, sequence);
        squash(ELK_SQUASH_TANH, ELK_WORD_BITS, (const int16_t *)now->cell_states + sequence * cells,
               result, cells);
        for (size_t i = 0; i < cells; i++)
            result[i] = (int16_t)elk_multiply_words(show[i], result[i], ELK_WORD_BITS);
        project(layer, now->run, result, (int8_t *)now->hidden_states + sequence * layer->outputs);
    }
}

static elk_status create_gate(const elk_step *step, elk_recurrent_layer *layer, int index,
                              term *terms)
{
    const elk_tensor *const *tensors = step->intermediates + (size_t)index * GATE_INTERMEDIATES;
    elk_gate *gate = &layer->gates[index];
    ELK_REQUIRE(gate->norm.input, "with 12 intermediate tensors, it needs layer normalization");
    ELK_TRY(elk_expect_one_scale(tensors[SUM]));
    for (int i = FROM_INPUT; i <= FROM_HIDDEN; i++) {
        ELK_TRY(elk_expect_int8_scale(tensors[i]));
        const int32_t zero = tensors[i]->zero_point;
        terms[i] = (term){{(int16_t)(INT8_MIN - zero), (int16_t)(INT8_MAX - zero)},
                          elk_multiplier_from_real(tensors[i]->scale / tensors[SUM]->scale)};
    }
    elk_set_factor(&gate->from_input, step->inputs[0]->scale, tensors[FROM_INPUT]->scale);
    elk_set_factor(&gate->from_hidden, step->inputs[layer->hidden_state]->scale,
                   tensors[FROM_HIDDEN]->scale);
    return ELK_OK;
}

elk_status elk_create_narrow_cell(elk_step *step, const elk_cell_options *options,
                                  elk_recurrent_layer *layer)
{
    ELK_REQUIRE(layer->projection.input, "with 12 intermediate tensors, it needs a projection");
    narrow_cell *c = elk_step_allocate(step, 1, sizeof *c);
    if (!c) return elk_out_of_memory();
    elk_cell_options clips = *options;
    if (clips.cell_clip >= 1) clips.cell_clip = 0;
    ELK_TRY(elk_create_integer_state(step, &clips, layer, &c->state));
    ELK_REQUIRE(c->state.integer_bits == 0,
                "with 12 intermediate tensors, its cell state must have the scale 2^-15");
    layer->first_gate = ELK_GATE_FORGET;
    for (int gate = ELK_GATE_FORGET; gate < ELK_GATES; gate++)
        ELK_TRY(create_gate(step, layer, gate, c->terms[gate]));
    elk_set_factor(&layer->projection, 1.0f / (1 << ELK_WORD_BITS),
                   step->inputs[layer->hidden_state]->scale);
    layer->advance = advance;
    layer->constants = c;
    return ELK_OK;
}
