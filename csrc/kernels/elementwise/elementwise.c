/* The element-wise kernels in portable C. */
#include "kernels/elementwise/elementwise.h"

static void lookup(const uint8_t *input, uint8_t *output, size_t count, const uint8_t *table)
{
    for (size_t i = 0; i < count; i++) output[i] = table[input[i]];
}

static void quantize(const elk_byte_coding *coding, const float *input, uint8_t *output,
                     size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const float value = roundf(input[i] / coding->scale) + (float)coding->zero_point;
        output[i] = (value > 0 ? value < UINT8_MAX ? (int)value : UINT8_MAX : 0) ^ coding->flip;
    }
}

static void dequantize(const elk_byte_coding *coding, const uint8_t *input, float *output,
                       size_t count)
{
    const elk_byte_coding from = *coding;
    for (size_t i = 0; i < count; i++)
        output[i] = from.scale * (float)((input[i] ^ from.flip) - from.zero_point);
}

static void quantize_words(float scale, int32_t zero_point, const float *input, int16_t *output,
                           size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const float value = roundf(input[i] / scale) + (float)zero_point;
        output[i] =
            (int16_t)(value > INT16_MIN ? value < INT16_MAX ? value : INT16_MAX : INT16_MIN);
    }
}

static void dequantize_words(float scale, int32_t zero_point, const int16_t *input, float *output,
                             size_t count)
{
    for (size_t i = 0; i < count; i++) output[i] = scale * (float)(input[i] - zero_point);
}

static void widen_halves(const uint16_t *input, float *output, size_t count)
{
    for (size_t i = 0; i < count; i++) output[i] = elk_half_to_float(input[i]);
}

static void narrow_to_halves(const float *input, uint16_t *output, size_t count)
{
    for (size_t i = 0; i < count; i++) output[i] = elk_float_to_half(input[i]);
}

static void map_floats(const elk_float_map *map, const float *input, float *output, size_t count)
{
    const elk_float_map local = *map;
    for (size_t i = 0; i < count; i++) output[i] = elk_map_float(&local, input[i]);
}

static void combine_floats(const elk_float_combination *how, const float *a, const float *b,
                           float *output, size_t count)
{
    const elk_float_combination local = *how;
    for (size_t i = 0; i < count; i++)
        output[i] =
            elk_clamp_float(elk_combine_floats(local.operation, a[i], b[i]), local.low, local.high);
}

static void combine_bytes(const elk_quantized_combination *how, uint8_t flip, const uint8_t *a,
                          const uint8_t *b, uint8_t *output, size_t count)
{
    const elk_quantized_combination local = *how;
    for (size_t i = 0; i < count; i++)
        output[i] =
            (uint8_t)elk_combine_quantized(&local, (a[i] ^ flip) - flip, (b[i] ^ flip) - flip);
}

static void combine_words(const elk_quantized_combination *how, const int16_t *a, const int16_t *b,
                          int16_t *output, size_t count)
{
    for (size_t i = 0; i < count; i++) output[i] = (int16_t)elk_combine_quantized(how, a[i], b[i]);
}

static void rescale_words(const elk_rescaling *how, const int16_t *input, int16_t *output,
                          size_t count)
{
    for (size_t i = 0; i < count; i++) output[i] = (int16_t)elk_rescale_word(how, input[i]);
}

static void follow_curve(const elk_curve *curve, const int16_t *input, int16_t *output,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) output[i] = (int16_t)elk_curve_at(curve, input[i]);
}

static void follow_sigmoid(const elk_sigmoid_curve *curve, const int16_t *input, int16_t *output,
                           size_t count)
{
    for (size_t i = 0; i < count; i++) output[i] = (int16_t)elk_sigmoid_curve_at(curve, input[i]);
}

static void squash_words(elk_squash function, int integer_bits, const int16_t *input,
                         int16_t *output, size_t count)
{
    for (size_t i = 0; i < count; i++)
        output[i] = elk_fixed_squash(function, input[i], integer_bits);
}

static int32_t sum_channel(const elk_area *area, uint8_t flip, const uint8_t *input)
{
    int32_t sum = 0;
    for (size_t y = 0; y < area->rows; y++)
        for (size_t x = 0; x < area->columns; x++)
            sum += input[y * area->row_stride + x * area->column_stride] ^ flip;
    return sum;
}

