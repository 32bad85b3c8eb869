/* SOFTMAX and LOG_SOFTMAX along the last axis. */
#include "graph/operators/curve.h"
#include "graph/operators/parallel.h"
#include "graph/operators/reduce/reduce.h"
#include "kernels/kernels.h"

enum { FIELD_BETA = 0 };

/* Of the fixed-point argument of the exponential, for an 8-bit input. */
enum { INTEGER_BITS = 5, FRACTION_BITS = 31 - INTEGER_BITS };

/* For an int16 input, the exponential is taken as far down as minus this. */
#define EXP_REACH 10.0

/* An 8-bit LOG_SOFTMAX has this many fraction bits, and its zero at the top of its type. */
enum { LOG_OUTPUT_BITS = 4 };

/* An element is about this much more work than one of ADD. */
enum { RELATIVE_COST = 4 };

typedef struct softmax {
    elk_dtype input_type, output_type;
    size_t rows, length;
    float beta;
    const elk_byte_softmax *bytes; /* its `length` is set by `reshape`, in a copy */
    elk_multiplier byte_factor;    /* from a distance below a row's largest to the argument */
    int reach;                     /* the largest distance whose argument fits */
    const elk_word_softmax *words;
    int32_t output_zero_point;
} softmax;

/* The output spans from its zero point to the top of int16. */
static void softmax_bytes_to_words(const softmax *plan, const uint8_t *input, int16_t *output,
                                   int32_t *exponentials)
{
    const int32_t zero = plan->output_zero_point;
    const uint64_t sum = elk_softmax_exponentiate(plan->bytes, input, exponentials);
    const elk_multiplier factor = elk_softmax_factor(sum, zero ? 16 : 15);
    for (size_t i = 0; i < plan->length; i++)
        output[i] = (int16_t)elk_fixed_saturate(elk_rescale(exponentials[i], factor) + zero, 15);
}

/* `scratch` holds two rows of floats. */
static void softmax_halves(const softmax *plan, const elk_elementwise_kernels *kernels,
                           const uint16_t *input, uint16_t *output, float *scratch)
{
    kernels->widen_halves(input, scratch, plan->length);
    kernels->softmax_floats(plan->beta, scratch, scratch + plan->length, plan->length);
    kernels->narrow_to_halves(scratch + plan->length, output, plan->length);
}

static const char *softmax_rows(const elk_run *run, size_t first, size_t end, int worker)
{
    const softmax *plan = run->parameters;
    const elk_elementwise_kernels *kernels = &run->kernels->elementwise;
    const size_t length = plan->length;
    const void *input = run->inputs[0];
    void *output = run->outputs[0], *scratch = elk_run_scratch(run, worker);
    if (elk_is_8_bit(plan->output_type)) {
        kernels->softmax_bytes(plan->bytes, (const uint8_t *)input + first * length,
                               (uint8_t *)output + first * length, end - first, scratch);
        return NULL;
    }
    for (size_t at = first * length; at < end * length; at += length)
        if (plan->input_type == ELK_FLOAT32)
            kernels->softmax_floats(plan->beta, (const float *)input + at, (float *)output + at,
                                    length);
        else if (plan->input_type == ELK_FLOAT16)
            softmax_halves(plan, kernels, (const uint16_t *)input + at, (uint16_t *)output + at,
                           scratch);
        else if (plan->input_type == ELK_INT16)
            kernels->softmax_words(plan->words, (const int16_t *)input + at, (int16_t *)output + at,
                                   length, scratch);
        else
            softmax_bytes_to_words(plan, (const uint8_t *)input + at, (int16_t *)output + at,
                                   scratch);
    return NULL;
}

static elk_status run_softmax(const elk_run *run)
{
    const softmax *plan = run->parameters;
    return elk_parallel_for(run, plan->rows, plan->length * RELATIVE_COST, softmax_rows);
}

