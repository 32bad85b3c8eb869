/* Arithmetic, logic and shifts on two tensors of plain integers, which wrap around. */
#include <limits.h>

#include "graph/operators/elementwise/binary.h"
#include "graph/operators/elementwise/mapping.h"

enum { CHUNK = 256 };

typedef struct integer_combination {
    int32_t code;
    bool clamps;
    elk_integer_range range;
} integer_combination;

static uint64_t power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent > 0; exponent /= 2, base *= base)
        if (exponent % 2) result *= base;
    return result;
}

static int64_t divide(int32_t code, int64_t a, int64_t b)
{
    if (b == -1) return code == ELK_OP_FLOOR_MOD ? 0 : (int64_t)-(uint64_t)a;
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    if (code == ELK_OP_FLOOR_MOD) return a % b + (rounded_up ? b : 0);
    return a / b - (rounded_up && code == ELK_OP_FLOOR_DIV);
}

#define EACH(result)                                                                               \
    for (size_t i = 0; i < count; i++) a[i] = (uint64_t)(result)

/* Leaves the results in `a`. Both hold values of `dtype`, extended to 64 bits. */
static const char *combine_chunk(int32_t code, elk_dtype dtype, uint64_t *restrict a,
                                 const uint64_t *restrict b, size_t count)
{
    const int32_t bits = (int32_t)elk_dtype_size(dtype) * CHAR_BIT;
    const uint64_t sign = dtype == ELK_UINT64 ? 0 : UINT64_C(1) << 63;
    switch (code) {
    case ELK_OP_ADD: EACH(a[i] + b[i]); break;
    case ELK_OP_SUB: EACH(a[i] - b[i]); break;
    case ELK_OP_MUL: EACH(a[i] * b[i]); break;
    case ELK_OP_SQUARED_DIFFERENCE: EACH((a[i] - b[i]) * (a[i] - b[i])); break;
    case ELK_OP_MAXIMUM: EACH((a[i] ^ sign) > (b[i] ^ sign) ? a[i] : b[i]); break;
    case ELK_OP_MINIMUM: EACH((a[i] ^ sign) < (b[i] ^ sign) ? a[i] : b[i]); break;
    case ELK_OP_LOGICAL_OR: EACH(a[i] | b[i]); break;
    case ELK_OP_LOGICAL_AND: EACH(a[i] & b[i]); break;
    case ELK_OP_BITWISE_XOR: EACH(a[i] ^ b[i]); break;
    case ELK_OP_RIGHT_SHIFT: EACH((int64_t)a[i] >> elk_clamp((int64_t)b[i], 0, bits - 1)); break;
    case ELK_OP_STABLEHLO_SHIFT_LEFT: EACH(b[i] < (uint64_t)bits ? a[i] << b[i] : 0); break;
    case ELK_OP_POW:
        for (size_t i = 0; i < count; i++)
            if ((int64_t)b[i] < 0) return "an integer is raised to a negative power";
        EACH(power(a[i], b[i]));
        break;
    default:
        for (size_t i = 0; i < count; i++)
            if (b[i] == 0) return ELK_ZERO_DIVISOR;
        EACH(divide(code, (int64_t)a[i], (int64_t)b[i]));
    }
    return NULL;
}

static const char *combine_integers(const elk_block *block)
{
    const integer_combination *how = block->parameters;
    const elk_dtype dtype = block->output_type;
    const size_t size = elk_dtype_size(dtype);
    for (size_t first = 0; first < block->count; first += CHUNK) {
        const size_t count = elk_min_size(CHUNK, block->count - first);
        uint64_t operands[2][CHUNK], *a = operands[0];
        for (int i = 0; i < 2; i++)
            elk_convert(block->kernels, dtype, (const uint8_t *)block->inputs[i] + first * size,
                        ELK_UINT64, operands[i], count);
        const char *problem = combine_chunk(how->code, dtype, a, operands[1], count);
        if (problem) return problem;
        if (how->clamps) EACH(elk_clamp_to(elk_wrap((int64_t)a[i], dtype), how->range));
        elk_convert(block->kernels, ELK_UINT64, a, dtype, (uint8_t *)block->output + first * size,
                    count);
    }
    return NULL;
}

elk_status elk_create_integer_binary(elk_step *step, int32_t code, elk_integer_range range)
{
    const elk_dtype dtype = step->outputs[0]->dtype;
    const elk_integer_range whole = elk_range_of(dtype);
    const integer_combination how = {code, range.low > whole.low || range.high < whole.high, range};
    return elk_map(step, dtype, combine_integers, &how, sizeof how);
}
