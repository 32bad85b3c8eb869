/* RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR of NHWC images. */
#include <string.h>

#include "graph/operators/families.h"
#include "graph/operators/image/argmax_pooling.h"
#include "graph/operators/numbers.h"
#include "graph/operators/operands.h"
#include "graph/operators/parallel.h"
#include "kernels/kernels.h"

/* Each is followed by the field half_pixel_centers. */
enum { BILINEAR_FIELD_ALIGN_CORNERS = 2, NEAREST_FIELD_ALIGN_CORNERS = 0 };

enum { SAMPLE_ONE = 1 << ELK_SAMPLE_BITS };

/* How one axis of the output lies on the input's. */
typedef struct stretch {
    int32_t input, output;
    bool aligns_corners, has_half_pixel_centres;
} stretch;

typedef elk_sample (*sampler)(const stretch *axis, int32_t index);

typedef struct resize {
    elk_dtype dtype;
    elk_interpolation row_shape; /* without its output stride */
    const elk_sample *rows;
    size_t batches, height, image_bytes, pixel_bytes;
    elk_items_function write_rows;
} resize;

/* 1 where the scale counts the gaps between pixels, and 0 where it counts pixels. */
static int32_t ends_left_out(const stretch *axis)
{
    return axis->aligns_corners && axis->output > 1;
}

static float real_scale(const stretch *axis)
{
    return (float)(axis->input - ends_left_out(axis)) / (float)(axis->output - ends_left_out(axis));
}

static int32_t inside(const stretch *axis, int64_t index)
{
    return elk_clamp(index, 0, axis->input - 1);
}

static elk_sample nearest_sample(const stretch *axis, int32_t index)
{
    const float position =
        ((float)index + (axis->has_half_pixel_centres ? 0.5f : 0)) * real_scale(axis);
    const float whole = axis->aligns_corners ? roundf(position) : floorf(position);
    return (elk_sample){.indices = {inside(axis, (int64_t)whole)}};
}

static elk_sample real_sample(const stretch *axis, int32_t index)
{
    const float half = axis->has_half_pixel_centres ? 0.5f : 0;
    const float position = ((float)index + half) * real_scale(axis) - half;
    const int32_t first = inside(axis, (int64_t)floorf(position));
    const float weight = position - (float)first;
    return (elk_sample){.indices = {first, inside(axis, (int64_t)ceilf(position))},
                        .weights = {1 - weight, weight}};
}

static elk_sample fixed_sample(const stretch *axis, int32_t index)
{
    const int64_t from = axis->input - ends_left_out(axis), to = axis->output - ends_left_out(axis);
    const int64_t scale = (from * SAMPLE_ONE + to / 2) / to;
    const int64_t position =
        index * scale + (axis->has_half_pixel_centres ? scale / 2 - SAMPLE_ONE / 2 : 0);
    const int32_t first = inside(axis, position / SAMPLE_ONE);
    const int32_t second = inside(axis, (position + SAMPLE_ONE - 1) / SAMPLE_ONE);
    const int32_t weight = first == second ? 0 : (int32_t)(position % SAMPLE_ONE);
    return (elk_sample){.indices = {first, second}, .fixed_weights = {SAMPLE_ONE - weight, weight}};
}

static elk_interpolate interpolation_for(elk_dtype dtype, const elk_elementwise_kernels *kernels)
{
    switch (dtype) {
    case ELK_UINT8: return kernels->interpolate_uint8;
    case ELK_INT8: return kernels->interpolate_int8;
    case ELK_INT16: return kernels->interpolate_int16;
    default: return kernels->interpolate_floats;
    }
}

static const char *interpolate_rows(const elk_run *run, size_t first, size_t end, int worker)
{
    const resize *plan = run->parameters;
    const elk_interpolate interpolate = interpolation_for(plan->dtype, &run->kernels->elementwise);
    elk_interpolation shape = plan->row_shape;
    shape.output_stride = run->output_stride;
    for (size_t row = first; row < end; row++)
        interpolate(&shape,
                    (const uint8_t *)run->inputs[0] + row / plan->height * plan->image_bytes,
                    &plan->rows[row % plan->height], elk_run_scratch(run, worker),
                    (uint8_t *)run->outputs[0] + row * shape.width * shape.output_stride);
    return NULL;
}

static const char *copy_rows(const elk_run *run, size_t first, size_t end, int worker)
{
    const resize *plan = run->parameters;
    const elk_interpolation *shape = &plan->row_shape;
    const size_t bytes = plan->pixel_bytes, input_row_bytes = shape->input_width * bytes;
    for (size_t row = first; row < end; row++) {
        const uint8_t *from = (const uint8_t *)run->inputs[0] +
                              row / plan->height * plan->image_bytes +
                              (size_t)plan->rows[row % plan->height].indices[0] * input_row_bytes;
        if (run->output_table) {
            uint8_t *translated = elk_run_scratch(run, worker);
            run->kernels->elementwise.lookup(from, translated, input_row_bytes, run->output_table);
            from = translated;
        }
        uint8_t *to = (uint8_t *)run->outputs[0] + row * shape->width * run->output_stride;
        for (size_t x = 0; x < shape->width; x++, to += run->output_stride)
            memcpy(to, from + (size_t)shape->columns[x].indices[0] * bytes, bytes);
    }
    return NULL;
}

