/* One time step of an LSTM with int8 values and weights, and 16-bit gates and cell state. */
#include "base/memory.h"
#include "graph/operators/recurrent/integer_state.h"

/* The other intermediate tensors are the gates, before normalization. */
enum { RESULT_INTERMEDIATE = ELK_GATES };

typedef struct integer_cell {
    elk_integer_state state;
    int32_t variance_guards[ELK_GATES]; /* each used in place of a variance that rounds to 0 */

    /* The result is the output before any projection. */
    elk_multiplier result_factor;
    int32_t result_zero_point;
} integer_cell;

static void normalize(const elk_time_step *now, const elk_gate *gate, int32_t variance_guard,
                      int16_t *values, size_t count)
{
    const elk_recurrent_kernels *kernels = &now->run->kernels->recurrent;
    const int16_t *norm = now->run->inputs[gate->norm.input];
    const int32_t *bias = now->run->inputs[gate->bias];
    const int64_t one = 1 << ELK_NORM_BITS;
    int64_t sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        sum += values[i];
        squares += values[i] * values[i];
    }
    const int64_t mean = sum * one / (int64_t)count;
    const int64_t variance = (squares * (one * one / (int64_t)count) - mean * mean) / (one * one);
    int32_t *wide = now->vectors.sums;
    for (size_t i = 0; i < count; i++) wide[i] = values[i] * (int32_t)one - (int32_t)mean;
    kernels->rescale(elk_fixed_reciprocal_root(variance < 1 ? variance_guard : (int32_t)variance),
                     wide, count);
    for (size_t i = 0; i < count; i++)
        wide[i] = elk_rounding_shift(elk_fixed_saturate((int64_t)wide[i] * norm[i] + bias[i], 31),
                                     ELK_NORM_BITS);
    elk_fill_words(values, 0, count);
    kernels->add_rescaled(gate->norm.factor, wide, values, count);
}

static void add_elementwise(const elk_time_step *now, const int16_t *a, const int16_t *b,
                            elk_multiplier factor, int16_t *results, size_t count)
{
    int32_t *products = now->vectors.sums;
    for (size_t i = 0; i < count; i++) products[i] = a[i] * b[i];
    now->run->kernels->recurrent.add_rescaled(factor, products, results, count);
}

/* Returns the gate's values. */
static int16_t *finish_gate(const elk_recurrent_layer *layer, const elk_time_step *now,
                            size_t sequence, int index)
{
    const integer_cell *c = layer->constants;
    const elk_gate *gate = &layer->gates[index];
    const size_t cells = layer->cells;
    int16_t *values = (int16_t *)now->gates + elk_gate_offset(layer, sequence, index);
    if (gate->peephole.input)
        add_elementwise(now, now->run->inputs[gate->peephole.input],
                        (const int16_t *)now->cell_states + sequence * cells, gate->peephole.factor,
                        values, cells);
    if (gate->norm.input)
        normalize(now, gate, c->variance_guards[index], values, elk_max_size(cells, 1));
    now->run->kernels->elementwise.squash_words(index == ELK_GATE_CELL ? ELK_SQUASH_TANH
                                                                       : ELK_SQUASH_LOGISTIC,
                                                ELK_GATE_INTEGER_BITS, values, values, cells);
    return values;
}

static void advance_sequence(const elk_recurrent_layer *layer, elk_time_step *now, size_t sequence)
{
    const integer_cell *c = layer->constants;
    const size_t cells = layer->cells;
    for (int gate = layer->first_gate; gate < ELK_GATE_OUTPUT; gate++)
        finish_gate(layer, now, sequence, gate);
    elk_update_cell_state(layer, &c->state, now, sequence);

    /* The output gate's peephole sees the new state. */
    const int16_t *show = finish_gate(layer, now, sequence, ELK_GATE_OUTPUT);
    int16_t *squashed = now->spare, *result = squashed + cells;
    now->run->kernels->elementwise.squash_words(
        ELK_SQUASH_TANH, c->state.integer_bits,
        (const int16_t *)now->cell_states + sequence * cells, squashed, cells);
    elk_fill_words(result, c->result_zero_point, cells);
    add_elementwise(now, show, squashed, c->result_factor, result, cells);
    int8_t *bytes = layer->projection.input ? (int8_t *)squashed
                                            : (int8_t *)now->hidden_states + sequence * cells;
    for (size_t i = 0; i < cells; i++)
        bytes[i] = (int8_t)elk_clamp_word(result[i], (elk_word_range){INT8_MIN, INT8_MAX});
    if (layer->projection.input) elk_vectors_append(&now->vectors, bytes, c->result_zero_point);
}

