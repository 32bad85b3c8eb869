/* The basic kernel of LSTM: one matrix for all gates, and states that are inputs and outputs. */
#include "base/memory.h"
#include "graph/operators/recurrent/activation.h"
#include "graph/operators/recurrent/integer_state.h"
#include "graph/operators/recurrent/recurrent.h"

enum { INPUT, LAST_HIDDEN, WEIGHTS, BIAS, LAST_STATE, INPUTS };

/* The last two are the input joined to the hidden state, and the gates before activation. */
enum { HIDDEN, STATE, JOINED, GATES, OUTPUTS };

/* The order of the gates. */
enum { ADMIT, UPDATE, KEEP, SHOW };

/* In uint8, the kernel fixes these. Values go from -1 to 1. */
enum { ZERO_POINT = 128, VALUE_FRACTION_BITS = 7, STATE_INTEGER_BITS = 4 };

typedef struct basic_lstm {
    bool is_real;
    elk_multiplier factor;
    uint8_t weight_zero_point;

    /* Set by `reshape`. */
    elk_product_limits limits;
    size_t batches, inputs, cells;
    bool keeps_hidden, keeps_state; /* whether the input is a variable, which is then updated */
} basic_lstm;

/* These two work on copies in `gates`, since a kernel reads past its input and an output has no
 * slack. */
static void advance_floats(const elk_run *run, size_t batch, float *gates)
{
    const size_t cells = ((const basic_lstm *)run->parameters)->cells;
    const float *sums = (const float *)run->outputs[GATES] + batch * ELK_GATES * cells;
    const float *last = (const float *)run->inputs[LAST_STATE] + batch * cells;
    float *state = (float *)run->outputs[STATE] + batch * cells;
    float *hidden = (float *)run->outputs[HIDDEN] + batch * cells;
    memcpy(gates, sums, ELK_GATES * cells * sizeof *gates);
    for (size_t gate = 0; gate < ELK_GATES; gate++)
        elk_activate(run, gate == UPDATE ? &elk_tanh : &elk_logistic, gates + gate * cells,
                     gates + gate * cells, cells);
    for (size_t i = 0; i < cells; i++)
        state[i] = gates[ADMIT * cells + i] * gates[UPDATE * cells + i] +
                   gates[KEEP * cells + i] * last[i];
    memcpy(gates, state, cells * sizeof *gates);
    elk_activate(run, &elk_tanh, gates, gates, cells);
    for (size_t i = 0; i < cells; i++) hidden[i] = gates[i] * gates[SHOW * cells + i];
}

/* elk_fixed_multiply() of 15 bits, in a form that is vectorised. */
static int16_t multiply(int16_t gate, int16_t value)
{
    return (int16_t)((gate * value + (1 << (ELK_WORD_BITS - 1))) >> ELK_WORD_BITS);
}

static void advance_integers(const elk_run *run, size_t batch, int16_t *gates)
{
    const elk_elementwise_kernels *kernels = &run->kernels->elementwise;
    const elk_word_range word = {INT16_MIN, INT16_MAX}, byte = {INT8_MIN, INT8_MAX};
    const size_t cells = ((const basic_lstm *)run->parameters)->cells;
    const int16_t *sums = (const int16_t *)run->outputs[GATES] + batch * ELK_GATES * cells;
    const int16_t *last = (const int16_t *)run->inputs[LAST_STATE] + batch * cells;
    int16_t *state = (int16_t *)run->outputs[STATE] + batch * cells;
    uint8_t *hidden = (uint8_t *)run->outputs[HIDDEN] + batch * cells;
    memcpy(gates, sums, ELK_GATES * cells * sizeof *gates);
    for (size_t gate = 0; gate < ELK_GATES; gate++)
        kernels->squash_words(gate == UPDATE ? ELK_SQUASH_TANH : ELK_SQUASH_LOGISTIC,
                              ELK_GATE_INTEGER_BITS, gates + gate * cells, gates + gate * cells,
                              cells);
    for (size_t i = 0; i < cells; i++) {
        const int16_t added = multiply(gates[ADMIT * cells + i], gates[UPDATE * cells + i]);
        state[i] = elk_clamp_word(elk_multiply_words(added, 1, STATE_INTEGER_BITS) +
                                      multiply(gates[KEEP * cells + i], last[i]),
                                  word);
    }
    for (size_t i = 0; i < cells; i++)
        gates[i] =
            elk_clamp_word(state[i] * (1 << (STATE_INTEGER_BITS - ELK_GATE_INTEGER_BITS)), word);
    kernels->squash_words(ELK_SQUASH_TANH, ELK_GATE_INTEGER_BITS, gates, gates, cells);
    for (size_t i = 0; i < cells; i++) {
        const int32_t steps = elk_multiply_words(multiply(gates[SHOW * cells + i], gates[i]), 1,
                                                 ELK_WORD_BITS - VALUE_FRACTION_BITS);
        hidden[i] = (uint8_t)(ZERO_POINT + elk_clamp_word(steps, byte));
    }
}