static elk_status create_bytes(elk_step *step, softmax *plan)
{
    elk_byte_softmax *bytes = elk_step_allocate(step, 1, sizeof *bytes);
    if (!bytes) return elk_out_of_memory();
    plan->byte_factor =
        elk_multiplier_from_real(ldexp((double)plan->beta * step->inputs[0]->scale, FRACTION_BITS));
    const int32_t largest = ((1 << INTEGER_BITS) - 1) << FRACTION_BITS;
    plan->reach = largest >> elk_multiplier_left_shift(plan->byte_factor);
    for (int distance = 0; distance <= UINT8_MAX && distance <= plan->reach; distance++)
        bytes->exponentials[distance] =
            elk_fixed_exp(elk_rescale(-distance, plan->byte_factor), INTEGER_BITS, 31);
    bytes->input_flip = elk_flip(plan->input_type);
    bytes->output_flip = elk_flip(plan->output_type);
    plan->bytes = bytes;
    return ELK_OK;
}

static double exponential(const void *context, double x)
{
    (void)context;
    return exp(x);
}

static double one_over_one_plus(const void *context, double x)
{
    (void)context;
    return 1 / (1 + x);
}

static elk_status create_words(elk_step *step, softmax *plan)
{
    elk_word_softmax *words = elk_step_allocate(step, 1, sizeof *words);
    if (!words) return elk_out_of_memory();
    const double unit = 1.0 / UINT16_MAX;
    elk_curve_fit(
        &(elk_curve_source){exponential, NULL, EXP_REACH * unit, 2 * unit, INT16_MAX, false},
        &words->exponential);
    elk_curve_fit(&(elk_curve_source){one_over_one_plus, NULL, unit, 2 * unit, INT16_MIN, false},
                  &words->reciprocal);
    words->factor =
        elk_multiplier_from_real(step->inputs[0]->scale * plan->beta / (EXP_REACH * unit));
    plan->words = words;
    return ELK_OK;
}

static elk_status check_quantization(const elk_step *step, float beta)
{
    const elk_tensor *input = step->inputs[0], *output = step->outputs[0];
    ELK_TRY(elk_expect_one_scale(input));
    ELK_REQUIRE(isfinite(beta) && beta >= 0, "beta is %g, and must be finite and not negative",
                (double)beta);

    /* Old uint8 files state other scales, which the reference ignores. */
    if (output->dtype == ELK_UINT8) return ELK_OK;
    const elk_integer_range range = elk_range_of(output->dtype);
    const bool is_symmetric =
        input->dtype == ELK_INT16 || (output->dtype == ELK_INT16 && output->zero_point == 0);
    const int32_t zero = is_symmetric ? 0 : (int32_t)range.low;
    return elk_expect_quantization(output, (int32_t)range.high + 1 - zero, zero);
}

static elk_status reshape_rows(elk_step *step, elk_run_function run)
{
    const elk_shape *shape = &step->inputs[0]->shape;
    ELK_TRY(elk_expect_rank(step->inputs[0], step->op->code == ELK_OP_SOFTMAX, ELK_MAX_RANK));
    softmax plan = *(const softmax *)step->created;
    ELK_TRY(elk_step_output(step, 0, plan.output_type, shape));
    plan.rows = elk_shape_product(shape, 0, shape->rank - 1);
    plan.length = shape->rank ? (size_t)shape->dims[shape->rank - 1] : 1;
    if (plan.bytes) {
        elk_byte_softmax *bytes = elk_step_allocate(step, 1, sizeof *bytes);
        if (!bytes) return elk_out_of_memory();
        *bytes = *plan.bytes;
        bytes->length = plan.length;
        plan.bytes = bytes;
    }
    if (plan.input_type == ELK_FLOAT16)
        step->worker_scratch_bytes = 2 * plan.length * sizeof(float);
    else if (plan.input_type != ELK_FLOAT32)
        step->worker_scratch_bytes = elk_softmax_scratch_bytes(plan.length);
    return elk_step_finish(step, run, &plan, sizeof plan);
}

static elk_status create_softmax(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    const bool widens = elk_is_8_bit(input->dtype) && step->outputs[0]->dtype == ELK_INT16;
    softmax plan = {.input_type = input->dtype,
                    .output_type = widens ? ELK_INT16 : input->dtype,
                    .beta = elk_table_float(step->options, FIELD_BETA, 0),
                    .output_zero_point = step->outputs[0]->zero_point};
    ELK_TRY(elk_expect_output(step, 0, plan.output_type));
    if (!elk_is_real(input->dtype)) {
        ELK_TRY(check_quantization(step, plan.beta));
        ELK_TRY(input->dtype == ELK_INT16 ? create_words(step, &plan) : create_bytes(step, &plan));
    }
    return elk_step_keep(step, &plan, sizeof plan);
}

