/* Elements of any type as integers or floats, and the ranges that results are clamped to. */
#ifndef ELK_GRAPH_OPERATORS_NUMBERS_H
#define ELK_GRAPH_OPERATORS_NUMBERS_H

#include "graph/operator.h"
#include "kernels/elementwise/elementwise.h"

#define ELK_TYPES_QUANTIZED (ELK_TYPES_8_BIT | ELK_TYPE(ELK_INT16))
#define ELK_TYPES_INTEGER                                                                          \
    (ELK_TYPES_QUANTIZED | ELK_TYPES_INDEX | ELK_TYPE(ELK_UINT16) | ELK_TYPE(ELK_UINT32) |         \
     ELK_TYPE(ELK_UINT64))
#define ELK_TYPES_HALF (ELK_TYPE(ELK_FLOAT16) | ELK_TYPE(ELK_BFLOAT16))
#define ELK_TYPES_REAL (ELK_TYPES_HALF | ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(ELK_FLOAT64))

static inline bool elk_is_half(elk_dtype dtype)
{
    return ELK_TYPE(dtype) & ELK_TYPES_HALF;
}

static inline bool elk_is_real(elk_dtype dtype)
{
    return ELK_TYPE(dtype) & ELK_TYPES_REAL;
}

static inline bool elk_is_complex(elk_dtype dtype)
{
    return ELK_TYPE(dtype) & ELK_TYPES_COMPLEX;
}

static inline bool elk_is_8_bit(elk_dtype dtype)
{
    return ELK_TYPE(dtype) & ELK_TYPES_8_BIT;
}

static inline bool elk_is_quantized(const elk_tensor *tensor)
{
    return (ELK_TYPE(tensor->dtype) & ELK_TYPES_QUANTIZED) && tensor->scale != 0;
}

static inline uint8_t elk_flip(elk_dtype dtype)
{
    return dtype == ELK_INT8 ? ELK_SIGN_FLIP : 0;
}

/* The XOR that makes the largest, or else the smallest, value of an 8-bit type the largest byte. */
static inline uint8_t elk_byte_order(elk_dtype dtype, bool largest)
{
    return elk_flip(dtype) ^ (largest ? 0 : UINT8_MAX);
}

/* For an integer type or bool. A uint64 keeps its bits. */
static inline int64_t elk_integer_at(const void *data, elk_dtype dtype, size_t index)
{
    switch (dtype) {
    case ELK_INT8: return ((const int8_t *)data)[index];
    case ELK_INT16: return ((const int16_t *)data)[index];
    case ELK_INT32: return ((const int32_t *)data)[index];
    case ELK_UINT16: return ((const uint16_t *)data)[index];
    case ELK_UINT32: return ((const uint32_t *)data)[index];
    case ELK_UINT64:
    case ELK_INT64: return ((const int64_t *)data)[index];
    case ELK_BOOL: return ((const uint8_t *)data)[index] != 0;
    default: return ((const uint8_t *)data)[index];
    }
}

/* `value` modulo the size of an integer type, or whether it is true. */
static inline int64_t elk_wrap(int64_t value, elk_dtype dtype)
{
    switch (dtype) {
    case ELK_INT8: return (int8_t)value;
    case ELK_INT16: return (int16_t)value;
    case ELK_INT32: return (int32_t)value;
    case ELK_UINT16: return (uint16_t)value;
    case ELK_UINT32: return (uint32_t)value;
    case ELK_UINT64:
    case ELK_INT64: return value;
    case ELK_BOOL: return value != 0;
    default: return (uint8_t)value;
    }
}

/* Stores elk_wrap(value). */
static inline void elk_set_integer(void *data, elk_dtype dtype, size_t index, int64_t value)
{
    switch (dtype) {
    case ELK_UINT16:
    case ELK_INT16: ((int16_t *)data)[index] = (int16_t)value; break;
    case ELK_UINT32:
    case ELK_INT32: ((int32_t *)data)[index] = (int32_t)value; break;
    case ELK_UINT64:
    case ELK_INT64: ((int64_t *)data)[index] = value; break;
    default: ((uint8_t *)data)[index] = (uint8_t)elk_wrap(value, dtype); break;
    }
}

/* Both ends are included. */
typedef struct elk_integer_range {
    int64_t low, high;
} elk_integer_range;

typedef struct elk_real_range {
    float low, high;
} elk_real_range;

static inline int64_t elk_clamp_to(int64_t value, elk_integer_range range)
{
    return value < range.low ? range.low : value > range.high ? range.high : value;
}

/* The values of an integer type or bool, as elk_integer_at() gives them. */
elk_integer_range elk_range_of(elk_dtype dtype);

/* The same for a tensor, whose type may be narrower than the one that holds it. */
elk_integer_range elk_range_of_tensor(const elk_tensor *tensor);

/* Rounds toward zero and saturates. NaN gives 0. */
static inline int64_t elk_truncate(double real, elk_integer_range range)
{
    if (isnan(real)) return 0;
    if (real <= (double)range.low) return range.low;
    return real >= (double)range.high ? range.high : (int64_t)real;
}

/* The value that stands for `steps` steps above real zero, rounded and saturated. */
int32_t elk_quantize_steps(float steps, int32_t zero_point, elk_dtype dtype);

/* The reals that an ELK_ACTIVATION_... lets through. */
elk_status elk_activation_reals(int activation, elk_real_range *out_range);

/* The values of an integer `tensor` that stand for `reals`: themselves, if it has no scale. */
elk_integer_range elk_range_in(const elk_tensor *tensor, elk_real_range reals);

/* Fails unless `tensor` has exactly one scale, and a sound one. */
elk_status elk_expect_one_scale(const elk_tensor *tensor);

/* Fails unless `tensor` has the scale 1 / `steps`, or very nearly, and this zero point. */
elk_status elk_expect_quantization(const elk_tensor *tensor, int32_t steps, int32_t zero_point);

/* Fails if `tensor` is int16 and its zero point is not 0. */
elk_status elk_expect_symmetric_int16(const elk_tensor *tensor);

/* Whether `scale` is 2^exponent, within the rounding that converters leave. */
bool elk_is_power_of_two(float scale, int *out_exponent);

/* Adds floats, or integers that wrap around. `sums` may be `a`. */
void elk_add_values(elk_dtype dtype, const void *a, const void *b, void *sums, size_t count);

#endif
