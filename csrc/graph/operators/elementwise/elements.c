/* Converts a run of elements from one type of number to another. The types that C has are cast
 * directly, and the others pass through float or double. */
#include "graph/operators/elementwise/elements.h"

#include "graph/operators/operands.h"

enum { CHUNK = 256 };

#define EACH(to_type, value)                                                                       \
    for (size_t i = 0; i < count; i++) ((to_type *)output)[i] = (to_type)(value)
#define INPUT(type) ((const type *)input)[i]

/* One loop for each type, so that compilers vectorize them. */
#define FROM_INTEGERS(to_type)                                                                     \
    switch (from) {                                                                                \
    case ELK_BOOL: EACH(to_type, INPUT(uint8_t) != 0); break;                                      \
    case ELK_UINT8: EACH(to_type, INPUT(uint8_t)); break;                                          \
    case ELK_INT8: EACH(to_type, INPUT(int8_t)); break;                                            \
    case ELK_UINT16: EACH(to_type, INPUT(uint16_t)); break;                                        \
    case ELK_INT16: EACH(to_type, INPUT(int16_t)); break;                                          \
    case ELK_UINT32: EACH(to_type, INPUT(uint32_t)); break;                                        \
    case ELK_INT32: EACH(to_type, INPUT(int32_t)); break;                                          \
    case ELK_UINT64: EACH(to_type, INPUT(uint64_t)); break;                                        \
    default: EACH(to_type, INPUT(int64_t)); break;                                                 \
    }

static void cast_integers(elk_dtype from, const void *input, elk_dtype to, void *output,
                          size_t count)
{
    switch (to) {
    case ELK_FLOAT32: FROM_INTEGERS(float) break;
    case ELK_FLOAT64: FROM_INTEGERS(double) break;
    case ELK_BOOL: EACH(uint8_t, elk_integer_at(input, from, i) != 0); break;
    case ELK_UINT8:
    case ELK_INT8: FROM_INTEGERS(uint8_t) break;
    case ELK_UINT16:
    case ELK_INT16: FROM_INTEGERS(uint16_t) break;
    case ELK_UINT32:
    case ELK_INT32: FROM_INTEGERS(uint32_t) break;
    default: FROM_INTEGERS(uint64_t) break;
    }
}

/* For at most CHUNK values. */
static void truncate_reals(elk_dtype from, const void *input, elk_dtype to, void *output,
                           size_t count)
{
    const elk_integer_range range = elk_range_of(to);
    uint64_t integers[CHUNK];
    for (size_t i = 0; i < count; i++) {
        const double real = from == ELK_FLOAT32 ? INPUT(float) : INPUT(double);
        if (to == ELK_UINT64)
            integers[i] = real >= 0x1p64 ? UINT64_MAX : real > 0 ? (uint64_t)real : 0;
        else
            integers[i] = to == ELK_BOOL ? real != 0 : (uint64_t)elk_truncate(real, range);
    }
    cast_integers(ELK_UINT64, integers, to, output, count);
}

/* The same from float32 to a type within int32, in loops that compilers vectorize. */
static void truncate_floats(const float *input, elk_dtype to, void *output, size_t count)
{
    const elk_integer_range range = elk_range_of(to);
    const float low = (float)range.low, high = fminf((float)range.high, 0x1.fffffep30f);
    const int32_t highest = (int32_t)range.high;
    float clamped[CHUNK];
    int32_t integers[CHUNK];
    for (size_t i = 0; i < count; i++) {
        const float raised = input[i] > low ? input[i] : low;
        clamped[i] = raised < high ? raised : high;
    }
    for (size_t i = 0; i < count; i++)
        integers[i] = ((int32_t)clamped[i] | (highest & -(input[i] > high))) & -!isnan(input[i]);
    cast_integers(ELK_INT32, integers, to, output, count);
}

