/* RFFT2D: the Fourier transform of the last two axes, which are first cropped or padded with zeros.
 * The converter writes a transform of one axis as one with a height of 1. */
#include "graph/operators/parallel.h"
#include "graph/operators/signal/signal.h"

enum { INPUT_LENGTHS = 1, MAX_HEIGHT = 1 << 20 };

typedef struct transform {
    elk_fft across, down;
    size_t images, input_height, input_width, bins;

    /* A lone row may be very long, so it gets one scratch area and not one for each thread. */
    bool is_one_row;
} transform;

elk_status elk_step_fft(elk_step *step, int32_t length, elk_fft *out_fft)
{
    ELK_SUPPORT(length > 0 && (length & (length - 1)) == 0,
                "the transform's length is %d, and must be a power of two", length);
    ELK_SUPPORT(length <= ELK_MAX_FFT_LENGTH, "the transform's length is %d, and the limit is %d",
                length, ELK_MAX_FFT_LENGTH);
    double *table = elk_step_allocate(step, elk_fft_padded_length((size_t)length), sizeof *table);
    if (!table) return elk_out_of_memory();
    *out_fft = elk_fft_init((size_t)length, table);
    return ELK_OK;
}

static const char *transform_rows(const elk_run *run, size_t first, size_t end, int worker)
{
    const transform *plan = run->parameters;
    void *scratch = plan->is_one_row ? run->shared_scratch : elk_run_scratch(run, worker);
    const size_t count = elk_min_size(plan->input_width, plan->across.length);
    for (size_t i = first; i < end; i++) {
        const size_t image = i / plan->down.length, row = i % plan->down.length;
        float *bins = (float *)run->outputs[0] + 2 * i * plan->bins;
        if (row >= plan->input_height || count == 0) {
            memset(bins, 0, 2 * plan->bins * sizeof *bins);
            continue;
        }
        const float *samples =
            (const float *)run->inputs[0] + (image * plan->input_height + row) * plan->input_width;
        run->kernels->signal.real_fft(&plan->across, samples, NULL, count, bins, scratch);
    }
    return NULL;
}

static size_t strip_count(const transform *plan)
{
    return elk_divide_up(plan->bins, ELK_FFT_STRIP);
}

static const char *transform_strips(const elk_run *run, size_t first, size_t end, int worker)
{
    const transform *plan = run->parameters;
    for (size_t i = first; i < end; i++) {
        const size_t image = i / strip_count(plan), column = i % strip_count(plan) * ELK_FFT_STRIP;
        run->kernels->signal.column_fft(&plan->down,
                                        (float *)run->outputs[0] +
                                            2 * (image * plan->down.length * plan->bins + column),
                                        elk_min_size(plan->bins - column, ELK_FFT_STRIP),
                                        2 * plan->bins, elk_run_scratch(run, worker));
    }
    return NULL;
}

/* The corners of the spectrum are real. LiteRT gives them an imaginary part of -0, and that sign
 * decides whether a phase from ATAN2 is pi or -pi. */
static void sign_real_bins(const transform *plan, float *output)
{
    const size_t row_floats = 2 * plan->bins, height = plan->down.length;
    for (size_t image = 0; image < plan->images; image++) {
        float *top = output + image * height * row_floats, *middle = top + height / 2 * row_floats;
        top[1] = top[row_floats - 1] = middle[1] = middle[row_floats - 1] = -0.0f;
    }
}

static elk_status run_transform(const elk_run *run)
{
    const transform *plan = run->parameters;
    ELK_TRY(elk_parallel_for(run, plan->images * plan->down.length, elk_fft_work(&plan->across),
                             transform_rows));
    if (plan->down.length > 1)
        ELK_TRY(elk_parallel_for(run, plan->images * strip_count(plan),
                                 ELK_FFT_STRIP * elk_fft_work(&plan->down), transform_strips));
    sign_real_bins(plan, run->outputs[0]);
    return ELK_OK;
}

static elk_status create_transform(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[INPUT_LENGTHS], ELK_TYPE(ELK_INT32)));
    return elk_expect_output(step, 0, ELK_COMPLEX64);
}

static void declare_costs(elk_step *step, const transform *plan)
{
    const size_t row_scratch = elk_real_fft_scratch_bytes(plan->across.length);
    step->multiply_adds = (uint64_t)plan->images * plan->down.length * elk_fft_work(&plan->across);
    if (plan->is_one_row)
        step->shared_scratch_bytes = row_scratch;
    else
        step->worker_scratch_bytes = row_scratch;
    if (plan->down.length == 1) return;
    step->multiply_adds += (uint64_t)2 * plan->images * plan->bins * elk_fft_work(&plan->down);
    step->worker_scratch_bytes =
        elk_max_size(row_scratch, elk_column_fft_scratch_bytes(plan->down.length));
}

static elk_status reshape_transform(elk_step *step)
{
    ELK_TRY(elk_expect_rank(step->inputs[0], 2, ELK_MAX_RANK));
    int32_t lengths[2];
    ELK_TRY(elk_constant_list(step->inputs[INPUT_LENGTHS], 2, lengths));
    ELK_SUPPORT(lengths[0] <= MAX_HEIGHT, "the transform's height is %d, and the limit is %d",
                lengths[0], MAX_HEIGHT);
    elk_shape shape = step->inputs[0]->shape;
    int32_t *sides = shape.dims + shape.rank - 2;
    transform plan = {.input_height = (size_t)sides[0], .input_width = (size_t)sides[1]};
    ELK_TRY(elk_step_fft(step, lengths[0], &plan.down));
    ELK_TRY(elk_step_fft(step, lengths[1], &plan.across));
    sides[0] = lengths[0];
    sides[1] = lengths[1] / 2 + 1;
    ELK_TRY(elk_step_output(step, 0, ELK_COMPLEX64, &shape));
    plan.images = elk_shape_product(&shape, 0, shape.rank - 2);
    plan.bins = (size_t)sides[1];
    plan.is_one_row = plan.images * plan.down.length == 1;
    declare_costs(step, &plan);
    return elk_step_finish(step, run_transform, &plan, sizeof plan);
}

const elk_operator_definition elk_rfft_operator = {
    .code = ELK_OP_RFFT2D,
    .create = create_transform,
    .reshape = reshape_transform,
    .shape_operands = ELK_INPUT(INPUT_LENGTHS),
    .min_inputs = 2,
    .types = ELK_TYPE(ELK_FLOAT32),
    .note = "shape operand: the lengths, which are powers of two",
    .accepts_empty = true,
};
