/* MEAN, SUM and the REDUCE operators, over any set of axes. */
#include <float.h>

#include "graph/operators/moves.h"
#include "graph/operators/parallel.h"
#include "graph/operators/reduce/reduce.h"
#include "graph/operators/reduce/reducer.h"
#include "kernels/kernels.h"

enum { FIELD_KEEP_DIMS = 0 };

/* The list may name each axis several times, and from either end. */
enum { MAX_LISTED_AXES = 8 * ELK_MAX_RANK };

/* The unit that threads share a long row of results in. */
enum { SLICE_CHANNELS = 256 };

/* The input, taken as (outer, length, inner), is reduced along the middle. */
typedef struct reduction {
    elk_reducer reducer;
    size_t outer, length, inner;
    elk_copy gathering; /* if it has any axes, the input is first copied by it */
} reduction;

static const char *reduce_slices(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const reduction *plan = run->parameters;
    const size_t width = elk_dtype_size(plan->reducer.dtype);
    const size_t slices = elk_divide_up(plan->inner, SLICE_CHANNELS);
    const uint8_t *input = plan->gathering.rank ? run->shared_scratch : run->inputs[0];
    elk_area area = {.rows = 1, .columns = plan->length, .column_stride = plan->inner};
    for (size_t index = first; index < end; index++) {
        const size_t row = index / slices, channel = index % slices * SLICE_CHANNELS;
        area.channels = elk_min_size(SLICE_CHANNELS, plan->inner - channel);
        elk_reduce(&plan->reducer, &run->kernels->elementwise, &area,
                   input + (row * plan->length * plan->inner + channel) * width,
                   (uint8_t *)run->outputs[0] + (row * plan->inner + channel) * width);
    }
    return NULL;
}

static elk_status run_reduction(const elk_run *run)
{
    const reduction *plan = run->parameters;
    if (plan->gathering.rank)
        elk_copy_run(&plan->gathering, run->inputs[0], run->shared_scratch, run->pool);
    return elk_parallel_for(run, plan->outer * elk_divide_up(plan->inner, SLICE_CHANNELS),
                            plan->length * elk_min_size(plan->inner, SLICE_CHANNELS),
                            reduce_slices);
}

static elk_status read_axes(const elk_step *step, bool reduced[ELK_MAX_RANK])
{
    const int rank = step->inputs[0]->shape.rank;
    int32_t listed[MAX_LISTED_AXES];
    ELK_TRY(elk_constant_integers(step->inputs[1], MAX_LISTED_AXES, listed));
    for (size_t i = 0; rank > 0 && i < step->inputs[1]->count; i++) {
        int axis;
        ELK_TRY(elk_resolve_axis(listed[i], rank, &axis));
        reduced[axis] = true;
    }
    return ELK_OK;
}

/* Adds to `gathering` those axes before `end` that are reduced, or those that are not. Each comes
 * inside the last, which filled `*bytes` of the copy. Returns the product of their sizes. */
static size_t add_axes(elk_copy *gathering, const elk_shape *shape, int end, const bool *reduced,
                       bool wanted, size_t *bytes)
{
    size_t count = 1;
    for (int axis = 0; axis < end; axis++) {
        if (reduced[axis] != wanted) continue;
        const size_t from_stride = elk_shape_product(shape, axis + 1, end) * gathering->unit;
        *bytes /= (size_t)shape->dims[axis];
        elk_copy_add_axis(gathering, shape->dims[axis], (int64_t)from_stride, (int64_t)*bytes);
        count *= (size_t)shape->dims[axis];
    }
    return count;
}

/* Brings the reduced axes together. Where they are neighbours already, nothing moves. */
static void arrange(reduction *plan, const elk_tensor *input, const bool *reduced)
{
    const elk_shape *shape = &input->shape;
    int end = shape->rank;
    while (end > 0 && (!reduced[end - 1] || shape->dims[end - 1] == 1)) end--;
    plan->inner = elk_shape_product(shape, end, shape->rank);
    plan->gathering.unit = plan->inner * elk_dtype_size(input->dtype);
    size_t bytes = input->bytes;
    plan->outer = add_axes(&plan->gathering, shape, end, reduced, false, &bytes);
    plan->length = add_axes(&plan->gathering, shape, end, reduced, true, &bytes);
    elk_copy_optimize(&plan->gathering);
}

static elk_multiplier divide_multiplier(elk_multiplier factor, size_t divisor)
{
    const int shift = elk_clamp(63 - __builtin_clzll(divisor), 0, 31 + factor.exponent);
    return (elk_multiplier){(int32_t)(((uint64_t)factor.mantissa << shift) / divisor),
                            factor.exponent - shift};
}

static elk_statistic statistic_of(int32_t code)
{
    switch (code) {
    case ELK_OP_MEAN: return ELK_STATISTIC_MEAN;
    case ELK_OP_SUM: return ELK_STATISTIC_SUM;
    case ELK_OP_REDUCE_PROD: return ELK_STATISTIC_PRODUCT;
    case ELK_OP_REDUCE_MAX:
    case ELK_OP_REDUCE_ANY: return ELK_STATISTIC_MAX;
    default: return ELK_STATISTIC_MIN;
    }
}