/* Writes one batch's row of JOINED, and adds it to the vectors. */
static void join(const elk_run *run, size_t batch, elk_vectors *vectors)
{
    const basic_lstm *plan = run->parameters;
    const size_t size = plan->is_real ? sizeof(float) : 1, depth = plan->limits.depth;
    const size_t input_bytes = plan->inputs * size, hidden_bytes = plan->cells * size;
    uint8_t *row = (uint8_t *)run->outputs[JOINED] + batch * depth * size;
    memcpy(row, (const uint8_t *)run->inputs[INPUT] + batch * input_bytes, input_bytes);
    memcpy(row + input_bytes, (const uint8_t *)run->inputs[LAST_HIDDEN] + batch * hidden_bytes,
           hidden_bytes);
    if (plan->is_real) {
        elk_vectors_append(vectors, row, 0);
        return;
    }
    int16_t *words = elk_vectors_append_words(vectors);
    for (size_t i = 0; i < depth; i++) words[i] = (int16_t)(row[i] - ZERO_POINT);
}

/* As elk_rescale(), but LiteRT's only kernel for this rounds the ties of the right shift up. */
static void rescale_gates(const elk_recurrent_kernels *kernels, elk_multiplier factor,
                          int32_t *sums, int16_t *gates, size_t count)
{
    const int right = elk_multiplier_right_shift(factor);
    const int32_t half = (int32_t)((1U << right) / 2);
    factor.exponent += right;
    kernels->rescale(factor, sums, count);
    for (size_t i = 0; i < count; i++)
        gates[i] = elk_clamp_word((sums[i] >> right) + ((sums[i] & half) != 0),
                                  (elk_word_range){INT16_MIN, INT16_MAX});
}

/* Writes the rows of GATES for the vectors, which start at batch `first`. */
static void multiply_joined(const elk_run *run, size_t first, const elk_vectors *vectors)
{
    const basic_lstm *plan = run->parameters;
    const elk_recurrent_kernels *kernels = &run->kernels->recurrent;
    const size_t rows = plan->limits.rows;
    elk_dot_products products = elk_vectors_against(vectors, WEIGHTS, rows);
    int32_t *sums = plan->is_real ? (int32_t *)run->outputs[GATES] + first * rows : vectors->sums;
    products.sums = sums;
    products.sum_stride = rows;
    for (size_t v = 0; v < vectors->count; v++)
        elk_start_sums(sums + v * rows, run->inputs[BIAS], rows);
    if (plan->is_real) {
        kernels->dot_floats(&products);
        return;
    }
    kernels->dot_uint8(&products, plan->weight_zero_point);
    rescale_gates(kernels, plan->factor, sums, (int16_t *)run->outputs[GATES] + first * rows,
                  vectors->count * rows);
}

static elk_status run_basic_lstm(const elk_run *run)
{
    const basic_lstm *plan = run->parameters;
    elk_vectors vectors;
    void *gates = elk_vectors_open(&vectors, run, &plan->limits, run->shared_scratch);
    for (size_t first = 0; first < plan->batches; first += plan->limits.vectors) {
        const size_t end = elk_min_size(first + plan->limits.vectors, plan->batches);
        elk_vectors_restart(&vectors, plan->limits.depth);
        for (size_t batch = first; batch < end; batch++) join(run, batch, &vectors);
        multiply_joined(run, first, &vectors);
        for (size_t batch = first; batch < end; batch++)
            plan->is_real ? advance_floats(run, batch, gates) : advance_integers(run, batch, gates);
    }
    const size_t count = plan->batches * plan->cells;
    if (plan->keeps_hidden)
        memcpy(elk_run_variable(run, LAST_HIDDEN), run->outputs[HIDDEN],
               count * (plan->is_real ? sizeof(float) : sizeof(uint8_t)));
    if (plan->keeps_state)
        memcpy(elk_run_variable(run, LAST_STATE), run->outputs[STATE],
               count * (plan->is_real ? sizeof(float) : sizeof(int16_t)));
    return ELK_OK;
}

