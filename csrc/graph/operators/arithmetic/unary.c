/* Activations and other functions of one value, on floats and plain integers. */
#include "graph/operators/arithmetic/unary.h"

#include "graph/operators/arithmetic/mapping.h"
#include "graph/operators/arithmetic/prepare.h"

enum { LEAKY_RELU_FIELD_ALPHA = 0, GELU_FIELD_APPROXIMATE = 0 };

static float logistic(float x)
{
    return 1 / (1 + expf(-x));
}

static float negate(float x)
{
    return -x;
}

static float square(float x)
{
    return x * x;
}

static float reciprocal_root(float x)
{
    return 1 / sqrtf(x);
}

static float sign(float x)
{
    return (float)((x > 0) - (x < 0));
}

static float elu(float x)
{
    return x < 0 ? expm1f(x) : x;
}

static float gelu(float x)
{
    return 0.5f * x * erfcf(x * (float)-M_SQRT1_2);
}

static float approximate_gelu(float x)
{
    return 0.5f * x * (1 + tanhf((float)(M_2_SQRTPI * M_SQRT1_2) * (x + 0.044715f * x * x * x)));
}

static elk_unary clamp(float low, float high)
{
    return (elk_unary){true, {ELK_FLOAT_CLAMP, .low = low, .high = high}, NULL};
}

static elk_unary with_kernel(elk_float_function kernel, float (*real)(float))
{
    return (elk_unary){true, {.function = kernel}, real};
}

static elk_unary plain(float (*real)(float))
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
        elk_unary leaky = with_kernel(ELK_FLOAT_LEAKY_RELU, NULL);
        leaky.kernel.slope = elk_table_float(step->options, LEAKY_RELU_FIELD_ALPHA, 0);
        return leaky;
    }
    case ELK_OP_HARD_SWISH: return with_kernel(ELK_FLOAT_HARD_SWISH, NULL);
    case ELK_OP_EXP: return with_kernel(ELK_FLOAT_EXP, expf);
    case ELK_OP_LOGISTIC: return with_kernel(ELK_FLOAT_LOGISTIC, logistic);
    case ELK_OP_TANH: return with_kernel(ELK_FLOAT_TANH, tanhf);
    case ELK_OP_ABS: return plain(fabsf);
    case ELK_OP_NEG: return plain(negate);
    case ELK_OP_SIGN: return plain(sign);
    case ELK_OP_SQUARE: return plain(square);
    case ELK_OP_SQRT: return plain(sqrtf);
    case ELK_OP_RSQRT: return plain(reciprocal_root);
    case ELK_OP_LOG: return plain(logf);
    case ELK_OP_SIN: return plain(sinf);
    case ELK_OP_COS: return plain(cosf);
    case ELK_OP_FLOOR: return plain(floorf);
    case ELK_OP_CEIL: return plain(ceilf);
    case ELK_OP_ROUND: return plain(rintf);
    case ELK_OP_ELU: return plain(elu);
    default:
        return plain(elk_table_bool(step->options, GELU_FIELD_APPROXIMATE, false) ? approximate_gelu
                                                                                  : gelu);
    }
}

static const char *map_floats(const elk_block *block)
{
    const elk_unary *function = block->parameters;
    const float *input = block->inputs[0];
    float *output = block->output;
    if (function->has_kernel)
        block->kernels->map_floats(&function->kernel, input, output, block->count);
    else
        for (size_t i = 0; i < block->count; i++) output[i] = function->real(input[i]);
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

elk_status elk_prepare_unary(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    const int32_t code = step->op->code;
    ELK_TRY(elk_expect_type(step->outputs[0], ELK_TYPE(input->dtype)));
    const bool takes_integers = code == ELK_OP_ABS || code == ELK_OP_NEG || code == ELK_OP_SIGN ||
                                code == ELK_OP_LOGICAL_NOT;
    if (takes_integers && input->dtype != ELK_FLOAT32 && !elk_is_quantized(input))
        return elk_map(step, input->dtype, map_integers, &code, sizeof code);
    const elk_unary function = function_of(step);
    if (input->dtype != ELK_FLOAT32) return elk_prepare_quantized_unary(step, &function);
    return elk_map(step, ELK_FLOAT32, map_floats, &function, sizeof function);
}