static void sum_bytes(const elk_area *area, uint8_t flip, const uint8_t *input, int32_t *output)
{
    for (size_t c = 0; c < area->channels; c++) output[c] = sum_channel(area, flip, input + c);
}

static int32_t rounded_mean(int32_t sum, int32_t count)
{
    return (sum > 0 ? sum + count / 2 : sum - count / 2) / count;
}

static void average_bytes(const elk_area *area, uint8_t flip, const uint8_t *input, uint8_t *output)
{
    const int32_t count = elk_area_pixels(area);
    for (size_t c = 0; c < area->channels; c++) {
        const int32_t sum = sum_channel(area, flip, input + c) - flip * count;
        output[c] = (uint8_t)rounded_mean(sum, count);
    }
}

static void largest_bytes(const elk_area *area, uint8_t order, const uint8_t *input,
                          uint8_t *output)
{
    for (size_t c = 0; c < area->channels; c++) {
        int best = 0;
        for (size_t y = 0; y < area->rows; y++)
            for (size_t x = 0; x < area->columns; x++) {
                const int key = input[y * area->row_stride + x * area->column_stride + c] ^ order;
                if (key > best) best = key;
            }
        output[c] = (uint8_t)(best ^ order);
    }
}

static int32_t sum_word_channel(const elk_area *area, const int16_t *input)
{
    int32_t sum = 0;
    for (size_t y = 0; y < area->rows; y++)
        for (size_t x = 0; x < area->columns; x++)
            sum += input[y * area->row_stride + x * area->column_stride];
    return sum;
}

static void sum_words(const elk_area *area, const int16_t *input, int32_t *output)
{
    for (size_t c = 0; c < area->channels; c++) output[c] = sum_word_channel(area, input + c);
}

static void average_words(const elk_area *area, const int16_t *input, int16_t *output)
{
    for (size_t c = 0; c < area->channels; c++)
        output[c] = (int16_t)rounded_mean(sum_word_channel(area, input + c), elk_area_pixels(area));
}

static void largest_words(const elk_area *area, int16_t order, const int16_t *input,
                          int16_t *output)
{
    for (size_t c = 0; c < area->channels; c++) {
        int best = INT16_MIN;
        for (size_t y = 0; y < area->rows; y++)
            for (size_t x = 0; x < area->columns; x++) {
                const int key = input[y * area->row_stride + x * area->column_stride + c] ^ order;
                if (key > best) best = key;
            }
        output[c] = (int16_t)(best ^ order);
    }
}

static void reduce_floats(const elk_area *area, elk_float_reduction reduction, const float *input,
                          float *output)
{
    const elk_operation step = reduction == ELK_REDUCE_MAX   ? ELK_MAXIMUM
                               : reduction == ELK_REDUCE_MIN ? ELK_MINIMUM
                                                             : ELK_ADD;
    for (size_t c = 0; c < area->channels; c++) {
        float total = elk_float_reduction_start(reduction);
        for (size_t y = 0; y < area->rows; y++)
            for (size_t x = 0; x < area->columns; x++)
                total = elk_combine_floats(
                    step, input[y * area->row_stride + x * area->column_stride + c], total);
        output[c] = reduction == ELK_REDUCE_MEAN ? total / (float)elk_area_pixels(area) : total;
    }
}

static void find_largest_floats(const elk_area *area, const float *input, float *values,
                                int32_t *positions)
{
    for (size_t c = 0; c < area->channels; c++) {
        values[c] = input[c];
        positions[c] = 0;
        for (size_t y = 0; y < area->rows; y++)
            for (size_t x = 0; x < area->columns; x++) {
                const float value = input[y * area->row_stride + x * area->column_stride + c];
                if (!(value > values[c])) continue;
                values[c] = value;
                positions[c] = (int32_t)(y * area->columns + x);
            }
    }
}