static void project(const elk_recurrent_layer *layer, const elk_time_step *now)
{
    const elk_word_range range = ((const integer_cell *)layer->constants)->state.projection_range;
    const size_t outputs = layer->outputs, count = now->sequences * outputs;
    int16_t *words = now->spare;
    int8_t *hidden = now->hidden_states;
    elk_fill_words(words, layer->hidden_zero_point, count);
    elk_add_products(&now->vectors, &layer->projection,
                     elk_operand(now->run, layer->projection_bias), outputs, words, outputs);
    for (size_t i = 0; i < count; i++) hidden[i] = (int8_t)elk_clamp_word(words[i], range);
}

static void advance(const elk_recurrent_layer *layer, elk_time_step *now)
{
    elk_load_hidden_states(layer, now);
    for (int gate = layer->first_gate; gate < ELK_GATES; gate++)
        elk_add_products(&now->vectors, &layer->gates[gate].from_hidden, NULL, layer->cells,
                         (int16_t *)now->gates + elk_gate_offset(layer, 0, gate),
                         elk_gates_width(layer));
    elk_vectors_restart(&now->vectors, layer->cells);
    for (size_t i = 0; i < now->sequences; i++) advance_sequence(layer, now, i);
    if (layer->projection.input) project(layer, now);
}

static elk_status create_gate(const elk_step *step, elk_recurrent_layer *layer, int index,
                              integer_cell *c)
{
    elk_gate *gate = &layer->gates[index];
    float scale = 1.0f / (1 << ELK_GATE_FRACTION_BITS);
    if (gate->norm.input) {
        ELK_TRY(elk_expect_one_scale(step->intermediates[index]));
        scale = step->intermediates[index]->scale;
        gate->norm.factor =
            elk_multiplier_from_real(ldexp(gate->norm.scale, ELK_GATE_FRACTION_BITS));
        c->variance_guards[index] =
            (int32_t)elk_truncate(10000 * gate->norm.scale, (elk_integer_range){1, INT32_MAX});
    }
    gate->peephole.factor = elk_multiplier_from_real(
        ldexp(gate->peephole.scale / scale, c->state.integer_bits - ELK_WORD_BITS));
    elk_set_factor(&gate->from_input, step->inputs[0]->scale, scale);
    elk_set_factor(&gate->from_hidden, step->inputs[layer->hidden_state]->scale, scale);
    return ELK_OK;
}

elk_status elk_create_integer_cell(elk_step *step, const elk_cell_options *options,
                                   elk_recurrent_layer *layer)
{
    ELK_REQUIRE(step->intermediate_count == RESULT_INTERMEDIATE + 1,
                "it has %zu intermediate tensors, and needs 5 in int8", step->intermediate_count);
    const elk_tensor *result = step->intermediates[RESULT_INTERMEDIATE];
    ELK_TRY(elk_expect_int8_scale(result));
    integer_cell *c = elk_step_allocate(step, 1, sizeof *c);
    if (!c) return elk_out_of_memory();
    ELK_TRY(elk_create_integer_state(step, options, layer, &c->state));
    for (int gate = layer->first_gate; gate < ELK_GATES; gate++)
        ELK_TRY(create_gate(step, layer, gate, c));

    /* Before a projection the reference negates the zero point, which moves where it saturates. */
    c->result_zero_point = layer->projection.input ? -result->zero_point : result->zero_point;
    c->result_factor = elk_multiplier_from_real(ldexp(1 / result->scale, -2 * ELK_WORD_BITS));
    elk_set_factor(&layer->projection, result->scale, step->inputs[layer->hidden_state]->scale);
    layer->advance = advance;
    layer->constants = c;
    return ELK_OK;
}
