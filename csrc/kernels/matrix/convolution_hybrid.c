/* Measures the float input of a hybrid layer, and quantizes it as it is staged. */
#include "kernels/matrix/convolution_parts.h"

#include <string.h>

/* Pixels are measured and then quantized a few at a time, while they are in the cache. */
enum { MOST_BATCH_PIXELS = 32, BATCH_FLOATS = 4096 };

void elk_convolution_measure(const elk_convolution_call *call, size_t task)
{
    const elk_convolution_layer *layer = &call->plan->layer;
    const size_t parts = call->plan->measure_count / layer->batches, part = task % parts;
    const uint64_t count = layer->y.input * layer->x.input * layer->input_channels;
    const size_t first = (size_t)(count * part / parts), end = (size_t)(count * (part + 1) / parts);
    call->kernels->matrix.measure((const float *)call->input + task / parts * count + first, 1,
                                  end - first, &call->extremes[task]);
}

static elk_row_coding image_coding(const elk_convolution_call *call, size_t image)
{
    const size_t parts = call->plan->measure_count / call->plan->layer.batches;
    elk_extremes extremes = {0, 0};
    for (size_t i = image * parts; i < (image + 1) * parts; i++)
        extremes = elk_join_extremes(extremes, call->extremes[i]);
    return elk_coding_of(extremes);
}

/* Where the next pixel and its coding go. */
typedef struct stager {
    const elk_convolution_call *call;
    bool codes_pixels; /* or else there is only one coding */
    uint8_t *staged;
    elk_row_coding *coding;
} stager;

static void stage_padding(stager *s, size_t pixels)
{
    if (pixels == 0) return;
    const elk_convolution *plan = s->call->plan;
    const elk_panel_format *format = &plan->layout.routines.format;
    int zero = 0;
    if (s->codes_pixels) {
        memset(s->coding, 0, pixels * sizeof *s->coding);
        s->coding += pixels;
    } else if (format->weight_bytes == 1) {
        zero = s->coding->zero + (format->signed_bytes ? INT8_MIN : 0);
    }
    memset(s->staged, zero, pixels * plan->pixel_bytes);
    s->staged += pixels * plan->pixel_bytes;
}

static void stage_pixels(stager *s, const float *input, size_t pixels)
{
    const elk_matrix_kernels *kernels = &s->call->kernels->matrix;
    const size_t channels = s->call->plan->layer.input_channels;
    const size_t pixel_bytes = s->call->plan->pixel_bytes;
    if (!s->codes_pixels) {
        kernels->quantize(s->staged, input, 1, pixels * channels, s->coding);
        s->staged += pixels * pixel_bytes;
        return;
    }
    const size_t batch = elk_min_size(MOST_BATCH_PIXELS, elk_divide_up(BATCH_FLOATS, channels));
    while (pixels > 0) {
        const size_t count = elk_min_size(pixels, batch);
        elk_extremes extremes[MOST_BATCH_PIXELS];
        kernels->measure(input, count, channels, extremes);
        for (size_t i = 0; i < count; i++) s->coding[i] = elk_coding_of(extremes[i]);
        kernels->quantize(s->staged, input, count, channels, s->coding);
        s->staged += count * pixel_bytes;
        s->coding += count;
        input += count * channels;
        pixels -= count;
    }
}

/* Works strictly forwards, because the kernel writes beyond what it stages. */
void elk_stage_hybrid_band(const elk_convolution_call *call, const elk_band *band, uint8_t *scratch)
{
    const elk_convolution *plan = call->plan;
    const elk_axis *x = &plan->layer.x, *y = &plan->layer.y;
    const size_t channels = plan->layer.input_channels;
    const float *image = (const float *)band->image;
    stager s = {call, plan->layer.arithmetic == ELK_HYBRID_BY_PIXEL, scratch,
                (elk_row_coding *)(scratch + plan->staged_bytes)};
    if (!s.codes_pixels) *s.coding = image_coding(call, band->image_number);
    if (plan->is_pointwise) {
        stage_pixels(&s, image + band->first_row * channels, band->rows);
        return;
    }
    const size_t before = elk_min_size(x->padding, plan->phase_pixels);
    const size_t inside = elk_min_size(x->input, plan->phase_pixels - before);
    const size_t top = band->first_row * y->stride;
    for (size_t line = top; line < top + elk_axis_span(y, band->rows); line++) {
        if (line < y->padding || line - y->padding >= y->input) {
            stage_padding(&s, plan->phase_pixels);
            continue;
        }
        stage_padding(&s, before);
        stage_pixels(&s, image + (line - y->padding) * x->input * channels, inside);
        stage_padding(&s, plan->phase_pixels - before - inside);
    }
}

void elk_stage_rounded_band(const elk_convolution_call *call, const elk_band *band,
                            uint8_t *scratch)
{
    const elk_convolution *plan = call->plan;
    const elk_row_coding coding = image_coding(call, band->image_number);
    const size_t top = band->first_row * plan->layer.y.stride;
    const size_t phase_floats = plan->phase_pixels * plan->layer.input_channels;
    for (size_t line = top; line < top + elk_axis_span(&plan->layer.y, band->rows); line++) {
        elk_stage_line(call, band->image, line, scratch);
        for (size_t phase = 0; phase < plan->phases; phase++, scratch += plan->phase_bytes)
            call->kernels->matrix.round_to_coding((float *)scratch, phase_floats, coding);
    }
}