static void unpool(const elk_unpooling_tap *tap, const float *values, const int32_t *indices,
                   float *output)
{
    for (size_t x = 0; x < tap->pixels; x++)
        for (size_t c = 0; c < tap->channels; c++)
            if (elk_names_tap(tap, indices[x * tap->channels + c]))
                output[x * tap->output_stride + c] = values[x * tap->channels + c];
}

static int32_t find(const uint8_t *input, size_t length, size_t stride, uint8_t order)
{
    int best = -1;
    size_t position = 0;
    for (size_t i = 0; i < length; i++) {
        const int key = input[i * stride] ^ order;
        position = key > best ? i : position;
        best = key > best ? key : best;
    }
    return (int32_t)position;
}

static void find_in_rows(const uint8_t *input, size_t count, size_t length, uint8_t order,
                         int32_t *positions)
{
    for (size_t i = 0; i < count; i++) positions[i] = find(input + i * length, length, 1, order);
}

static void find_in_columns(const uint8_t *input, size_t count, size_t length, size_t stride,
                            uint8_t order, int32_t *positions)
{
    for (size_t i = 0; i < count; i++) positions[i] = find(input + i, length, stride, order);
}

static void interpolate_uint8(const elk_interpolation *shape, const void *image,
                              const elk_sample *row, void *scratch, void *output)
{
    (void)scratch;
    for (size_t x = 0; x < shape->width; x++) {
        const elk_sample *column = &shape->columns[x];
        uint8_t *restrict pixel = (uint8_t *)output + x * shape->output_stride;
        for (size_t c = 0; c < shape->channels; c++) {
            float sum = 0;
            for (int k = 0; k < ELK_CORNERS; k++)
                sum +=
                    (float)((const uint8_t *)image)[elk_corner_offset(shape, row, column, k) + c] *
                    row->weights[k % 2] * column->weights[k / 2];
            pixel[c] = (uint8_t)(int32_t)(sum + 0.5f);
        }
    }
}

static void interpolate_int8(const elk_interpolation *shape, const void *image,
                             const elk_sample *row, void *scratch, void *output)
{
    (void)scratch;
    for (size_t x = 0; x < shape->width; x++) {
        const elk_sample *column = &shape->columns[x];
        int8_t *restrict pixel = (int8_t *)output + x * shape->output_stride;
        for (size_t c = 0; c < shape->channels; c++) {
            int32_t sum = 0;
            for (int k = 0; k < ELK_CORNERS; k++)
                sum += ((const int8_t *)image)[elk_corner_offset(shape, row, column, k) + c] *
                       row->fixed_weights[k % 2] * column->fixed_weights[k / 2];
            pixel[c] = (int8_t)elk_rounding_shift(sum, 2 * ELK_SAMPLE_BITS);
        }
    }
}

static void interpolate_int16(const elk_interpolation *shape, const void *image,
                              const elk_sample *row, void *scratch, void *output)
{
    (void)scratch;
    const int64_t one = INT64_C(1) << (2 * ELK_SAMPLE_BITS);
    for (size_t x = 0; x < shape->width; x++) {
        const elk_sample *column = &shape->columns[x];
        int16_t *pixel = (int16_t *)output + x * (shape->output_stride / sizeof *pixel);
        for (size_t c = 0; c < shape->channels; c++) {
            int64_t sum = 0;
            for (int k = 0; k < ELK_CORNERS; k++)
                sum += (int64_t)row->fixed_weights[k % 2] * column->fixed_weights[k / 2] *
                       ((const int16_t *)image)[elk_corner_offset(shape, row, column, k) + c];
            pixel[c] = (int16_t)((sum + (sum > 0 ? one : -one) / 2) / one);
        }
    }
}

static void interpolate_floats(const elk_interpolation *shape, const void *image,
                               const elk_sample *row, void *scratch, void *output)
{
    (void)scratch;
    for (size_t x = 0; x < shape->width; x++) {
        const elk_sample *column = &shape->columns[x];
        float *restrict pixel = (float *)output + x * (shape->output_stride / sizeof(float));
        for (size_t c = 0; c < shape->channels; c++) {
            float sum = -0.0f;
            for (int k = 0; k < ELK_CORNERS; k++)
                sum += ((const float *)image)[elk_corner_offset(shape, row, column, k) + c] *
                       row->weights[k % 2] * column->weights[k / 2];
            pixel[c] = sum;
        }
    }
}

