/* Arithmetic on two tensors, with broadcasting and a fused activation: the choice of a form by
 * their types, and the forms for reals and complex numbers. */
#include "graph/operators/elementwise/binary.h"

#include "graph/operators/elementwise/elementwise.h"
#include "graph/operators/elementwise/mapping.h"

/* In the options of ADD, SUB, MUL and DIV. */
enum { FIELD_ACTIVATION = 0 };

/* The operator that does the same as one of StableHLO's, if scales are ignored. */
static int32_t plain_code(int32_t code)
{
    switch (code) {
    case ELK_OP_STABLEHLO_ADD: return ELK_OP_ADD;
    case ELK_OP_STABLEHLO_MULTIPLY: return ELK_OP_MUL;
    case ELK_OP_STABLEHLO_MAXIMUM: return ELK_OP_MAXIMUM;
    case ELK_OP_STABLEHLO_MINIMUM: return ELK_OP_MINIMUM;
    case ELK_OP_STABLEHLO_AND: return ELK_OP_LOGICAL_AND;
    default: return code;
    }
}

/* False for an operator that has no kernel. */
static bool find_operation(int32_t code, elk_operation *out_operation)
{
    switch (code) {
    case ELK_OP_ADD: *out_operation = ELK_ADD; return true;
    case ELK_OP_SUB: *out_operation = ELK_SUBTRACT; return true;
    case ELK_OP_MUL: *out_operation = ELK_MULTIPLY; return true;
    case ELK_OP_DIV: *out_operation = ELK_DIVIDE; return true;
    case ELK_OP_SQUARED_DIFFERENCE: *out_operation = ELK_SQUARED_DIFFERENCE; return true;
    case ELK_OP_PRELU: *out_operation = ELK_PRELU; return true;
    case ELK_OP_MAXIMUM: *out_operation = ELK_MAXIMUM; return true;
    case ELK_OP_MINIMUM: *out_operation = ELK_MINIMUM; return true;
    default: return false;
    }
}

static const char *combine_floats(const elk_block *block)
{
    block->kernels->combine_floats(block->parameters, block->inputs[0], block->inputs[1],
                                   block->output, block->count);
    return NULL;
}

/* The reference's STABLEHLO_MAXIMUM and STABLEHLO_MINIMUM give the first operand if either is NaN,
 * where the kernel gives the second. */
static const char *combine_floats_swapped(const elk_block *block)
{
    block->kernels->combine_floats(block->parameters, block->inputs[1], block->inputs[0],
                                   block->output, block->count);
    return NULL;
}

