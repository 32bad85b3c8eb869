/* Decides how a convolution's weights are packed, in a way that suits images of any size. */
#include "kernels/matrix/convolution_parts.h"

static void choose_wide_routines(const elk_convolution_layer *layer,
                                 const elk_matrix_kernels *kernels, elk_weight_layout *layout)
{
    const bool has_byte_weights =
        layer->weight_dtype != ELK_INT16 &&
        layer->weight_zero_point == (layer->weight_dtype == ELK_UINT8 ? 128 : 0);
    layout->weight_dtype = layer->weight_dtype;
    layout->output_bytes = layer->rule == ELK_KEEP_SUMS ? sizeof(int32_t) : sizeof(int16_t);
    layout->is_depthwise &= has_byte_weights && layer->dtype == ELK_INT16 &&
                            layer->rule != ELK_KEEP_SUMS &&
                            layer->y.taps * layer->x.taps <= ELK_MOST_WIDE_TAPS;
    layout->routines = layout->is_depthwise ? kernels->wide_depthwise
                       : has_byte_weights   ? kernels->wide_by_bytes
                                            : kernels->wide_by_words;
}

static void choose_routines(const elk_convolution_layer *layer, const elk_matrix_kernels *kernels,
                            elk_weight_layout *layout)
{
    layout->element_bytes = layout->output_bytes = elk_element_bytes(layer->dtype);
    layout->is_depthwise = !elk_is_hybrid(layer) && layer->groups == layer->input_channels &&
                           layer->groups == layer->output_channels;
    if (layer->arithmetic == ELK_WIDE) {
        choose_wide_routines(layer, kernels, layout);
    } else if (elk_is_hybrid(layer)) {
        layout->weight_dtype = ELK_INT8;
        layout->routines = kernels->hybrid;
    } else {
        layout->weight_dtype = layer->dtype;
        layout->routines = layer->dtype == ELK_FLOAT32 ? kernels->real : kernels->quantized;
    }
}

static void choose_rolling(const elk_convolution_layer *layer, elk_weight_layout *layout)
{
    const elk_axis *y = &layer->y;
    if (layout->is_depthwise && y->taps == layer->x.taps && y->taps % 2 && y->taps >= 3 &&
        y->taps <= layout->routines.most_rolled_side &&
        (y->stride == 1 || (y->stride == 2 && y->dilation == 1)))
        layout->rolling_stride = y->stride;
}

static void choose_encoding(const elk_convolution_layer *layer, elk_weight_layout *layout)
{
    const elk_panel_format *format = &layout->routines.format;
    layout->weight_sign = 1;
    if (layout->element_bytes > 1) return;

    const bool is_signed = layer->dtype == ELK_INT8;
    layout->is_widened = format->weight_bytes == 2 && !layout->is_depthwise;
    layout->flip = is_signed == format->signed_bytes ? 0 : 0x80;
    if (format->weight_bytes == 1)
        layout->weight_offset = (is_signed ? 0 : 128) - layer->weight_zero_point;

    /* A depthwise kernel needs the offset to be an int8. Negating both operands makes it one. */
    if (layout->is_depthwise && layout->weight_offset > INT8_MAX) {
        layout->flip ^= 0xff;
        layout->weight_sign = -1;
        layout->weight_offset = -INT8_MAX;
    }
    const uint8_t zero = (uint8_t)layer->input_zero_point ^ layout->flip;
    layout->staged_zero = format->signed_bytes ? (int8_t)zero : zero;
}

/* The fewest whole pixels that nearly fill whole panels, but at most `width` unless that is 0. */
static size_t depthwise_period(const elk_convolution_layer *layer, size_t width,
                               size_t panel_columns)
{
    size_t period = layer->output_channels;
    for (size_t pixels = 1; pixels != width; pixels++, period += layer->output_channels)
        if (elk_round_up(period, panel_columns) - period <= period / 32) break;
    return period;
}

static elk_status lay_out_panels(const elk_convolution_layer *layer, size_t width_hint,
                                 elk_weight_layout *layout)
{
    const elk_panel_format *format = &layout->routines.format;
    const size_t taps = layer->y.taps * layer->x.taps;
    const size_t groups = layout->is_depthwise ? 1 : layer->groups;
    size_t column_multiple = format->lanes;
    if (layout->is_depthwise) {
        layout->run_taps = layout->rolling_stride ? layer->x.taps : taps;
        layout->panel_columns = column_multiple = ELK_DEPTHWISE_VECTORS * format->lanes;
        layout->group_columns = depthwise_period(layer, width_hint, layout->panel_columns);
    } else {
        layout->run_taps = layer->x.dilation == 1 && groups == 1 ? layer->x.taps : 1;
        layout->panel_columns = format->vectors * format->lanes;
        layout->group_columns = layer->output_channels / groups;
    }
    const size_t run_weights = layout->run_taps * (layer->input_channels / layer->groups);
    layout->runs = taps / layout->run_taps;
    layout->run_steps = elk_divide_up(run_weights, ELK_STEP_BYTES / format->weight_bytes);
    layout->group_panels = elk_divide_up(layout->group_columns, layout->panel_columns);
    layout->panel_count = groups * layout->group_panels;

    const uint64_t steps = (uint64_t)layout->runs * layout->run_steps;
    const size_t header_bytes = (size_t)ELK_PANEL_STEPS * ELK_STEP_BYTES;
    const uint64_t column_bytes = header_bytes + steps * elk_column_step_bytes(format);
    const size_t padded_columns = elk_round_up(layout->group_columns, column_multiple);
    ELK_TRY(
        elk_check_convolution_size((double)groups * (double)padded_columns * (double)column_bytes,
                                   ELK_MAX_CONVOLUTION_BYTES, "packed weights"));
    layout->column_bytes = layer->borrows_weights ? header_bytes : (size_t)column_bytes;
    layout->group_bytes = padded_columns * layout->column_bytes;
    layout->packed_bytes = groups * layout->group_bytes;
    return ELK_OK;
}

elk_status elk_convolution_lay_out(const elk_convolution_layer *layer, const elk_kernels *kernels,
                                   size_t width_hint, elk_weight_layout *out_layout)
{
    *out_layout = (elk_weight_layout){0};
    choose_routines(layer, &kernels->matrix, out_layout);
    choose_rolling(layer, out_layout);
    choose_encoding(layer, out_layout);
    return lay_out_panels(layer, width_hint, out_layout);
}