static elk_status create_reduction(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *output = step->outputs[0];
    ELK_TRY(elk_expect_type_kept(step, 0));
    elk_reducer reducer = {.statistic = statistic_of(step->op->code), .dtype = input->dtype};
    if (elk_is_quantized(input) && reducer.statistic != ELK_STATISTIC_MAX &&
        reducer.statistic != ELK_STATISTIC_MIN) {
        ELK_TRY(elk_expect_one_scale(input));
        ELK_TRY(elk_expect_one_scale(output));
        reducer.statistic = reducer.statistic == ELK_STATISTIC_PRODUCT
                                ? ELK_STATISTIC_RESCALED_PRODUCT
                                : ELK_STATISTIC_RESCALED_SUM;
        reducer.input_zero_point = input->zero_point;
        reducer.output_zero_point = output->zero_point;
        reducer.factor = elk_multiplier_from_real((double)input->scale / output->scale);
    }
    return elk_step_keep(step, &reducer, sizeof reducer);
}

/* The bits of whichever of the two values suits the type. */
static int64_t element_of(elk_dtype dtype, float real, int64_t integer)
{
    if (dtype == ELK_FLOAT16) return elk_float_to_half(real);
    return dtype == ELK_FLOAT32 ? elk_float_bits(real) : integer;
}

/* The reference's result for no values, as an element's bits. It ignores the zero point, and
 * leaves a quantized product undefined. */
static int64_t empty_result(const elk_reducer *reducer, const elk_tensor *output)
{
    const elk_dtype dtype = reducer->dtype;
    const elk_integer_range range = elk_range_of(dtype);
    switch (reducer->statistic) {
    case ELK_STATISTIC_MAX: return element_of(dtype, -FLT_MAX, range.low);
    case ELK_STATISTIC_MIN: return element_of(dtype, FLT_MAX, range.high);
    case ELK_STATISTIC_PRODUCT: return element_of(dtype, 1, 1);
    case ELK_STATISTIC_RESCALED_PRODUCT:
        return elk_quantize_steps(1 / output->scale, output->zero_point, dtype);
    case ELK_STATISTIC_MEAN: return element_of(dtype, NAN, 0);
    default: return 0;
    }
}

static elk_status reshape_reduction(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    bool reduced[ELK_MAX_RANK] = {false};
    ELK_TRY(read_axes(step, reduced));

    const bool keep_dims = elk_table_bool(step->options, FIELD_KEEP_DIMS, false);
    elk_shape shape = {0};
    for (int axis = 0; axis < input->shape.rank; axis++)
        if (keep_dims || !reduced[axis])
            shape.dims[shape.rank++] = reduced[axis] ? 1 : input->shape.dims[axis];
    ELK_TRY(elk_step_output(step, 0, input->dtype, &shape));

    reduction plan = {.reducer = *(const elk_reducer *)step->created};
    if (input->count == 0)
        return elk_fill_output(step, empty_result(&plan.reducer, step->outputs[0]));
    arrange(&plan, input, reduced);
    if (step->op->code == ELK_OP_MEAN && plan.reducer.statistic == ELK_STATISTIC_RESCALED_SUM)
        plan.reducer.factor = divide_multiplier(plan.reducer.factor, plan.length);
    if (plan.reducer.statistic == ELK_STATISTIC_RESCALED_PRODUCT)
        plan.reducer.factor = elk_multiplier_from_real(
            input->scale / pow(step->outputs[0]->scale, 1 / (double)plan.length));
    ELK_TRY(elk_reducer_check(&plan.reducer, plan.length));
    if (plan.gathering.rank) step->shared_scratch_bytes = input->bytes;
    return elk_step_finish(step, run_reduction, &plan, sizeof plan);
}

#define REDUCTION(name, input_types)                                                               \
    {.code = ELK_OP_##name,                                                                        \
     .create = create_reduction,                                                                   \
     .reshape = reshape_reduction,                                                                 \
     .shape_operands = ELK_INPUT(1),                                                               \
     .min_inputs = 2,                                                                              \
     .types = (input_types),                                                                       \
     .note = "shape operand: the axes",                                                            \
     .accepts_empty = true}

#define NUMBER (ELK_TYPES_NUMBER | ELK_TYPE(ELK_FLOAT16))
#define BOOLEAN ELK_TYPE(ELK_BOOL)

const elk_operator_definition elk_mean_operator = REDUCTION(MEAN, NUMBER);
const elk_operator_definition elk_sum_operator = REDUCTION(SUM, NUMBER | BOOLEAN);
const elk_operator_definition elk_reduce_max_operator = REDUCTION(REDUCE_MAX, NUMBER | BOOLEAN);
const elk_operator_definition elk_reduce_min_operator = REDUCTION(REDUCE_MIN, NUMBER | BOOLEAN);
const elk_operator_definition elk_reduce_prod_operator =
    REDUCTION(REDUCE_PROD, ELK_TYPES_NUMBER | BOOLEAN);
const elk_operator_definition elk_reduce_all_operator = REDUCTION(REDUCE_ALL, BOOLEAN);
const elk_operator_definition elk_reduce_any_operator = REDUCTION(REDUCE_ANY, BOOLEAN);