static elk_status reshape_softmax(elk_step *step)
{
    return reshape_rows(step, run_softmax);
}

static void log_softmax_floats(const elk_elementwise_kernels *kernels, const float *input,
                               float *output, size_t length)
{
    const elk_softmax_terms terms = kernels->softmax_floats(1, input, output, length);
    const float log_sum = logf(terms.sum);
    for (size_t i = 0; i < length; i++) output[i] = input[i] - terms.largest - log_sum;
}

static void log_softmax_bytes(const softmax *plan, const uint8_t *input, uint8_t *output,
                              int32_t *exponentials)
{
    const uint8_t flip = plan->bytes->input_flip;
    const uint64_t sum = elk_softmax_exponentiate(plan->bytes, input, exponentials);
    const int32_t log_sum =
        elk_fixed_log(elk_fixed_saturate((int64_t)sum, 31), ELK_SOFTMAX_SUM_BITS);
    int largest = 0;
    for (size_t i = 0; i < plan->length; i++)
        largest = (input[i] ^ flip) > largest ? input[i] ^ flip : largest;
    for (size_t i = 0; i < plan->length; i++) {
        const int distance = largest - (input[i] ^ flip);
        const int64_t argument =
            distance <= plan->reach ? elk_rescale(-distance, plan->byte_factor) : INT32_MIN;
        const int32_t steps = elk_rounding_shift(elk_fixed_saturate(argument - log_sum, 31),
                                                 FRACTION_BITS - LOG_OUTPUT_BITS);
        output[i] = (uint8_t)(elk_clamp(steps + UINT8_MAX, 0, UINT8_MAX) ^ flip);
    }
}

static const char *log_softmax_rows(const elk_run *run, size_t first, size_t end, int worker)
{
    const softmax *plan = run->parameters;
    for (size_t at = first * plan->length; at < end * plan->length; at += plan->length)
        if (plan->input_type == ELK_FLOAT32)
            log_softmax_floats(&run->kernels->elementwise, (const float *)run->inputs[0] + at,
                               (float *)run->outputs[0] + at, plan->length);
        else
            log_softmax_bytes(plan, (const uint8_t *)run->inputs[0] + at,
                              (uint8_t *)run->outputs[0] + at, elk_run_scratch(run, worker));
    return NULL;
}

static elk_status run_log_softmax(const elk_run *run)
{
    const softmax *plan = run->parameters;
    return elk_parallel_for(run, plan->rows, plan->length * RELATIVE_COST, log_softmax_rows);
}

static elk_status create_log_softmax(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    softmax plan = {.input_type = input->dtype, .output_type = input->dtype, .beta = 1};
    ELK_TRY(elk_expect_type_kept(step, 0));
    if (input->dtype != ELK_FLOAT32) {
        ELK_TRY(elk_expect_one_scale(input));
        ELK_TRY(elk_expect_quantization(step->outputs[0], 1 << LOG_OUTPUT_BITS,
                                        UINT8_MAX - elk_flip(input->dtype)));
        ELK_TRY(create_bytes(step, &plan));
    }
    return elk_step_keep(step, &plan, sizeof plan);
}

static elk_status reshape_log_softmax(elk_step *step)
{
    return reshape_rows(step, run_log_softmax);
}

const elk_operator_definition elk_log_softmax_operator = {
    .code = ELK_OP_LOG_SOFTMAX,
    .create = create_log_softmax,
    .reshape = reshape_log_softmax,
    .min_inputs = 1,
    .types = ELK_TYPE(ELK_FLOAT32) | ELK_TYPES_8_BIT,
    .accepts_empty = true,
};

const elk_operator_definition elk_softmax_operator = {
    .code = ELK_OP_SOFTMAX,
    .create = create_softmax,
    .reshape = reshape_softmax,
    .min_inputs = 1,
    .types = ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(ELK_FLOAT16) | ELK_TYPES_QUANTIZED,
    .note = "8 bits may give int16",
    .accepts_empty = true,
};
