/* Reduces a rectangle of pixels to one, in any type. */
#include "graph/operators/reduce/reducer.h"

enum { CHANNELS_AT_ONCE = 256 };

static bool is_extreme(elk_statistic statistic)
{
    return statistic == ELK_STATISTIC_MAX || statistic == ELK_STATISTIC_MIN;
}

elk_status elk_reducer_check(const elk_reducer *reducer, size_t pixels)
{
    const bool sums = !is_extreme(reducer->statistic);
    ELK_SUPPORT(!sums || !elk_is_8_bit(reducer->dtype) || pixels <= ELK_MAX_SUMMED_BYTES,
                "it sums %zu 8-bit values into one, and the limit is %d; sum one axis at a time",
                pixels, ELK_MAX_SUMMED_BYTES);
    return ELK_OK;
}

static float reduce_float_channel(elk_statistic statistic, const elk_area *area, const float *input)
{
    const bool multiplies = statistic == ELK_STATISTIC_PRODUCT;
    float total = multiplies ? 1 : 0;
    for (size_t y = 0; y < area->rows; y++)
        for (size_t x = 0; x < area->columns; x++) {
            const float value = input[y * area->row_stride + x * area->column_stride];
            total = multiplies ? total * value : total + value * value;
        }
    return multiplies ? total : sqrtf(total / (float)elk_area_pixels(area));
}

static void reduce_floats(elk_statistic statistic, const elk_elementwise_kernels *kernels,
                          const elk_area *area, const float *input, float *output)
{
    switch (statistic) {
    case ELK_STATISTIC_SUM: kernels->reduce_floats(area, ELK_REDUCE_SUM, input, output); break;
    case ELK_STATISTIC_MAX: kernels->reduce_floats(area, ELK_REDUCE_MAX, input, output); break;
    case ELK_STATISTIC_MIN: kernels->reduce_floats(area, ELK_REDUCE_MIN, input, output); break;
    case ELK_STATISTIC_MEAN:
    case ELK_STATISTIC_ROUNDED_MEAN:
        kernels->reduce_floats(area, ELK_REDUCE_MEAN, input, output);
        break;
    default:
        for (size_t c = 0; c < area->channels; c++)
            output[c] = reduce_float_channel(statistic, area, input + c);
    }
}

static int32_t rescale_sum(const elk_reducer *reducer, int64_t sum, int64_t count,
                           elk_integer_range range)
{
    const int32_t centred =
        elk_clamp(sum - count * reducer->input_zero_point, INT32_MIN, INT32_MAX);
    return (int32_t)elk_clamp_to(
        (int64_t)elk_rescale(centred, reducer->factor) + reducer->output_zero_point, range);
}

static void sum_and_rescale(const elk_reducer *reducer, const elk_elementwise_kernels *kernels,
                            const elk_area *area, const void *input, void *output)
{
    const elk_dtype dtype = reducer->dtype;
    const elk_integer_range range = elk_range_of(dtype);
    const uint8_t flip = elk_flip(dtype);
    const int64_t count = elk_area_pixels(area);
    elk_area part = *area;
    for (size_t first = 0; first < area->channels; first += CHANNELS_AT_ONCE) {
        int32_t sums[CHANNELS_AT_ONCE];
        part.channels = elk_min_size(CHANNELS_AT_ONCE, area->channels - first);
        if (dtype == ELK_INT16) {
            kernels->sum_words(&part, (const int16_t *)input + first, sums);
            for (size_t c = 0; c < part.channels; c++)
                ((int16_t *)output)[first + c] =
                    (int16_t)rescale_sum(reducer, sums[c], count, range);
            continue;
        }
        kernels->sum_bytes(&part, flip, (const uint8_t *)input + first, sums);
        for (size_t c = 0; c < part.channels; c++)
            ((uint8_t *)output)[first + c] =
                (uint8_t)rescale_sum(reducer, sums[c] - count * flip, count, range);
    }
}

/* One step of a quantized product. The reference rounds the factor's mantissa to 15 bits. */
static int64_t rescale_product(int64_t product, elk_multiplier factor)
{
    const int64_t scaled =
        product * elk_fixed_saturate(elk_rounding_shift(factor.mantissa, 16), 15);
    const int shift = 15 - factor.exponent;
    if (shift > 0) return elk_fixed_saturate((scaled + (INT64_C(1) << (shift - 1))) >> shift, 31);
    return elk_fixed_saturate(elk_fixed_saturate(scaled, 31) * (INT64_C(1) << -shift), 31);
}

/* For an area of one row. */
static int64_t multiply_quantized_channel(const elk_reducer *reducer, const elk_area *area,
                                          const void *input, size_t channel)
{
    int64_t product = 1;
    for (size_t x = 0; x < area->columns; x++) {
        product *= elk_integer_at(input, reducer->dtype, x * area->column_stride + channel) -
                   reducer->input_zero_point;
        if (x > 0) product = rescale_product(product, reducer->factor);
    }
    return elk_clamp_to(rescale_product(product, reducer->factor) + reducer->output_zero_point,
                        elk_range_of(reducer->dtype));
}