static elk_status create_integers(const elk_step *step, basic_lstm *plan)
{
    const elk_tensor *state = step->outputs[STATE];
    int exponent;
    ELK_TRY(elk_expect_one_scale(step->inputs[BIAS]));
    ELK_TRY(elk_expect_one_scale(state));
    ELK_REQUIRE(elk_is_power_of_two(state->scale, &exponent) &&
                    exponent == STATE_INTEGER_BITS - ELK_WORD_BITS,
                "tensor '%s' has the scale %g, which must be 2^-11", state->name,
                (double)state->scale);
    plan->factor =
        elk_multiplier_from_real(ldexp(step->inputs[BIAS]->scale, ELK_GATE_FRACTION_BITS));
    plan->weight_zero_point = (uint8_t)step->inputs[WEIGHTS]->zero_point;
    return ELK_OK;
}

elk_status elk_create_basic_lstm(elk_step *step)
{
    static const elk_dtype inputs[INPUTS] = {ELK_UINT8, ELK_UINT8, ELK_UINT8, ELK_INT32, ELK_INT16};
    static const elk_dtype outputs[OUTPUTS] = {ELK_UINT8, ELK_INT16, ELK_UINT8, ELK_INT16};
    ELK_REQUIRE(step->input_count == INPUTS, "it has %zu inputs, and the basic kernel takes %d",
                step->input_count, INPUTS);
    basic_lstm plan = {.is_real = step->inputs[INPUT]->dtype == ELK_FLOAT32};
    for (size_t i = 0; i < INPUTS; i++) {
        ELK_REQUIRE(step->inputs[i], "input %zu is left out, and is needed", i);
        ELK_TRY(elk_expect_type(step->inputs[i], ELK_TYPE(plan.is_real ? ELK_FLOAT32 : inputs[i])));
    }
    for (size_t i = 0; i < OUTPUTS; i++)
        ELK_TRY(elk_expect_output(step, i, plan.is_real ? ELK_FLOAT32 : outputs[i]));
    if (!plan.is_real) ELK_TRY(create_integers(step, &plan));
    return elk_step_keep(step, &plan, sizeof plan);
}

elk_status elk_reshape_basic_lstm(elk_step *step)
{
    basic_lstm plan = *(const basic_lstm *)step->created;
    const elk_tensor *const *inputs = step->inputs;
    size_t rows, depth;
    ELK_TRY(elk_measure_matrix(inputs[WEIGHTS], &rows, &depth));
    ELK_TRY(elk_expect_rank(inputs[INPUT], 2, 2));
    plan.batches = (size_t)inputs[INPUT]->shape.dims[0];
    plan.inputs = (size_t)inputs[INPUT]->shape.dims[1];
    plan.cells = rows / ELK_GATES;
    ELK_REQUIRE(rows % ELK_GATES == 0 && depth == plan.inputs + plan.cells,
                "its weights have the shape %s, which does not suit 4 gates and %zu inputs",
                elk_shape_text(&inputs[WEIGHTS]->shape).text, plan.inputs);
    ELK_TRY(elk_expect_sizes(inputs[BIAS], rows, 0));
    ELK_TRY(elk_expect_sizes(inputs[LAST_HIDDEN], plan.batches, plan.cells));
    ELK_TRY(elk_expect_sizes(inputs[LAST_STATE], plan.batches, plan.cells));
    plan.keeps_hidden = inputs[LAST_HIDDEN]->is_variable;
    plan.keeps_state = inputs[LAST_STATE]->is_variable;

    const size_t widths[OUTPUTS] = {plan.cells, plan.cells, depth, rows};
    for (size_t i = 0; i < OUTPUTS; i++) {
        const elk_shape shape = {2, {(int32_t)plan.batches, (int32_t)widths[i]}};
        ELK_TRY(elk_step_output(step, i, step->outputs[i]->dtype, &shape));
    }
    plan.limits = (elk_product_limits){plan.is_real ? ELK_ARITHMETIC_FLOAT : ELK_ARITHMETIC_INTEGER,
                                       elk_min_size(plan.batches, ELK_MOST_VECTORS), depth, rows};
    ELK_TRY(elk_reserve_products(&plan.limits, (uint64_t)rows * sizeof(float),
                                 &step->shared_scratch_bytes));
    step->multiply_adds = (uint64_t)plan.batches * inputs[WEIGHTS]->count;
    return elk_step_finish(step, run_basic_lstm, &plan, sizeof plan);
}
