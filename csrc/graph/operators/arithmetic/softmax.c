/* SOFTMAX along the last axis. */
#include "graph/operators/arithmetic/curve.h"
#include "graph/operators/arithmetic/prepare.h"
#include "graph/operators/arithmetic/split.h"
#include "kernels/kernels.h"

enum { FIELD_BETA = 0 };

/* Of the fixed-point argument of the exponential, for an 8-bit input. */
enum { INTEGER_BITS = 5, FRACTION_BITS = 31 - INTEGER_BITS };

/* For an int16 input, the exponential is taken as far down as minus this. */
#define EXP_REACH 10.0

/* An element is about this much more work than one of ADD. */
enum { RELATIVE_COST = 4 };

typedef struct word_softmax {
    elk_curve exponential, reciprocal; /* the second is 1 / (1 + x), from 0 to 1 */
    elk_multiplier factor;             /* from the input's steps to the exponential's */
} word_softmax;

typedef struct softmax {
    elk_dtype input_type, output_type;
    size_t rows, length;
    float beta;
    const elk_byte_softmax *bytes;
    const word_softmax *words;
} softmax;

static void softmax_bytes_to_words(const elk_byte_softmax *bytes, const uint8_t *input,
                                   int16_t *output, int32_t *exponentials)
{
    const uint64_t sum = elk_softmax_exponentiate(bytes, input, exponentials);
    const elk_multiplier factor = elk_softmax_factor(sum, 16);
    for (size_t i = 0; i < bytes->length; i++)
        output[i] =
            (int16_t)elk_fixed_saturate(elk_rescale(exponentials[i], factor) + INT16_MIN, 15);
}

static void softmax_words(const word_softmax *words, const int16_t *input, int16_t *output,
                          size_t length)
{
    int32_t largest = INT16_MIN;
    for (size_t i = 0; i < length; i++) largest = input[i] > largest ? input[i] : largest;
    int64_t sum = 0;
    for (size_t i = 0; i < length; i++) {
        const int64_t argument = elk_rescale(input[i] - largest, words->factor);
        output[i] = (int16_t)elk_curve_at(&words->exponential,
                                          elk_fixed_saturate(argument + INT16_MAX, 15));
        sum += output[i];
    }

    /* The sum is 2^shift * (1 + x), and `fraction` is x in the curve's steps. */
    const int shift = 63 - __builtin_clzll((uint64_t)sum | 2);
    const int64_t half = INT64_C(1) << (shift - 1);
    const int64_t fraction = (((sum << 16) + half) >> shift) - (1 << 16) + INT16_MIN;
    const int64_t reciprocal = elk_curve_at(&words->reciprocal, elk_fixed_saturate(fraction, 15));
    for (size_t i = 0; i < length; i++)
        output[i] = (int16_t)elk_clamp((output[i] * reciprocal + half) >> shift, 0, INT16_MAX);
}

static const char *softmax_rows(const elk_run *run, size_t first, size_t end, int worker)
{
    const softmax *plan = run->parameters;
    const elk_elementwise_kernels *kernels = &run->kernels->elementwise;
    const size_t length = plan->length;
    const void *input = run->inputs[0];
    void *output = run->outputs[0];
    if (elk_is_8_bit(plan->output_type)) {
        kernels->softmax_bytes(plan->bytes, (const uint8_t *)input + first * length,
                               (uint8_t *)output + first * length, end - first,
                               elk_run_scratch(run, worker));
        return NULL;
    }
    for (size_t at = first * length; at < end * length; at += length)
        if (plan->input_type == ELK_FLOAT32)
            kernels->softmax_floats(plan->beta, (const float *)input + at, (float *)output + at,
                                    length);
        else if (plan->input_type == ELK_INT16)
            softmax_words(plan->words, (const int16_t *)input + at, (int16_t *)output + at, length);
        else
            softmax_bytes_to_words(plan->bytes, (const uint8_t *)input + at, (int16_t *)output + at,
                                   elk_run_scratch(run, worker));
    return NULL;
}

static elk_status run_softmax(const elk_run *run)
{
    const softmax *plan = run->parameters;
    return elk_split(run, plan->rows, plan->length * RELATIVE_COST, softmax_rows);
}

static elk_status prepare_bytes(elk_step *step, softmax *plan)
{
    elk_byte_softmax *bytes = elk_step_allocate(step, 1, sizeof *bytes);
    if (!bytes) return elk_out_of_memory();
    const elk_multiplier factor =
        elk_multiplier_from_real(ldexp((double)plan->beta * step->inputs[0]->scale, FRACTION_BITS));

    /* A distance whose argument would not fit is left at 0. */
    const int64_t largest = ((INT64_C(1) << INTEGER_BITS) - 1) << FRACTION_BITS;
    const int64_t reach = largest >> elk_multiplier_left_shift(factor);
    for (int distance = 0; distance <= UINT8_MAX && distance <= reach; distance++)
        bytes->exponentials[distance] =
            elk_fixed_exp(elk_rescale(-distance, factor), INTEGER_BITS, 31);
    bytes->length = plan->length;
    bytes->input_flip = elk_flip(plan->input_type);
    bytes->output_flip = elk_flip(plan->output_type);
    plan->bytes = bytes;
    step->worker_scratch_bytes = elk_softmax_scratch_bytes(plan->length);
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

static elk_status prepare_words(elk_step *step, softmax *plan)
{
    word_softmax *words = elk_step_allocate(step, 1, sizeof *words);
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
    const int32_t zero = input->dtype == ELK_INT16 ? 0 : (int32_t)range.low;
    return elk_expect_coding(output, (int32_t)range.high + 1 - zero, zero);
}

elk_status elk_prepare_softmax(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    const elk_shape *shape = &input->shape;
    const bool widens = elk_is_8_bit(input->dtype) && step->outputs[0]->dtype == ELK_INT16;
    ELK_TRY(elk_expect_rank(input, 1, ELK_MAX_RANK));
    softmax plan = {.input_type = input->dtype,
                    .output_type = widens ? ELK_INT16 : input->dtype,
                    .rows = elk_shape_product(shape, 0, shape->rank - 1),
                    .length = (size_t)shape->dims[shape->rank - 1],
                    .beta = elk_table_float(step->options, FIELD_BETA, 0)};
    ELK_TRY(elk_step_output(step, 0, plan.output_type, shape));
    if (input->dtype != ELK_FLOAT32) {
        ELK_TRY(check_quantization(step, plan.beta));
        ELK_TRY(input->dtype == ELK_INT16 ? prepare_words(step, &plan)
                                          : prepare_bytes(step, &plan));
    }
    return elk_step_finish(step, run_softmax, &plan, sizeof plan);
}
