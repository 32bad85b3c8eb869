/* SVDF: filters each frame of features, and then each filter's last few results over time. */
#include "base/memory.h"
#include "graph/operators/recurrent/activation.h"
#include "graph/operators/recurrent/integer_state.h"
#include "graph/operators/recurrent/recurrent.h"

enum { INPUT, FEATURE_WEIGHTS, TIME_WEIGHTS, BIAS, STATE, INPUTS };
enum { FIELD_RANK, FIELD_ACTIVATION, FIELD_ASYMMETRIC };

/* The state has the last `memory` results of each filter, oldest first. A unit of the output sums
 * over `rank` adjacent filters. */
typedef struct svdf {
    elk_product_limits limits; /* its rows are the filters */
    elk_weights features, time;
    elk_activation activation;
    int32_t input_zero_point, output_zero_point;
    size_t rank, batches, memory, units;
} svdf;

/* Drops each filter's oldest result, and adds a new one. */
static inline void remember(const svdf *plan, uint8_t *state, const uint8_t *results, size_t size)
{
    const size_t filters = plan->limits.rows, stride = plan->memory * size;
    memmove(state, state + size, filters * stride - size);
    for (size_t i = 0; i < filters; i++)
        memcpy(state + (i + 1) * stride - size, results + i * size, size);
}

/* A unit's weighted results are adjacent, so their sum is a dot product with ones. */
static void finish_floats(const elk_run *run, size_t batch, const float *results, float *ones)
{
    const svdf *plan = run->parameters;
    const elk_elementwise_kernels *kernels = &run->kernels->elementwise;
    const size_t depth = plan->rank * plan->memory, count = plan->units * depth;
    const size_t padded = elk_round_up(depth, ELK_DOT_PADDING / sizeof *ones);
    float *state = (float *)elk_run_variable(run, STATE) + batch * count;
    float *weighted = ones + padded, *sums = weighted + count;
    remember(plan, (uint8_t *)state, (const uint8_t *)results, sizeof *state);

    const float *weights = run->inputs[TIME_WEIGHTS];
    if (plan->time.scale != 0) {
        const elk_byte_coding coding = {plan->time.scale, ELK_SIGN_FLIP, ELK_SIGN_FLIP};
        kernels->dequantize(&coding, run->inputs[TIME_WEIGHTS], weighted, count);
        weights = weighted;
    }
    const elk_float_combination product = {ELK_MULTIPLY, -INFINITY, INFINITY};
    kernels->combine_floats(&product, weights, state, weighted, count);
    memset(ones, 0, padded * sizeof *ones);
    for (size_t i = 0; i < depth; i++) ones[i] = 1;
    elk_start_sums(sums, run->inputs[BIAS], plan->units);
    run->kernels->recurrent.dot_floats(&(elk_dot_products){.weights = weighted,
                                                           .rows = plan->units,
                                                           .depth = depth,
                                                           .vectors = (const uint8_t *)ones,
                                                           .vector_count = 1,
                                                           .vector_bytes = padded * sizeof *ones,
                                                           .sums = sums});
    elk_activate(run, &plan->activation, sums, (float *)run->outputs[0] + batch * plan->units,
                 plan->units);
}

/* `results` is overwritten. Sums wrap around. */
static void finish_integers(const elk_run *run, size_t batch, int16_t *results, int32_t *sums)
{
    const svdf *plan = run->parameters;
    const size_t units = plan->units, depth = plan->rank * plan->memory;
    const int16_t *weights = run->inputs[TIME_WEIGHTS];
    int16_t *state = (int16_t *)elk_run_variable(run, STATE) + batch * units * depth;
    int8_t *output = (int8_t *)run->outputs[0] + batch * units;
    remember(plan, (uint8_t *)state, (const uint8_t *)results, sizeof *state);
    elk_start_sums(sums, run->inputs[BIAS], units);
    for (size_t unit = 0; unit < units; unit++, weights += depth, state += depth) {
        uint32_t sum = (uint32_t)sums[unit];
        for (size_t i = 0; i < depth; i++) sum += (uint32_t)(weights[i] * state[i]);
        sums[unit] = (int32_t)sum;
    }
    elk_fill_words(results, plan->output_zero_point, units);
    run->kernels->recurrent.add_rescaled(plan->time.factor, sums, results, units);
    for (size_t i = 0; i < units; i++)
        output[i] = (int8_t)elk_clamp_word(results[i], (elk_word_range){INT8_MIN, INT8_MAX});
}

static elk_status run_svdf(const elk_run *run)
{
    const svdf *plan = run->parameters;
    const elk_product_limits *limits = &plan->limits;
    const bool is_integer = limits->arithmetic == ELK_ARITHMETIC_INTEGER;
    const size_t input_bytes = limits->depth * (is_integer ? sizeof(int8_t) : sizeof(float));
    const size_t filters = limits->rows;
    elk_vectors vectors;
    float *results = elk_vectors_open(&vectors, run, limits, run->shared_scratch);
    for (size_t first = 0; first < plan->batches; first += limits->vectors) {
        const size_t count = elk_min_size(limits->vectors, plan->batches - first);
        elk_vectors_restart(&vectors, limits->depth);
        for (size_t i = first; i < first + count; i++)
            elk_vectors_append(&vectors, (const uint8_t *)run->inputs[INPUT] + i * input_bytes,
                               plan->input_zero_point);
        elk_start_sums(results, NULL, count * filters);
        elk_add_products(&vectors, &plan->features, NULL, filters, results, filters);
        for (size_t i = 0; i < count; i++) {
            if (is_integer)
                finish_integers(run, first + i, (int16_t *)results + i * filters, vectors.sums);
            else
                finish_floats(run, first + i, results + i * filters, results + count * filters);
        }
    }
    return ELK_OK;
}

