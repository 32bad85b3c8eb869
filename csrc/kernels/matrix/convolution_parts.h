/* What the files behind convolution.h and convolution_chain.h share. */
#ifndef ELK_KERNELS_MATRIX_CONVOLUTION_PARTS_H
#define ELK_KERNELS_MATRIX_CONVOLUTION_PARTS_H

#include "base/memory.h"
#include "kernels/matrix/convolution.h"

/* Sizes are multiplied as doubles until they are known to be small. */
static inline elk_status elk_check_convolution_size(double bytes, uint64_t limit, const char *what)
{
    if (bytes <= (double)limit) return ELK_OK;
    return elk_fail(ELK_UNSUPPORTED, "its %s would take %.0f bytes, and the limit is %.0f", what,
                    bytes, (double)limit);
}

/* For the types of a layer's inputs and weights. */
static inline size_t elk_element_bytes(elk_dtype dtype)
{
    return dtype == ELK_FLOAT32 ? sizeof(float) : dtype == ELK_INT16 ? sizeof(int16_t) : 1;
}

/* The inputs that one output spans. */
static inline uint64_t elk_axis_extent(const elk_axis *axis)
{
    return elk_axis_span(axis, 1);
}

/* The bytes from the start of a staged line to a pixel, counted with the padding. */
static inline size_t elk_staged_offset(const elk_convolution *plan, size_t pixel)
{
    const size_t step = plan->layout.is_depthwise ? plan->layer.x.stride : 1;
    return pixel % step * plan->phase_bytes + pixel / step * plan->pixel_bytes;
}

/* Where a panel is, in the packed weights and among its group's columns. */
typedef struct elk_panel_place {
    size_t offset, group, first, columns;
} elk_panel_place;

static inline elk_panel_place elk_convolution_panel(const elk_weight_layout *layout, size_t index)
{
    const size_t group =
        layout->panel_count > layout->group_panels ? index / layout->group_panels : 0;
    const size_t first = (index - group * layout->group_panels) * layout->panel_columns;
    return (elk_panel_place){group * layout->group_bytes + first * layout->column_bytes, group,
                             first,
                             elk_min_size(layout->group_columns - first, layout->panel_columns)};
}

/* Of one column's weights in one step. */
static inline size_t elk_column_step_bytes(const elk_panel_format *format)
{
    return format->is_compact ? ELK_STEP_BYTES / 2 : ELK_STEP_BYTES;
}

/* The layer's work, in units of the smallest task that is worth handing to a thread. */
double elk_convolution_work(const elk_convolution *plan);

/* The height of a band that suits the cache. */
size_t elk_convolution_cached_rows(const elk_convolution *plan);

/* Sizes the plan's offsets and scratch memory for bands of up to `rows`. */
elk_status elk_convolution_set_band(elk_convolution *plan, size_t rows);

/* Some rows of one image's output, by a range of panels. */
typedef struct elk_band {
    const uint8_t *image; /* the input */
    size_t image_number;
    size_t first_row, rows;
    size_t first_panel, end_panel;
    uint8_t *output;                /* of its first pixel */
    const uint32_t *output_offsets; /* see elk_product; not with a table */
} elk_band;

/* Stages line `padded` of an image, counted with the padding. If `image` is NULL, writes only the
 * line's padding. */
void elk_stage_line(const elk_convolution_call *call, const uint8_t *image, size_t padded,
                    uint8_t *staged);

/* Returns the band's input as the kernels read it: the start of `scratch`, or the image itself. */
const uint8_t *elk_stage_band(const elk_convolution_call *call, const elk_band *band,
                              uint8_t *scratch);

/* What that does for a hybrid layer. The codings follow the staged input. */
void elk_stage_hybrid_band(const elk_convolution_call *call, const elk_band *band,
                           uint8_t *scratch);

/* And for a layer that is ELK_ROUNDED_BY_IMAGE. */
void elk_stage_rounded_band(const elk_convolution_call *call, const elk_band *band,
                            uint8_t *scratch);

/* Computes a band from its staged input. These functions ignore the call's input and output. */
void elk_compute_band(const elk_convolution_call *call, const elk_band *band, const uint8_t *staged,
                      uint8_t *scratch);

#endif
