/* Reduces a rectangle of pixels to one, in any type. */
#include "graph/operators/arithmetic/reducer.h"

#include <string.h>

enum { CHANNELS_AT_ONCE = 256 };

/* Kernels work across channels, so a long row of one channel is first folded into this many. */
enum { FOLD = 16, SHORTEST_FOLDED = 3 * FOLD };

elk_status elk_reducer_check(const elk_reducer *reducer, size_t pixels, size_t outputs)
{
    const bool sums =
        reducer->statistic != ELK_STATISTIC_MAX && reducer->statistic != ELK_STATISTIC_MIN;
    ELK_SUPPORT(!sums || !elk_is_8_bit(reducer->dtype) || pixels <= ELK_MAX_SUMMED_BYTES,
                "it sums %zu 8-bit values into one, and the limit is %d; sum one axis at a time",
                pixels, ELK_MAX_SUMMED_BYTES);
    ELK_SUPPORT((uint64_t)pixels * outputs <= ELK_MAX_MULTIPLY_ADDS,
                "it reads %zu values for each of %zu results, which is too much work", pixels,
                outputs);
    return ELK_OK;
}

/* Whether the area is neighbouring values of one channel. */
static bool is_one_row(const elk_area *area)
{
    return area->rows == 1 && area->column_stride == 1;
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

static void sum_and_rescale_bytes(const elk_reducer *reducer,
                                  const elk_elementwise_kernels *kernels, const elk_area *area,
                                  const uint8_t *input, uint8_t *output)
{
    const elk_integer_range range = elk_range_of(reducer->dtype);
    const uint8_t flip = elk_flip(reducer->dtype);
    const int64_t count = elk_area_pixels(area);
    if (is_one_row(area)) {
        const size_t length = area->columns;
        uint32_t sum = 0;
        for (size_t i = 0; i < length; i++) sum += (uint8_t)(input[i] ^ flip);
        output[0] = (uint8_t)rescale_sum(reducer, sum - count * flip, count, range);
        return;
    }
    elk_area part = *area;
    for (size_t first = 0; first < area->channels; first += CHANNELS_AT_ONCE) {
        int32_t sums[CHANNELS_AT_ONCE];
        part.channels = elk_min_size(CHANNELS_AT_ONCE, area->channels - first);
        kernels->sum_bytes(&part, flip, input + first, sums);
        for (size_t c = 0; c < part.channels; c++)
            output[first + c] = (uint8_t)rescale_sum(reducer, sums[c] - count * flip, count, range);
    }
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
    if (dtype == ELK_FLOAT32)
        reduce_floats(statistic, kernels, area, input, output);
    else if (elk_is_8_bit(dtype) && (is_max || statistic == ELK_STATISTIC_MIN))
        kernels->largest_bytes(area, elk_byte_order(dtype, is_max), input, output);
    else if (elk_is_8_bit(dtype) && statistic == ELK_STATISTIC_ROUNDED_MEAN)
        kernels->average_bytes(area, elk_flip(dtype), input, output);
    else if (elk_is_8_bit(dtype) && statistic == ELK_STATISTIC_RESCALED_SUM)
        sum_and_rescale_bytes(reducer, kernels, area, input, output);
    else
        for (size_t c = 0; c < area->channels; c++)
            elk_set_integer(output, dtype, c, reduce_integer_channel(reducer, area, input, c));
}

/* For a statistic that can be taken of partial results, with MEAN as a sum. */
static void reduce_folded(const elk_reducer *reducer, const elk_elementwise_kernels *kernels,
                          size_t length, const uint8_t *input, void *output)
{
    const bool is_mean = reducer->statistic == ELK_STATISTIC_MEAN;
    const elk_reducer step = {.statistic = is_mean ? ELK_STATISTIC_SUM : reducer->statistic,
                              .dtype = reducer->dtype};
    const size_t width = elk_dtype_size(reducer->dtype), rest = length % FOLD;
    const elk_area folded = {1, 0, length / FOLD, FOLD, FOLD},
                   remaining = {1, 0, FOLD + rest, 1, 1};
    float partial[2 * (size_t)FOLD + ELK_TENSOR_SLACK / sizeof(float)] = {0};
    reduce_channels(&step, kernels, &folded, input, partial);
    memcpy((uint8_t *)partial + FOLD * width, input + (length - rest) * width, rest * width);
    reduce_channels(&step, kernels, &remaining, partial, output);
    if (is_mean) *(float *)output /= (float)length;
}

static bool can_fold(const elk_reducer *reducer)
{
    switch (reducer->statistic) {
    case ELK_STATISTIC_MAX:
    case ELK_STATISTIC_MIN: return reducer->dtype == ELK_FLOAT32 || elk_is_8_bit(reducer->dtype);
    case ELK_STATISTIC_SUM:
    case ELK_STATISTIC_MEAN: return reducer->dtype == ELK_FLOAT32;
    default: return false;
    }
}

void elk_reduce(const elk_reducer *reducer, const elk_elementwise_kernels *kernels,
                const elk_area *area, const void *input, void *output)
{
    if (is_one_row(area) && area->columns >= SHORTEST_FOLDED && can_fold(reducer))
        reduce_folded(reducer, kernels, area->columns, input, output);
    else
        reduce_channels(reducer, kernels, area, input, output);
}