static elk_status run_resize(const elk_run *run)
{
    const resize *plan = run->parameters;
    return elk_parallel_for(run, plan->batches * plan->height,
                            plan->row_shape.width * plan->row_shape.channels, plan->write_rows);
}

static const elk_sample *make_samples(elk_step *step, sampler sample, stretch axis, int dimension)
{
    axis.input = step->inputs[0]->shape.dims[dimension];
    axis.output = step->outputs[0]->shape.dims[dimension];
    elk_sample *samples = elk_step_allocate(step, (size_t)axis.output, sizeof *samples);
    for (int32_t i = 0; samples && i < axis.output; i++) samples[i] = sample(&axis, i);
    return samples;
}

static elk_status shape_output(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *size = step->inputs[1];
    ELK_TRY(elk_expect_rank(input, 4, 4));
    ELK_REQUIRE(size->count == 2, "tensor '%s' has %zu values, and must have a height and a width",
                size->name, size->count);
    elk_shape shape = input->shape;
    ELK_TRY(elk_constant_integers(size, 2, &shape.dims[1]));
    ELK_REQUIRE(shape.dims[1] > 0 && shape.dims[2] > 0,
                "the new size is %d by %d, and must be positive", shape.dims[1], shape.dims[2]);
    ELK_REQUIRE(elk_shape_product(&input->shape, 1, 3) > 0, "the image %s has no pixels to resize",
                elk_shape_text(&input->shape).text);
    return elk_step_output(step, 0, input->dtype, &shape);
}

static stretch read_flags(const elk_step *step, int field)
{
    return (stretch){.aligns_corners = elk_table_bool(step->options, field, false),
                     .has_half_pixel_centres = elk_table_bool(step->options, field + 1, false)};
}

static elk_status finish(elk_step *step, stretch flags, sampler sample,
                         elk_items_function write_rows)
{
    const elk_tensor *input = step->inputs[0];
    const int32_t *from = input->shape.dims, *to = step->outputs[0]->shape.dims;
    const resize plan = {.dtype = input->dtype,
                         .row_shape = {.columns = make_samples(step, sample, flags, 2),
                                       .input_width = (size_t)from[2],
                                       .width = (size_t)to[2],
                                       .channels = (size_t)from[3]},
                         .rows = make_samples(step, sample, flags, 1),
                         .batches = (size_t)from[0],
                         .height = (size_t)to[1],
                         .image_bytes =
                             elk_shape_product(&input->shape, 1, 4) * elk_dtype_size(input->dtype),
                         .pixel_bytes = (size_t)from[3] * elk_dtype_size(input->dtype),
                         .write_rows = write_rows};
    if (!plan.rows || !plan.row_shape.columns) return elk_out_of_memory();
    step->accepts_output_stride = true;
    return elk_step_finish(step, run_resize, &plan, sizeof plan);
}

static elk_status create_resize_bilinear(elk_step *step)
{
    const stretch flags = read_flags(step, BILINEAR_FIELD_ALIGN_CORNERS);
    ELK_REQUIRE(!flags.aligns_corners || !flags.has_half_pixel_centres,
                "align_corners and half_pixel_centers are both set, and at most one may be");
    return elk_expect_type_kept(step, 0);
}

static elk_status reshape_resize_bilinear(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    const stretch flags = read_flags(step, BILINEAR_FIELD_ALIGN_CORNERS);
    ELK_TRY(shape_output(step));
    step->worker_scratch_bytes = 2 * elk_shape_product(&input->shape, 2, 4) * sizeof(float);
    const bool is_fixed = input->dtype == ELK_INT8 || input->dtype == ELK_INT16;
    return finish(step, flags, is_fixed ? fixed_sample : real_sample, interpolate_rows);
}

static elk_status reshape_resize_nearest(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(shape_output(step));
    if (elk_is_8_bit(input->dtype)) {
        step->accepts_output_table = true;
        step->worker_scratch_bytes = elk_shape_product(&input->shape, 2, 4);
    }
    return finish(step, read_flags(step, NEAREST_FIELD_ALIGN_CORNERS), nearest_sample, copy_rows);
}

static const elk_operator_definition resize_bilinear_operator = {
    .code = ELK_OP_RESIZE_BILINEAR,
    .create = create_resize_bilinear,
    .reshape = reshape_resize_bilinear,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .types = ELK_TYPE(ELK_FLOAT32) | ELK_TYPES_QUANTIZED,
    .note = "shape operand: the size",
    .accepts_empty = true,
};

static const elk_operator_definition resize_nearest_neighbor_operator = {
    .code = ELK_OP_RESIZE_NEAREST_NEIGHBOR,
    .create = elk_create_type_kept,
    .reshape = reshape_resize_nearest,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .note = "shape operand: the size",
    .accepts_empty = true,
};

const elk_operator_definition *const elk_image_operators[] = {
    &resize_bilinear_operator,
    &resize_nearest_neighbor_operator,
    &elk_argmax_pooling_operator,
    &elk_unpooling_operator,
    NULL,
};