uint64_t elk_softmax_exponentiate(const elk_byte_softmax *softmax, const uint8_t *input,
                                  int32_t *exponentials)
{
    const uint8_t flip = softmax->input_flip;
    const int largest = input[find(input, softmax->length, 1, flip)] ^ flip;
    uint64_t sum = 0;
    for (size_t i = 0; i < softmax->length; i++) {
        exponentials[i] = softmax->exponentials[largest - (input[i] ^ flip)];
        sum += (uint64_t)elk_rounding_shift(exponentials[i], ELK_SOFTMAX_SUM_BITS);
    }
    return sum;
}

static void softmax_bytes(const elk_byte_softmax *softmax, const uint8_t *input, uint8_t *output,
                          size_t rows, int32_t *scratch)
{
    const size_t length = softmax->length;
    for (size_t row = 0; row < rows; row++, input += length, output += length) {
        const elk_multiplier factor =
            elk_softmax_factor(elk_softmax_exponentiate(softmax, input, scratch), 8);
        for (size_t i = 0; i < length; i++)
            output[i] = (uint8_t)(elk_clamp(elk_rescale(scratch[i], factor), 0, UINT8_MAX) ^
                                  softmax->output_flip);
    }
}

static void softmax_words(const elk_word_softmax *softmax, const int16_t *input, int16_t *output,
                          size_t length, int32_t *scratch)
{
    int32_t largest = INT16_MIN;
    for (size_t i = 0; i < length; i++) largest = input[i] > largest ? input[i] : largest;
    int64_t sum = 0;
    for (size_t i = 0; i < length; i++) {
        const int64_t argument = elk_rescale(input[i] - largest, softmax->factor);
        scratch[i] =
            elk_curve_at(&softmax->exponential, elk_fixed_saturate(argument + INT16_MAX, 15));
        sum += scratch[i];
    }
    const elk_word_share share = elk_word_share_of(softmax, sum);
    for (size_t i = 0; i < length; i++)
        output[i] = (int16_t)elk_fixed_saturate(
            elk_rounding_shift(scratch[i] * share.reciprocal, share.shift), 15);
}

static elk_softmax_terms softmax_floats(float beta, const float *input, float *output,
                                        size_t length)
{
    float largest = -FLT_MAX, sum = 0;
    for (size_t i = 0; i < length; i++) largest = input[i] > largest ? input[i] : largest;
    for (size_t i = 0; i < length; i++) {
        output[i] = expf((input[i] - largest) * beta);
        sum += output[i];
    }
    for (size_t i = 0; i < length; i++) output[i] /= sum;
    return (elk_softmax_terms){largest, sum};
}

void elk_elementwise_init_c(elk_elementwise_kernels *kernels)
{
    *kernels = (elk_elementwise_kernels){
        .lookup = lookup,
        .quantize = quantize,
        .dequantize = dequantize,
        .quantize_words = quantize_words,
        .dequantize_words = dequantize_words,
        .widen_halves = widen_halves,
        .narrow_to_halves = narrow_to_halves,
        .map_floats = map_floats,
        .combine_floats = combine_floats,
        .combine_bytes = combine_bytes,
        .combine_words = combine_words,
        .rescale_words = rescale_words,
        .follow_curve = follow_curve,
        .follow_sigmoid = follow_sigmoid,
        .squash_words = squash_words,
        .sum_bytes = sum_bytes,
        .average_bytes = average_bytes,
        .largest_bytes = largest_bytes,
        .sum_words = sum_words,
        .average_words = average_words,
        .largest_words = largest_words,
        .reduce_floats = reduce_floats,
        .find_largest_floats = find_largest_floats,
        .unpool = unpool,
        .find_in_rows = find_in_rows,
        .find_in_columns = find_in_columns,
        .interpolate_uint8 = interpolate_uint8,
        .interpolate_int8 = interpolate_int8,
        .interpolate_int16 = interpolate_int16,
        .interpolate_floats = interpolate_floats,
        .softmax_bytes = softmax_bytes,
        .softmax_words = softmax_words,
        .softmax_floats = softmax_floats,
    };
}
