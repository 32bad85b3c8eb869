/* SOFTMAX along the last axis. */
#include "graph/operators/arithmetic/numbers.h"
#include "graph/operators/arithmetic/prepare.h"
#include "graph/operators/arithmetic/split.h"
#include "kernels/fixed_functions.h"
#include "kernels/kernels.h"

enum { FIELD_BETA = 0 };

/* Of the fixed-point argument of the exponential. */
enum { INTEGER_BITS = 5, FRACTION_BITS = 31 - INTEGER_BITS };

/* An element is about this much more work than one of ADD. */
enum { RELATIVE_COST = 4 };

typedef struct softmax {
    elk_dtype dtype;
    size_t rows, length;
    float beta;
    const elk_byte_softmax *bytes;
} softmax;

static const char *softmax_rows(const elk_run *run, size_t first, size_t end, int worker)
{
    const softmax *plan = run->parameters;
    const elk_elementwise_kernels *kernels = &run->kernels->elementwise;
    const size_t length = plan->length;
    if (plan->dtype == ELK_FLOAT32)
        for (size_t row = first; row < end; row++)
            kernels->softmax_floats(plan->beta, (const float *)run->inputs[0] + row * length,
                                    (float *)run->outputs[0] + row * length, length);
    else
        kernels->softmax_bytes(plan->bytes, (const uint8_t *)run->inputs[0] + first * length,
                               (uint8_t *)run->outputs[0] + first * length, end - first,
                               elk_run_scratch(run, worker));
    return NULL;
}

static elk_status run_softmax(const elk_run *run)
{
    const softmax *plan = run->parameters;
    return elk_split(run, plan->rows, plan->length * RELATIVE_COST, softmax_rows);
}

/* Leaves 0 for a distance whose argument would not fit. */
static void fill_exponentials(int32_t *exponentials, double step)
{
    const elk_multiplier factor = elk_multiplier_from_real(ldexp(step, FRACTION_BITS));
    const int64_t largest = ((INT64_C(1) << INTEGER_BITS) - 1) << FRACTION_BITS;
    const int64_t reach = largest >> elk_multiplier_left_shift(factor);
    for (int distance = 0; distance <= UINT8_MAX && distance <= reach; distance++)
        exponentials[distance] = elk_fixed_exp(elk_rescale(-distance, factor), INTEGER_BITS, 31);
}

static elk_status prepare_bytes(elk_step *step, softmax *plan)
{
    const elk_tensor *input = step->inputs[0], *output = step->outputs[0];
    ELK_TRY(elk_expect_one_scale(input));
    ELK_REQUIRE(isfinite(plan->beta) && plan->beta >= 0,
                "beta is %g, and must be finite and not negative", (double)plan->beta);

    /* Old uint8 files state other scales, which the reference ignores. */
    ELK_REQUIRE(output->dtype == ELK_UINT8 ||
                    (fabsf(output->scale * 256 - 1) <= 1e-3f && output->zero_point == INT8_MIN),
                "output '%s' has the scale %g and zero point %d, and must have 1/256 and -128",
                output->name, (double)output->scale, output->zero_point);
    elk_byte_softmax *bytes = elk_step_allocate(step, 1, sizeof *bytes);
    if (!bytes) return elk_out_of_memory();
    fill_exponentials(bytes->exponentials, (double)plan->beta * input->scale);
    bytes->length = plan->length;
    bytes->input_flip = elk_flip(input->dtype);
    bytes->output_flip = elk_flip(output->dtype);
    plan->bytes = bytes;
    step->worker_scratch_bytes = elk_softmax_scratch_bytes(plan->length);
    return ELK_OK;
}

elk_status elk_prepare_softmax(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    const elk_shape *shape = &input->shape;
    ELK_TRY(elk_expect_rank(input, 1, ELK_MAX_RANK));
    ELK_TRY(elk_step_output(step, 0, input->dtype, shape));
    softmax plan = {.dtype = input->dtype,
                    .rows = elk_shape_product(shape, 0, shape->rank - 1),
                    .length = (size_t)shape->dims[shape->rank - 1],
                    .beta = elk_table_float(step->options, FIELD_BETA, 0)};
    if (input->dtype != ELK_FLOAT32) ELK_TRY(prepare_bytes(step, &plan));
    return elk_step_finish(step, run_softmax, &plan, sizeof plan);
}