static float float_result(int32_t code, float a, float b)
{
    if (code == ELK_OP_POW) return powf(a, b);
    if (code == ELK_OP_ATAN2) return atan2f(a, b);
    if (code == ELK_OP_FLOOR_DIV) return (float)floor((double)a / b);
    const float remainder = fmodf(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static const char *combine_floats_singly(const elk_block *block)
{
    const int32_t code = *(const int32_t *)block->parameters;
    const float *a = block->inputs[0], *b = block->inputs[1];
    float *output = block->output;
    for (size_t i = 0; i < block->count; i++) output[i] = float_result(code, a[i], b[i]);
    return NULL;
}

/* The output may be the base, so only the last product goes there. */
static const char *raise_to_whole_power(const elk_block *block)
{
    const elk_float_combination multiply = {ELK_MULTIPLY, -INFINITY, INFINITY};
    const float *base = block->inputs[0], *product = base;
    elk_block_buffer buffer;
    for (int left = *(const int *)block->parameters - 1; left > 0; left--) {
        float *next = left > 1 ? buffer.floats : block->output;
        block->kernels->combine_floats(&multiply, product, base, next, block->count);
        product = next;
    }
    return NULL;
}

/* A constant exponent that is quicker as a few products, as in GELU's cube; or else 0. */
static int small_whole_exponent(const elk_tensor *exponent)
{
    if (!exponent->data || exponent->dtype != ELK_FLOAT32 || exponent->count != 1) return 0;
    const float value = *(const float *)exponent->data;
    return value == 2 || value == 3 || value == 4 ? (int)value : 0;
}

static elk_status create_floats(elk_step *step, int32_t code, elk_real_range range)
{
    const elk_dtype dtype = step->outputs[0]->dtype;
    const int exponent = code == ELK_OP_POW ? small_whole_exponent(step->inputs[1]) : 0;
    if (exponent) return elk_map(step, dtype, raise_to_whole_power, &exponent, sizeof exponent);
    elk_float_combination how = {.low = range.low, .high = range.high};
    if (!find_operation(code, &how.operation))
        return elk_map_as_floats(step, dtype, combine_floats_singly, &code, sizeof code);
    return elk_map_as_floats(step, dtype,
                             code == step->op->code ? combine_floats : combine_floats_swapped, &how,
                             sizeof how);
}

static double double_result(int32_t code, double a, double b)
{
    switch (code) {
    case ELK_OP_ADD: return a + b;
    case ELK_OP_MUL: return a * b;
    case ELK_OP_MAXIMUM: return b > a ? b : a;
    case ELK_OP_MINIMUM: return b < a ? b : a;
    default: return atan2(a, b);
    }
}

static const char *combine_doubles(const elk_block *block)
{
    const int32_t code = *(const int32_t *)block->parameters;
    const double *a = block->inputs[0], *b = block->inputs[1];
    double *output = block->output;
    for (size_t i = 0; i < block->count; i++) output[i] = double_result(code, a[i], b[i]);
    return NULL;
}

static const char *multiply_complex(const elk_block *block)
{
    const float *a = block->inputs[0], *b = block->inputs[1];
    float *output = block->output;
    for (size_t i = 0, count = 2 * block->count; i < count; i += 2) {
        const float real = a[i] * b[i] - a[i + 1] * b[i + 1];
        const float imaginary = a[i] * b[i + 1] + a[i + 1] * b[i];
        output[i] = real;
        output[i + 1] = imaginary;
    }
    return NULL;
}

/* The operands have one type, except that a quantized int16 PRELU may have 8-bit slopes, and such a
 * MUL an 8-bit output. */
static elk_status check_types(const elk_step *step)
{
    const int32_t code = step->op->code;
    const elk_tensor *a = step->inputs[0];
    const uint32_t same = ELK_TYPE(a->dtype);
    const uint32_t narrower = a->dtype == ELK_INT16 && elk_is_quantized(a) ? ELK_TYPES_8_BIT : 0;
    ELK_TRY(elk_expect_type(step->inputs[1], same | (code == ELK_OP_PRELU ? narrower : 0)));
    return elk_expect_type(step->outputs[0], same | (code == ELK_OP_MUL ? narrower : 0));
}

static bool takes_quantized_form(const elk_step *step, elk_operation operation)
{
    const elk_tensor *a = step->inputs[0];
    if (operation == ELK_MAXIMUM || operation == ELK_MINIMUM)
        return ELK_TYPE(a->dtype) & ELK_TYPES_QUANTIZED;
    if (plain_code(step->op->code) != step->op->code) return false;
    return operation == ELK_PRELU || elk_is_quantized(a) ||
           (elk_is_8_bit(a->dtype) &&
            (elk_is_quantized(step->inputs[1]) || elk_is_quantized(step->outputs[0])));
}

elk_status elk_create_binary(elk_step *step)
{
    const int32_t own = step->op->code, code = plain_code(own);
    const elk_dtype dtype = step->inputs[0]->dtype;
    ELK_TRY(check_types(step));

    const bool fuses =
        own == ELK_OP_ADD || own == ELK_OP_SUB || own == ELK_OP_MUL || own == ELK_OP_DIV;
    const int activation =
        fuses ? elk_table_int8(step->options, FIELD_ACTIVATION, 0) : ELK_ACTIVATION_NONE;
    elk_real_range reals;
    ELK_TRY(elk_activation_reals(activation, &reals));
    if (dtype == ELK_COMPLEX64) {
        ELK_REQUIRE(activation == ELK_ACTIVATION_NONE,
                    "it has a fused activation, which complex numbers cannot have");
        return elk_map(step, dtype, multiply_complex, NULL, 0);
    }
    if (dtype == ELK_FLOAT64) return elk_map(step, dtype, combine_doubles, &code, sizeof code);
    if (elk_is_real(dtype)) return create_floats(step, code, reals);

    const elk_integer_range range = elk_range_in(step->outputs[0], reals);
    elk_operation operation;
    if (find_operation(code, &operation) && takes_quantized_form(step, operation))
        return elk_create_quantized_binary(step, operation, range);
    return elk_create_integer_binary(step, code, range);
}