/* Sums and products wrap around. */
static int64_t accumulate(elk_statistic statistic, int64_t total, int64_t value)
{
    switch (statistic) {
    case ELK_STATISTIC_MAX: return value > total ? value : total;
    case ELK_STATISTIC_MIN: return value < total ? value : total;
    case ELK_STATISTIC_PRODUCT: return (int64_t)((uint64_t)total * (uint64_t)value);
    default: return (int64_t)((uint64_t)total + (uint64_t)value);
    }
}

static int64_t reduce_integer_channel(const elk_reducer *reducer, const elk_area *area,
                                      const void *input, size_t channel)
{
    if (reducer->statistic == ELK_STATISTIC_RESCALED_PRODUCT)
        return multiply_quantized_channel(reducer, area, input, channel);
    const int64_t count = elk_area_pixels(area);
    int64_t total = elk_integer_at(input, reducer->dtype, channel);
    for (size_t y = 0; y < area->rows; y++)
        for (size_t x = y == 0 ? 1 : 0; x < area->columns; x++) {
            const size_t at = y * area->row_stride + x * area->column_stride + channel;
            total =
                accumulate(reducer->statistic, total, elk_integer_at(input, reducer->dtype, at));
        }
    switch (reducer->statistic) {
    case ELK_STATISTIC_MEAN: return total / count;
    case ELK_STATISTIC_ROUNDED_MEAN: return (total + (total > 0 ? count : -count) / 2) / count;
    case ELK_STATISTIC_RESCALED_SUM:
        return rescale_sum(reducer, total, count, elk_range_of(reducer->dtype));
    default: return total;
    }
}

static void reduce_channels(const elk_reducer *reducer, const elk_elementwise_kernels *kernels,
                            const elk_area *area, const void *input, void *output)
{
    const elk_dtype dtype = reducer->dtype;
    const elk_statistic statistic = reducer->statistic;
    const bool is_max = statistic == ELK_STATISTIC_MAX;
    const bool sums_words = dtype == ELK_INT16 && elk_area_pixels(area) <= ELK_MAX_SUMMED_WORDS;
    if (dtype == ELK_FLOAT32)
        reduce_floats(statistic, kernels, area, input, output);
    else if (elk_is_8_bit(dtype) && is_extreme(statistic))
        kernels->largest_bytes(area, elk_byte_order(dtype, is_max), input, output);
    else if (elk_is_8_bit(dtype) && statistic == ELK_STATISTIC_ROUNDED_MEAN)
        kernels->average_bytes(area, elk_flip(dtype), input, output);
    else if ((elk_is_8_bit(dtype) || sums_words) && statistic == ELK_STATISTIC_RESCALED_SUM)
        sum_and_rescale(reducer, kernels, area, input, output);
    else if (dtype == ELK_INT16 && is_extreme(statistic))
        kernels->largest_words(area, is_max ? 0 : -1, input, output);
    else if (sums_words && statistic == ELK_STATISTIC_ROUNDED_MEAN)
        kernels->average_words(area, input, output);
    else
        for (size_t c = 0; c < area->channels; c++)
            elk_set_integer(output, dtype, c, reduce_integer_channel(reducer, area, input, c));
}

/* The kernels work across channels. One channel's row is left to loops that compilers vectorize. */

static inline float reduce_float_row(elk_operation step, elk_float_reduction reduction,
                                     const float *input, size_t length)
{
    enum { PARTS = 8 };
    float total = elk_float_reduction_start(reduction), parts[PARTS];
    for (size_t part = 0; part < PARTS; part++) parts[part] = total;
    size_t i = 0;
    for (; i + PARTS <= length; i += PARTS)
#pragma GCC unroll 1
        for (size_t part = 0; part < PARTS; part++)
            parts[part] = elk_combine_floats(step, input[i + part], parts[part]);
    for (size_t part = 0; part < PARTS; part++)
        total = elk_combine_floats(step, parts[part], total);
    for (; i < length; i++) total = elk_combine_floats(step, input[i], total);
    return total;
}

static bool try_float_row(elk_statistic statistic, const float *input, size_t length, float *output)
{
    if (statistic == ELK_STATISTIC_MAX)
        *output = reduce_float_row(ELK_MAXIMUM, ELK_REDUCE_MAX, input, length);
    else if (statistic == ELK_STATISTIC_MIN)
        *output = reduce_float_row(ELK_MINIMUM, ELK_REDUCE_MIN, input, length);
    else if (statistic == ELK_STATISTIC_SUM || statistic == ELK_STATISTIC_MEAN)
        *output = reduce_float_row(ELK_ADD, ELK_REDUCE_SUM, input, length) /
                  (statistic == ELK_STATISTIC_MEAN ? (float)length : 1);
    else
        return false;
    return true;
}

