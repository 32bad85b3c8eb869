/* Ranges of types and activations, and conversions between reals and quantized values. */
#include "graph/operators/numbers.h"

#include <math.h>

elk_integer_range elk_range_of(elk_dtype dtype)
{
    switch (dtype) {
    case ELK_BOOL: return (elk_integer_range){0, 1};
    case ELK_UINT8: return (elk_integer_range){0, UINT8_MAX};
    case ELK_INT8: return (elk_integer_range){INT8_MIN, INT8_MAX};
    case ELK_UINT16: return (elk_integer_range){0, UINT16_MAX};
    case ELK_UINT32: return (elk_integer_range){0, UINT32_MAX};
    case ELK_INT16: return (elk_integer_range){INT16_MIN, INT16_MAX};
    case ELK_INT32: return (elk_integer_range){INT32_MIN, INT32_MAX};
    default: return (elk_integer_range){INT64_MIN, INT64_MAX};
    }
}

elk_integer_range elk_range_of_tensor(const elk_tensor *tensor)
{
    if (!tensor->narrow_bits) return elk_range_of(tensor->dtype);
    const int64_t values = 1 << tensor->narrow_bits;
    const int64_t low = tensor->dtype == ELK_INT8 ? -values / 2 : 0;
    return (elk_integer_range){low, low + values - 1};
}

int32_t elk_quantize_steps(float steps, int32_t zero_point, elk_dtype dtype)
{
    const elk_integer_range range = elk_range_of(dtype);
    if (isnan(steps)) return (int32_t)range.low;
    return (int32_t)elk_truncate((double)roundf(steps) + zero_point, range);
}

elk_status elk_activation_reals(int activation, elk_real_range *out_range)
{
    static const elk_real_range ranges[] = {
        [ELK_ACTIVATION_NONE] = {-INFINITY, INFINITY},
        [ELK_ACTIVATION_RELU] = {0, INFINITY},
        [ELK_ACTIVATION_RELU_N1_TO_1] = {-1, 1},
        [ELK_ACTIVATION_RELU6] = {0, 6},
    };
    ELK_SUPPORT(activation >= 0 && activation < (int)ELK_COUNT_OF(ranges),
                "the fused activation is number %d, and must be NONE, RELU, RELU_N1_TO_1 or RELU6",
                activation);
    *out_range = ranges[activation];
    return ELK_OK;
}

elk_integer_range elk_range_in(const elk_tensor *tensor, elk_real_range reals)
{
    const elk_dtype dtype = tensor->dtype;
    if (elk_is_quantized(tensor) && isfinite(tensor->scale) && tensor->scale > 0)
        return (elk_integer_range){
            elk_quantize_steps(reals.low / tensor->scale, tensor->zero_point, dtype),
            elk_quantize_steps(reals.high / tensor->scale, tensor->zero_point, dtype)};
    const elk_integer_range whole = elk_range_of(dtype);
    return (elk_integer_range){elk_truncate(reals.low, whole), elk_truncate(reals.high, whole)};
}

elk_status elk_expect_one_scale(const elk_tensor *tensor)
{
    ELK_TRY(elk_expect_scale(tensor));
    /* Scales that contradict a stated shape are damage, which is the better message. */
    if (tensor->shape.rank > 0 && !tensor->open_axes)
        ELK_TRY(elk_expect_scale_for_each_channel(tensor));
    ELK_SUPPORT(tensor->scale_count == 1, "tensor '%s' has %zu scales, where only one is supported",
                tensor->name, tensor->scale_count);
    return ELK_OK;
}

elk_status elk_expect_quantization(const elk_tensor *tensor, int32_t steps, int32_t zero_point)
{
    ELK_REQUIRE(fabsf(tensor->scale * (float)steps - 1) <= 1e-3f &&
                    tensor->zero_point == zero_point,
                "tensor '%s' has the scale %g and zero point %d, and must have 1/%d and %d",
                tensor->name, (double)tensor->scale, tensor->zero_point, steps, zero_point);
    return ELK_OK;
}

elk_status elk_expect_symmetric_int16(const elk_tensor *tensor)
{
    ELK_REQUIRE(tensor->dtype != ELK_INT16 || tensor->zero_point == 0,
                "tensor '%s' is int16 with the zero point %d, which must be 0", tensor->name,
                tensor->zero_point);
    return ELK_OK;
}

bool elk_is_power_of_two(float scale, int *out_exponent)
{
    const float exponent = log2f(scale);
    *out_exponent = (int)elk_truncate(roundf(exponent), elk_range_of(ELK_INT16));
    return fabsf(exponent - (float)*out_exponent) < 1e-3f;
}

void elk_add_values(elk_dtype dtype, const void *a, const void *b, void *sums, size_t count)
{
    if (dtype == ELK_FLOAT32) {
        for (size_t i = 0; i < count; i++)
            ((float *)sums)[i] = ((const float *)a)[i] + ((const float *)b)[i];
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const uint64_t x = (uint64_t)elk_integer_at(a, dtype, i);
        elk_set_integer(sums, dtype, i, (int64_t)(x + (uint64_t)elk_integer_at(b, dtype, i)));
    }
}