static void cast(elk_dtype from, const void *input, elk_dtype to, void *output, size_t count)
{
    if (from != ELK_FLOAT32 && from != ELK_FLOAT64)
        cast_integers(from, input, to, output, count);
    else if (from == to)
        memmove(output, input, count * elk_dtype_size(to));
    else if (to == ELK_FLOAT32)
        EACH(float, INPUT(double));
    else if (to == ELK_FLOAT64)
        EACH(double, INPUT(float));
    else if (from == ELK_FLOAT32 && to == ELK_BOOL)
        EACH(uint8_t, INPUT(float) != 0);
    else if (from == ELK_FLOAT32 && (to == ELK_INT32 || elk_dtype_size(to) < sizeof(int32_t)))
        truncate_floats(input, to, output, count);
    else
        truncate_reals(from, input, to, output, count);
}

/* The type of C's that stands in for `dtype`. */
static elk_dtype plain_type(elk_dtype dtype)
{
    if (dtype == ELK_COMPLEX128) return ELK_FLOAT64;
    return dtype == ELK_COMPLEX64 || elk_is_half(dtype) ? ELK_FLOAT32 : dtype;
}

/* A bfloat16 is the upper half of a float32. This rounds to nearest, with ties to even. */
static inline uint16_t upper_half(uint32_t bits)
{
    enum { INFINITY_BITS = 0x7f800000, QUIET_NAN = 0x40 };
    if ((bits & INT32_MAX) > INFINITY_BITS) return (uint16_t)(bits >> 16 | QUIET_NAN);
    return (uint16_t)((bits + INT16_MAX + (bits >> 16 & 1)) >> 16);
}

static inline float from_upper_half(uint16_t half)
{
    const uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void to_plain(const elk_elementwise_kernels *kernels, elk_dtype from, const void *input,
                     void *output, size_t count)
{
    switch (from) {
    case ELK_FLOAT16: kernels->widen_halves(input, output, count); break;
    case ELK_BFLOAT16: EACH(float, from_upper_half(INPUT(uint16_t))); break;
    case ELK_COMPLEX64: EACH(float, ((const float *)input)[2 * i]); break;
    default: EACH(double, ((const double *)input)[2 * i]); break;
    }
}

static void from_plain(const elk_elementwise_kernels *kernels, const void *input, elk_dtype to,
                       void *output, size_t count)
{
    switch (to) {
    case ELK_FLOAT16: kernels->narrow_to_halves(input, output, count); break;
    case ELK_BFLOAT16: EACH(uint16_t, upper_half(elk_float_bits(INPUT(float)))); break;
    case ELK_COMPLEX64: EACH(float _Complex, INPUT(float)); break;
    default: EACH(double _Complex, INPUT(double)); break;
    }
}

typedef union chunk {
    float floats[CHUNK + ELK_TENSOR_SLACK / sizeof(float)];
    double doubles[CHUNK];
} chunk;

static void convert_chunk(const elk_elementwise_kernels *kernels, elk_dtype from, const void *input,
                          elk_dtype to, void *output, size_t count)
{
    chunk before, after;
    if (from != plain_type(from)) {
        to_plain(kernels, from, input, &before, count);
        input = &before;
    }
    cast(plain_type(from), input, plain_type(to), to == plain_type(to) ? output : &after, count);
    if (to != plain_type(to)) from_plain(kernels, &after, to, output, count);
}

void elk_convert(const elk_elementwise_kernels *kernels, elk_dtype from, const void *input,
                 elk_dtype to, void *output, size_t count)
{
    if (elk_is_complex(from) && elk_is_complex(to)) {
        cast(plain_type(from), input, plain_type(to), output, 2 * count);
    } else if (from != to && to == plain_type(from)) {
        to_plain(kernels, from, input, output, count);
    } else if (from != to && from == plain_type(to)) {
        from_plain(kernels, input, to, output, count);
    } else {
        const size_t input_size = elk_dtype_size(from), output_size = elk_dtype_size(to);
        for (size_t i = 0; i < count; i += CHUNK)
            convert_chunk(kernels, from, (const uint8_t *)input + i * input_size, to,
                          (uint8_t *)output + i * output_size, elk_min_size(CHUNK, count - i));
    }
}