static bool try_byte_row(const elk_reducer *reducer, const uint8_t *input, size_t length,
                         uint8_t *output)
{
    const bool is_max = reducer->statistic == ELK_STATISTIC_MAX;
    if (is_extreme(reducer->statistic)) {
        const uint8_t order = elk_byte_order(reducer->dtype, is_max);
        uint8_t best = 0;
        for (size_t i = 0; i < length; i++) {
            const uint8_t key = input[i] ^ order;
            best = key > best ? key : best;
        }
        *output = best ^ order;
        return true;
    }
    if (reducer->statistic != ELK_STATISTIC_RESCALED_SUM) return false;
    const uint8_t flip = elk_flip(reducer->dtype);
    int32_t sum = 0;
    for (size_t i = 0; i < length; i++) sum += (uint8_t)(input[i] ^ flip);
    *output = (uint8_t)rescale_sum(reducer, sum - (int64_t)length * flip, (int64_t)length,
                                   elk_range_of(reducer->dtype));
    return true;
}

static bool try_word_row(const elk_reducer *reducer, const int16_t *input, size_t length,
                         int16_t *output)
{
    if (is_extreme(reducer->statistic)) {
        const int16_t order = reducer->statistic == ELK_STATISTIC_MAX ? 0 : -1;
        int16_t best = INT16_MIN;
        for (size_t i = 0; i < length; i++) {
            const int16_t key = (int16_t)(input[i] ^ order);
            best = (int16_t)(key > best ? key : best);
        }
        *output = (int16_t)(best ^ order);
        return true;
    }
    if (reducer->statistic != ELK_STATISTIC_RESCALED_SUM || length > ELK_MAX_SUMMED_WORDS)
        return false;
    int32_t sum = 0;
    for (size_t i = 0; i < length; i++) sum += input[i];
    *output = (int16_t)rescale_sum(reducer, sum, (int64_t)length, elk_range_of(ELK_INT16));
    return true;
}

/* float16 is widened a piece at a time, and its totals are kept as float32. */

typedef struct float_piece {
    float values[CHANNELS_AT_ONCE + ELK_TENSOR_SLACK / sizeof(float)];
} float_piece;

/* For at most CHANNELS_AT_ONCE channels. `totals` must hold the result for no values. */
static void accumulate_halves(elk_statistic statistic, const elk_elementwise_kernels *kernels,
                              const elk_area *area, const uint16_t *input, float *totals)
{
    const elk_float_combination step = {statistic == ELK_STATISTIC_MAX   ? ELK_MAXIMUM
                                        : statistic == ELK_STATISTIC_MIN ? ELK_MINIMUM
                                                                         : ELK_ADD,
                                        -INFINITY, INFINITY};
    const size_t pixels = area->column_stride == 1 ? CHANNELS_AT_ONCE : 1;
    float_piece piece;
    for (size_t y = 0; y < area->rows; y++)
        for (size_t x = 0; x < area->columns; x += pixels) {
            const size_t count = elk_min_size(pixels, area->columns - x);
            kernels->widen_halves(input + y * area->row_stride + x * area->column_stride,
                                  piece.values, count * area->channels);
            if (count > 1) try_float_row(statistic, piece.values, count, piece.values);
            kernels->combine_floats(&step, piece.values, totals, totals, area->channels);
        }
}

static void reduce_halves(elk_statistic statistic, const elk_elementwise_kernels *kernels,
                          const elk_area *area, const uint16_t *input, uint16_t *output)
{
    const bool is_mean = statistic == ELK_STATISTIC_MEAN || statistic == ELK_STATISTIC_ROUNDED_MEAN;
    const float start = statistic == ELK_STATISTIC_MAX   ? -FLT_MAX
                        : statistic == ELK_STATISTIC_MIN ? FLT_MAX
                                                         : 0;
    const float pixels = (float)elk_area_pixels(area);
    elk_area part = *area;
    for (size_t first = 0; first < area->channels; first += CHANNELS_AT_ONCE) {
        float_piece totals;
        part.channels = elk_min_size(CHANNELS_AT_ONCE, area->channels - first);
        for (size_t c = 0; c < part.channels; c++) totals.values[c] = start;
        accumulate_halves(is_mean ? ELK_STATISTIC_SUM : statistic, kernels, &part, input + first,
                          totals.values);
        for (size_t c = 0; is_mean && c < part.channels; c++) totals.values[c] /= pixels;
        kernels->narrow_to_halves(totals.values, output + first, part.channels);
    }
}

void elk_reduce(const elk_reducer *reducer, const elk_elementwise_kernels *kernels,
                const elk_area *area, const void *input, void *output)
{
    if (reducer->dtype == ELK_FLOAT16) {
        reduce_halves(reducer->statistic, kernels, area, input, output);
        return;
    }
    if (area->rows == 1 && area->column_stride == 1) {
        if (reducer->dtype == ELK_FLOAT32 &&
            try_float_row(reducer->statistic, input, area->columns, output))
            return;
        if (elk_is_8_bit(reducer->dtype) && try_byte_row(reducer, input, area->columns, output))
            return;
        if (reducer->dtype == ELK_INT16 && try_word_row(reducer, input, area->columns, output))
            return;
    }
    reduce_channels(reducer, kernels, area, input, output);
}