static elk_status create_integers(const elk_step *step, int activation, svdf *plan)
{
    const elk_tensor *input = step->inputs[INPUT], *state = step->inputs[STATE];
    const elk_tensor *output = step->outputs[0];

    /* The reference applies no activation: converters make the output's range start at 0. */
    ELK_SUPPORT(activation == ELK_ACTIVATION_RELU || activation == ELK_ACTIVATION_NONE,
                "the activation is number %d, and must be RELU or NONE in int8", activation);
    ELK_TRY(elk_expect_one_scale(input));
    ELK_TRY(elk_expect_one_scale(state));
    ELK_TRY(elk_expect_one_scale(output));
    plan->input_zero_point = input->zero_point;
    plan->output_zero_point = output->zero_point;
    plan->features.factor =
        elk_multiplier_from_real((double)input->scale * plan->features.scale / state->scale);
    plan->time.factor =
        elk_multiplier_from_real((double)state->scale * plan->time.scale / output->scale);
    return ELK_OK;
}

static elk_status create_svdf(elk_step *step)
{
    const int32_t rank = elk_table_int32(step->options, FIELD_RANK, 0);
    const int activation = elk_table_int8(step->options, FIELD_ACTIVATION, ELK_ACTIVATION_NONE);
    const elk_arithmetic arithmetic =
        elk_choose_arithmetic(step, step->inputs[FEATURE_WEIGHTS], FIELD_ASYMMETRIC);
    const bool is_integer = arithmetic == ELK_ARITHMETIC_INTEGER;
    const uint32_t types = elk_matrix_types(arithmetic);
    ELK_REQUIRE(rank > 0, "its rank is %d, and must be positive", rank);
    svdf plan = {.limits.arithmetic = arithmetic,
                 .features.input = FEATURE_WEIGHTS,
                 .time.input = TIME_WEIGHTS,
                 .rank = (size_t)rank};
    ELK_TRY(elk_check_weights(step, types, &plan.features));
    ELK_TRY(elk_check_weights(
        step, is_integer ? ELK_TYPE(ELK_INT16) : types | ELK_TYPE(ELK_FLOAT32), &plan.time));
    if (step->inputs[BIAS])
        ELK_TRY(
            elk_expect_type(step->inputs[BIAS], ELK_TYPE(is_integer ? ELK_INT32 : ELK_FLOAT32)));
    ELK_TRY(elk_expect_state(step, STATE, is_integer ? ELK_INT16 : ELK_FLOAT32));
    ELK_TRY(elk_expect_type_kept(step, INPUT));
    ELK_TRY(is_integer ? create_integers(step, activation, &plan)
                       : elk_choose_activation(activation, &plan.activation));
    return elk_step_keep(step, &plan, sizeof plan);
}

static elk_status reshape_svdf(elk_step *step)
{
    svdf plan = *(const svdf *)step->created;
    const elk_tensor *const *inputs = step->inputs;
    size_t filters;
    ELK_TRY(elk_measure_matrix(inputs[TIME_WEIGHTS], &filters, &plan.memory));
    ELK_TRY(elk_measure_matrix(inputs[FEATURE_WEIGHTS], &plan.limits.rows, &plan.limits.depth));
    ELK_TRY(elk_expect_sizes(inputs[FEATURE_WEIGHTS], filters, plan.limits.depth));
    ELK_REQUIRE(filters % plan.rank == 0, "its rank of %zu does not divide its %zu filters",
                plan.rank, filters);
    plan.units = filters / plan.rank;
    ELK_TRY(elk_expect_rank(inputs[INPUT], 2, ELK_MAX_RANK));
    plan.batches = (size_t)inputs[INPUT]->shape.dims[0];
    const uint64_t batches = plan.batches, remembered = inputs[TIME_WEIGHTS]->count;
    ELK_TRY(elk_expect_count(inputs[INPUT], batches * plan.limits.depth));
    ELK_TRY(elk_expect_count(inputs[STATE], batches * remembered));
    if (inputs[BIAS]) ELK_TRY(elk_expect_count(inputs[BIAS], plan.units));
    const elk_shape shape = {2, {(int32_t)plan.batches, (int32_t)plan.units}};
    ELK_TRY(elk_step_output(step, 0, inputs[INPUT]->dtype, &shape));

    /* The filters' results, and then what finish_floats() needs. */
    plan.limits.vectors = elk_min_size(plan.batches, ELK_MOST_VECTORS);
    uint64_t values = (uint64_t)plan.limits.vectors * filters;
    if (plan.limits.arithmetic != ELK_ARITHMETIC_INTEGER)
        values += (uint64_t)plan.rank * plan.memory + remembered + plan.units;
    ELK_TRY(elk_reserve_products(&plan.limits, values * sizeof(float) + ELK_DOT_PADDING,
                                 &step->shared_scratch_bytes));
    step->multiply_adds = batches * (inputs[FEATURE_WEIGHTS]->count + remembered);
    return elk_step_finish(step, run_svdf, &plan, sizeof plan);
}

const elk_operator_definition elk_svdf_operator = {
    .code = ELK_OP_SVDF,
    .create = create_svdf,
    .reshape = reshape_svdf,
    .min_inputs = BIAS,
    .max_inputs = INPUTS,
    .types = ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(ELK_INT8),
    .note = "its state fixes the batch size",
    .accepts_empty = true,
};
