/* L2_NORMALIZATION: each row of the last axis, divided by its length. */
#include "graph/operators/numbers.h"
#include "graph/operators/parallel.h"
#include "graph/operators/reduce/reduce.h"
#include "kernels/fixed_functions.h"

enum { FIELD_ACTIVATION = 0 };

/* A quantized output has this many fraction bits, and its zero in the middle of its type. */
enum { OUTPUT_BITS = 7 };

#define SHORTEST_LENGTH 1e-6f

typedef struct normalization {
    elk_dtype dtype;
    int32_t zero_point;
    size_t rows, length;
} normalization;

static void normalize_floats(const float *input, float *output, size_t length)
{
    float sum = 0;
    for (size_t i = 0; i < length; i++) sum += input[i] * input[i];
    const float norm = sum < SHORTEST_LENGTH * SHORTEST_LENGTH ? SHORTEST_LENGTH : sqrtf(sum);
    for (size_t i = 0; i < length; i++) output[i] = input[i] / norm;
}

static void normalize_bytes(const normalization *plan, const uint8_t *input, uint8_t *output)
{
    const uint8_t flip = elk_flip(plan->dtype);
    const int32_t zero = plan->zero_point + flip;
    int64_t sum = 0;
    for (size_t i = 0; i < plan->length; i++)
        sum += ((input[i] ^ flip) - zero) * ((input[i] ^ flip) - zero);

    /* The reference makes room for the fraction in the value for uint8, and in the factor for int8,
     * which rounds differently. */
    const int room = plan->dtype == ELK_UINT8 ? OUTPUT_BITS : 0;
    elk_multiplier factor = elk_fixed_reciprocal_root(elk_clamp(sum, 0, INT32_MAX));
    factor.exponent += OUTPUT_BITS - room;
    for (size_t i = 0; i < plan->length; i++) {
        const int32_t value = elk_rescale(((input[i] ^ flip) - zero) * (1 << room), factor);
        output[i] = (uint8_t)(elk_clamp(value + (1 << OUTPUT_BITS), 0, UINT8_MAX) ^ flip);
    }
}

static const char *normalize_rows(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const normalization *plan = run->parameters;
    for (size_t at = first * plan->length; at < end * plan->length; at += plan->length)
        if (plan->dtype == ELK_FLOAT32)
            normalize_floats((const float *)run->inputs[0] + at, (float *)run->outputs[0] + at,
                             plan->length);
        else
            normalize_bytes(plan, (const uint8_t *)run->inputs[0] + at,
                            (uint8_t *)run->outputs[0] + at);
    return NULL;
}

static elk_status run_normalization(const elk_run *run)
{
    const normalization *plan = run->parameters;
    return elk_parallel_for(run, plan->rows, plan->length, normalize_rows);
}

static elk_status create_l2_normalization(elk_step *step)
{
    const elk_dtype dtype = step->inputs[0]->dtype;
    const int activation = elk_table_int8(step->options, FIELD_ACTIVATION, ELK_ACTIVATION_NONE);
    ELK_SUPPORT(activation == ELK_ACTIVATION_NONE,
                "the fused activation is number %d, and must be NONE", activation);
    ELK_TRY(elk_expect_type_kept(step, 0));
    if (dtype == ELK_FLOAT32) return ELK_OK;
    return elk_expect_quantization(step->outputs[0], 1 << OUTPUT_BITS,
                                   (1 << OUTPUT_BITS) - elk_flip(dtype));
}

static elk_status reshape_l2_normalization(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    const elk_shape *shape = &input->shape;
    ELK_TRY(elk_expect_rank(input, 1, ELK_MAX_RANK));
    ELK_TRY(elk_step_output(step, 0, input->dtype, shape));
    const normalization plan = {.dtype = input->dtype,
                                .zero_point = input->zero_point,
                                .rows = elk_shape_product(shape, 0, shape->rank - 1),
                                .length = (size_t)shape->dims[shape->rank - 1]};
    step->in_place_inputs = 1;
    return elk_step_finish(step, run_normalization, &plan, sizeof plan);
}

const elk_operator_definition elk_l2_normalization_operator = {
    .code = ELK_OP_L2_NORMALIZATION,
    .create = create_l2_normalization,
    .reshape = reshape_l2_normalization,
    .min_inputs = 1,
    .types = ELK_TYPE(ELK_FLOAT32) | ELK_TYPES_8_BIT,
    .accepts_empty = true,
};
