/* Packs quantized matrices into the panels of kernels/narrow/narrow.h. */
#include "graph/operators/narrow/packing.h"

#include <float.h>

#include "graph/operators/narrow/blocks.h"
#include "graph/operators/weights.h"
#include "kernels/kernels.h"

enum { DIGIT_BITS = 4, FLOAT_MANTISSA_BITS = 23 };

static uint32_t low_bits(size_t count)
{
    return (uint32_t)((UINT64_C(1) << count) - 1);
}

/* One digit of `count` weights from number `first`, as they are stored, and with the first in the
 * lowest bits. */
static uint32_t read_digits(const elk_narrow_weights *w, const void *values, size_t first,
                            size_t count, size_t digit)
{
    const size_t bits = w->format.bits;
    const uint8_t *packed = w->tensor.narrow_data;
    uint64_t word = 0;
    if (packed && w->depth_stride == 1) {
        memcpy(&word, packed + first * bits / 8, sizeof word);
        return (uint32_t)(word >> first * bits % 8);
    }
    for (size_t i = 0, at = first; i < count; i++, at += w->depth_stride) {
        const uint64_t value =
            packed ? (uint64_t)packed[at * bits / 8] >> at * bits % 8
                   : (uint64_t)elk_integer_at(values, w->tensor.dtype, at) >> digit * DIGIT_BITS;
        word |= (value & low_bits(bits)) << i * bits;
    }
    return (uint32_t)word;
}

/* Exchanges the bits of `mask` with those `distance` above them. */
static uint32_t swap_bits(uint32_t word, uint32_t mask, int distance)
{
    const uint32_t different = (word ^ word >> distance) & mask;
    return word ^ different ^ different << distance;
}

/* Deals the weights out to the four bytes in turn. */
static uint32_t as_step(uint32_t word, size_t bits)
{
    return bits == 4 ? swap_bits(swap_bits(word, 0x0000FF00, 8), 0x00F000F0, 4)
                     : swap_bits(swap_bits(word, 0x00CC00CC, 6), 0x0000F0F0, 12);
}

static uint32_t sum_of_digits(uint32_t word, size_t bits)
{
    if (bits == 2) word = (word & 0x33333333) + (word >> 2 & 0x33333333);
    return ((word & 0x0F0F0F0F) + (word >> 4 & 0x0F0F0F0F)) * 0x01010101 >> 24;
}

/* Writes one column's steps of one block, and returns the sum of the digits that they stand for. */
static int32_t pack_steps(const elk_narrow_weights *w, const void *values, size_t first,
                          size_t length, size_t digit, uint8_t *steps)
{
    const size_t bits = w->format.bits, per_step = elk_narrow_step_weights(&w->format);
    const int32_t offset = elk_digit_offset(w, digit);
    const uint32_t signs = !offset ? 0 : bits == 4 ? 0x88888888 : 0xAAAAAAAA;
    int32_t sum = -offset * (int32_t)length;
    for (size_t done = 0; done < length; done += per_step) {
        const size_t count = elk_min_size(per_step, length - done);
        const uint32_t stored =
            read_digits(w, values, first + done * w->depth_stride, count, digit);
        const uint32_t word = (stored ^ signs) & low_bits(count * bits), step = as_step(word, bits);
        memcpy(steps, &step, sizeof step);
        steps += w->panel_columns * sizeof step;
        sum += (int32_t)sum_of_digits(word, bits);
    }
    return sum;
}

static void pack_header(const elk_narrow_weights *w, size_t lane, float scale, float zero_point,
                        uint8_t *header, uint8_t *steps)
{
    const elk_narrow_format *format = &w->format;
    if (format->has_short_scales)
        ((uint16_t *)header)[lane] =
            (uint16_t)((elk_float_bits(scale) - format->scale_base) >> ELK_SHORT_SCALE_SHIFT);
    else
        ((float *)header)[lane] = scale;
    if (format->has_zero_points) ((float *)steps - w->panel_columns)[lane] = zero_point;
}

