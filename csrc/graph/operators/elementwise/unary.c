/* Activations and other functions of one value, on reals and plain integers. */
#include "graph/operators/elementwise/unary.h"

#include "graph/operators/elementwise/elementwise.h"
#include "graph/operators/elementwise/mapping.h"

enum { LEAKY_RELU_FIELD_ALPHA = 0, GELU_FIELD_APPROXIMATE = 0 };

static float sign(float x)
{
    return (float)((x > 0) - (x < 0));
}

static elk_unary clamp(float low, float high)
{
    return (elk_unary){.kernel = {ELK_FLOAT_CLAMP, .low = low, .high = high}};
}

static elk_unary by_kernel(elk_float_function function)
{
    return (elk_unary){.kernel.function = function};
}

static elk_unary one_by_one(float (*real)(float))
{
    return (elk_unary){.real = real};
}

static elk_unary function_of(const elk_step *step)
{
    switch (step->op->code) {
    case ELK_OP_RELU: return clamp(0, INFINITY);
    case ELK_OP_RELU6: return clamp(0, 6);
    case ELK_OP_RELU_0_TO_1: return clamp(0, 1);
    case ELK_OP_RELU_N1_TO_1: return clamp(-1, 1);
    case ELK_OP_LEAKY_RELU: {
        elk_unary leaky = by_kernel(ELK_FLOAT_LEAKY_RELU);
        leaky.kernel.slope = elk_table_float(step->options, LEAKY_RELU_FIELD_ALPHA, 0);
        return leaky;
    }
    case ELK_OP_GELU: {
        const bool approximates = elk_table_bool(step->options, GELU_FIELD_APPROXIMATE, false);
        return by_kernel(approximates ? ELK_FLOAT_GELU_BY_TANH : ELK_FLOAT_GELU);
    }
    case ELK_OP_HARD_SWISH: return by_kernel(ELK_FLOAT_HARD_SWISH);
    case ELK_OP_ABS: return by_kernel(ELK_FLOAT_ABS);
    case ELK_OP_NEG: return by_kernel(ELK_FLOAT_NEGATE);
    case ELK_OP_SQUARE: return by_kernel(ELK_FLOAT_SQUARE);
    case ELK_OP_SQRT: return by_kernel(ELK_FLOAT_SQRT);
    case ELK_OP_RSQRT: return by_kernel(ELK_FLOAT_RSQRT);
    case ELK_OP_EXP: return by_kernel(ELK_FLOAT_EXP);
    case ELK_OP_LOGISTIC: return by_kernel(ELK_FLOAT_LOGISTIC);
    case ELK_OP_TANH: return by_kernel(ELK_FLOAT_TANH);
    case ELK_OP_ELU: return by_kernel(ELK_FLOAT_ELU);
    case ELK_OP_LOG: return by_kernel(ELK_FLOAT_LOG);
    case ELK_OP_SIN: return one_by_one(sinf);
    case ELK_OP_COS: return one_by_one(cosf);
    case ELK_OP_FLOOR: return by_kernel(ELK_FLOAT_FLOOR);
    case ELK_OP_CEIL: return by_kernel(ELK_FLOAT_CEIL);
    case ELK_OP_ROUND: return by_kernel(ELK_FLOAT_ROUND);
    default: return one_by_one(sign);
    }
}

static const char *map_floats(const elk_block *block)
{
    const elk_unary *function = block->parameters;
    const float *input = block->inputs[0];
    float *output = block->output;
    if (!function->real)
        block->kernels->map_floats(&function->kernel, input, output, block->count);
    else
        for (size_t i = 0; i < block->count; i++) output[i] = function->real(input[i]);
    return NULL;
}

static const char *signs_of_doubles(const elk_block *block)
{
    const double *input = block->inputs[0];
    double *output = block->output;
    for (size_t i = 0; i < block->count; i++) output[i] = (input[i] > 0) - (input[i] < 0);
    return NULL;
}

/* The lowest value is its own negative. */
static int64_t integer_result(int32_t code, int64_t value)
{
    if (code == ELK_OP_LOGICAL_NOT) return !value;
    if (code == ELK_OP_SIGN) return (value > 0) - (value < 0);
    return code == ELK_OP_NEG || value < 0 ? (int64_t)-(uint64_t)value : value;
}

static const char *map_integers(const elk_block *block)
{
    const int32_t code = *(const int32_t *)block->parameters;
    const elk_dtype dtype = block->output_type;
    for (size_t i = 0; i < block->count; i++)
        elk_set_integer(block->output, dtype, i,
                        integer_result(code, elk_integer_at(block->inputs[0], dtype, i)));
    return NULL;
}

elk_status elk_create_unary(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    const int32_t code = step->op->code;
    ELK_TRY(elk_expect_type(step->outputs[0], ELK_TYPE(input->dtype)));
    const bool takes_integers = code == ELK_OP_ABS || code == ELK_OP_NEG || code == ELK_OP_SIGN ||
                                code == ELK_OP_LOGICAL_NOT;
    if (takes_integers && !elk_is_real(input->dtype) && !elk_is_quantized(input))
        return elk_map(step, input->dtype, map_integers, &code, sizeof code);
    if (input->dtype == ELK_FLOAT64) return elk_map(step, ELK_FLOAT64, signs_of_doubles, NULL, 0);
    const elk_unary function = function_of(step);
    if (!elk_is_real(input->dtype)) return elk_create_quantized_unary(step, &function);
    return elk_map_as_floats(step, input->dtype, map_floats, &function, sizeof function);
}