/* `first` is the number of the column's first weight, and `lane` its place in the panel. */
static void pack_column(const elk_narrow_weights *w, const void *values, size_t first, size_t lane,
                        uint8_t *panel)
{
    const elk_block_table *scales = &w->blocks.scales, *zero_points = &w->blocks.zero_points;
    size_t scale_at = elk_block_index(&w->blocks, scales, first);
    size_t zero_at = elk_block_index(&w->blocks, zero_points, first);
    const size_t own_length = w->blocks.sizes[w->depth_axis];
    uint8_t *header = panel + w->panel_columns * ELK_WEIGHT_SUM_BYTES;
    double total = 0;
    for (size_t done = 0, own_end = own_length; done < w->depth; done += w->block_length) {
        if (done == own_end) {
            own_end += own_length;
            scale_at += scales->strides[w->depth_axis];
            zero_at += zero_points->strides[w->depth_axis];
        }
        const size_t length = elk_min_size(w->block_length, w->depth - done);
        float scale = elk_block_number(scales, scale_at);
        float zero = w->format.has_zero_points ? elk_block_number(zero_points, zero_at) : 0;
        for (size_t digit = 0; digit < w->digits; digit++) {
            uint8_t *steps = header + w->panel_columns * elk_narrow_header_bytes(&w->format);
            const int32_t sum = pack_steps(w, values, first + done * w->depth_stride, length, digit,
                                           steps + lane * sizeof(uint32_t));
            pack_header(w, lane, scale, zero, header, steps);
            total += scale * (sum - (double)zero * (double)length);
            header = steps + w->format.block_steps * w->panel_columns * sizeof(uint32_t);
            scale *= 1 << DIGIT_BITS;
            zero = 0;
        }
    }
    float *sums = (float *)panel;
    sums[lane] = (float)total;
    sums[w->panel_columns + lane] = (float)(total - sums[lane]);
}

void elk_narrow_pack(const elk_narrow_weights *w, const void *values, size_t matrix,
                     uint8_t *out_packed)
{
    for (size_t column = 0; column < w->columns; column++)
        pack_column(w, values, matrix * w->columns * w->depth + column * w->column_stride,
                    column % w->panel_columns,
                    out_packed + column / w->panel_columns * w->panel_bytes);
}

/* Scales that came from 16-bit floats nearly always fit in 16 bits again, with no loss. */
static elk_status choose_scale_format(elk_narrow_weights *w)
{
    uint32_t lowest = UINT32_MAX, highest = 0, any = 0;
    for (size_t i = 0; i < w->blocks.scales.count; i++) {
        const float scale = elk_block_number(&w->blocks.scales, i);
        ELK_REQUIRE(isfinite(scale), "the weights '%s' have the scale %g", w->tensor.name, scale);
        const uint32_t bits = elk_float_bits(scale);
        lowest = bits < lowest ? bits : lowest;
        highest = bits > highest ? bits : highest;
        any |= bits;
    }
    const uint64_t top = highest + ((uint64_t)(w->digits - 1) * DIGIT_BITS << FLOAT_MANTISSA_BITS);
    w->format.scale_base = lowest;
    w->format.has_short_scales =
        !(any & low_bits(ELK_SHORT_SCALE_SHIFT)) && lowest >= elk_float_bits(FLT_MIN) &&
        top <= elk_float_bits(FLT_MAX) && (top - lowest) >> ELK_SHORT_SCALE_SHIFT <= UINT16_MAX;
    return ELK_OK;
}

static elk_status find_zero_points(elk_narrow_weights *w)
{
    for (size_t i = 0; i < w->blocks.zero_points.count; i++) {
        const float zero = elk_block_number(&w->blocks.zero_points, i);
        ELK_REQUIRE(isfinite(zero), "the weights '%s' have the zero point %g", w->tensor.name,
                    zero);
        w->format.has_zero_points |= zero != 0;
    }
    return ELK_OK;
}

static elk_status lay_out(const elk_step *step, size_t longest_block, elk_narrow_weights *w)
{
    const elk_tensor *tensor = &w->tensor;
    const int last = tensor->shape.rank - 1, column_axis = 2 * last - 1 - w->depth_axis;
    w->columns = (size_t)tensor->shape.dims[column_axis];
    w->depth = (size_t)tensor->shape.dims[w->depth_axis];
    w->column_stride = column_axis == last ? 1 : w->depth;
    w->depth_stride = column_axis == last ? w->columns : 1;
    w->block_length = longest_block ? longest_block : w->blocks.sizes[w->depth_axis];
    ELK_SUPPORT(w->block_length <= ELK_MAX_BLOCK_WEIGHTS,
                "the weights '%s' have blocks of %zu, and the limit is %d", tensor->name,
                w->block_length, ELK_MAX_BLOCK_WEIGHTS);
    w->digits = tensor->narrow_data ? 1 : elk_dtype_size(tensor->dtype) * 8 / DIGIT_BITS;

    elk_narrow_format *format = &w->format;
    format->bits = tensor->narrow_data ? tensor->narrow_bits : DIGIT_BITS;
    format->blocks = elk_divide_up(w->depth, w->block_length) * w->digits;
    format->block_steps = elk_divide_up(w->block_length, elk_narrow_step_weights(format));
    ELK_TRY(choose_scale_format(w));
    ELK_TRY(find_zero_points(w));

    w->panel_columns = step->kernels->narrow.panel_columns;
    const uint64_t block_bytes =
        elk_narrow_header_bytes(format) + format->block_steps * sizeof(uint32_t);
    const uint64_t column_bytes = ELK_WEIGHT_SUM_BYTES + format->blocks * block_bytes;
    const uint64_t bytes = column_bytes * elk_round_up(w->columns, w->panel_columns);
    ELK_SUPPORT(bytes <= ELK_MAX_GRAPH_BYTES,
                "its packed weights would take more than the limit of %zu bytes",
                ELK_MAX_GRAPH_BYTES);
    w->panel_bytes = (size_t)column_bytes * w->panel_columns;
    w->matrix_bytes = (size_t)bytes;
    return ELK_OK;
}

/* The key holds all that the layout and the packed bytes depend on. `part` tells those two apart.
 */
static void *share(elk_step *step, const elk_narrow_weights *w, size_t longest_block, int part,
                   size_t bytes, bool *out_is_new)
{
    enum { FIXED_WORDS = 12, AXIS_WORDS = 4 };
    const elk_blocks *blocks = &w->blocks;
    const bool has_tables = w->tensor.blocks;
    uint64_t key[FIXED_WORDS + AXIS_WORDS * ELK_MAX_RANK] = {
        ELK_SHARED_NARROW,
        (uint64_t)part,
        w->tensor.constant_id,
        w->tensor.dtype,
        w->tensor.narrow_data ? w->tensor.narrow_bits : 0,
        (uint64_t)w->depth_axis,
        longest_block,
        has_tables ? (uintptr_t)blocks->scales.data : 0,
        blocks->scales.dtype,
        has_tables ? (uintptr_t)blocks->zero_points.data : 0,
        blocks->zero_points.dtype,
        (uint64_t)blocks->shape.rank,
    };
    size_t length = FIXED_WORDS;
    for (int axis = 0; axis < blocks->shape.rank; axis++) {
        key[length++] = (uint64_t)blocks->shape.dims[axis];
        key[length++] = blocks->sizes[axis];
        key[length++] = blocks->scales.strides[axis];
        key[length++] = blocks->zero_points.strides[axis];
    }
    return elk_share_weights(step, &w->tensor, key, length, bytes, out_is_new);
}

elk_status elk_narrow_weights_create(elk_step *step, const elk_tensor *tensor, int depth_axis,
                                     size_t longest_block, const elk_narrow_weights **out_weights)
{
    const elk_narrow_weights wanted = {
        .tensor = *tensor, .blocks = elk_blocks_of(tensor), .depth_axis = depth_axis};
    bool is_new;
    elk_narrow_weights *w = share(step, &wanted, longest_block, 0, sizeof *w, &is_new);
    if (!w) return elk_out_of_memory();
    *out_weights = w;
    if (!is_new) return ELK_OK;
    *w = wanted;
    ELK_TRY(lay_out(step, longest_block, w));
    if (!tensor->constant_id) return ELK_OK;

    const size_t matrices = tensor->count / (w->columns * w->depth);
    const uint64_t bytes = (uint64_t)matrices * w->matrix_bytes;
    uint8_t *packed =
        share(step, w, longest_block, 1, bytes < SIZE_MAX ? bytes : SIZE_MAX, &is_new);
    if (!packed) return elk_out_of_memory();
    for (size_t i = 0; i < matrices; i++)
        elk_narrow_pack(w, tensor->data, i, packed + i * w->matrix_bytes);
    w->packed = packed;
    return ELK_OK;
}
