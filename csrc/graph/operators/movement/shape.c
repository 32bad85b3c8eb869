/* SHAPE, RANK, BROADCAST_ARGS and RANGE, whose results are known once the shapes are. */
#include <math.h>

#include "graph/operators/movement/movement.h"
#include "graph/operators/numbers.h"

typedef struct integer_list {
    elk_dtype dtype;
    elk_shape values;
} integer_list;

static elk_status run_list(const elk_run *run)
{
    const integer_list *list = run->parameters;
    for (int i = 0; i < list->values.rank; i++)
        elk_set_integer(run->outputs[0], list->dtype, (size_t)i, list->values.dims[i]);
    return ELK_OK;
}

static elk_status create_list(elk_step *step)
{
    return elk_expect_type(step->outputs[0], ELK_TYPES_INDEX);
}

static elk_status give_list(elk_step *step, const elk_shape *shape, const elk_shape *values)
{
    const integer_list list = {step->outputs[0]->dtype, *values};
    ELK_TRY(elk_step_output(step, 0, list.dtype, shape));
    step->packed_inputs = ELK_INPUT(0) | step->shape_operands;
    return elk_step_finish(step, run_list, &list, sizeof list);
}

static elk_status reshape_shape(elk_step *step)
{
    const elk_shape *shape = &step->inputs[0]->shape;
    return give_list(step, &(elk_shape){1, {shape->rank}}, shape);
}

static elk_status reshape_rank(elk_step *step)
{
    return give_list(step, &(elk_shape){0}, &(elk_shape){1, {step->inputs[0]->shape.rank}});
}

static elk_status create_broadcast_args(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[1], ELK_TYPES_INDEX));
    return create_list(step);
}

static elk_status reshape_broadcast_args(elk_step *step)
{
    elk_shape a, b, shape;
    ELK_TRY(elk_constant_shape(step->inputs[0], &a));
    ELK_TRY(elk_constant_shape(step->inputs[1], &b));
    ELK_TRY(elk_broadcast_shapes(&a, &b, &shape));
    return give_list(step, &(elk_shape){1, {shape.rank}}, &shape);
}

typedef struct real_range {
    float start, delta;
    size_t count;
} real_range;

/* Unsigned, so that no step between two int64 values overflows. */
typedef struct integer_range {
    elk_dtype dtype;
    uint64_t start, delta;
    size_t count;
} integer_range;

/* Adds up the steps, with the rounding that this gives in the reference. */
static elk_status run_real_range(const elk_run *run)
{
    const real_range *range = run->parameters;
    float *output = run->outputs[0], value = range->start;
    for (size_t i = 0; i < range->count; i++) {
        output[i] = value;
        value += range->delta;
    }
    return ELK_OK;
}

static elk_status run_integer_range(const elk_run *run)
{
    const integer_range range = *(const integer_range *)run->parameters;
    for (size_t i = 0; i < range.count; i++)
        elk_set_integer(run->outputs[0], range.dtype, i, (int64_t)(range.start + i * range.delta));
    return ELK_OK;
}

static elk_status create_range(elk_step *step)
{
    const elk_dtype dtype = step->inputs[0]->dtype;
    for (size_t i = 1; i < step->input_count; i++)
        ELK_REQUIRE(step->inputs[i]->dtype == dtype, "tensor '%s' must be one %s",
                    step->inputs[i]->name, elk_dtype_name(dtype));
    return elk_expect_output(step, 0, dtype);
}

static elk_status plan_real_range(elk_step *step)
{
    const float start = *(const float *)step->inputs[0]->data,
                limit = *(const float *)step->inputs[1]->data,
                delta = *(const float *)step->inputs[2]->data;
    const double count = ceilf((limit - start) / delta);
    ELK_REQUIRE(count >= 0 && count <= INT32_MAX, "steps of %g do not lead from %g to %g",
                (double)delta, (double)start, (double)limit);
    ELK_TRY(elk_step_output(step, 0, ELK_FLOAT32, &(elk_shape){1, {(int32_t)count}}));
    const real_range range = {start, delta, (size_t)count};
    return elk_step_finish(step, run_real_range, &range, sizeof range);
}

static uint64_t distance(int64_t a, int64_t b)
{
    return a < b ? (uint64_t)b - (uint64_t)a : (uint64_t)a - (uint64_t)b;
}

static elk_status plan_integer_range(elk_step *step)
{
    const elk_dtype dtype = step->inputs[0]->dtype;
    const int64_t start = elk_integer_at(step->inputs[0]->data, dtype, 0),
                  limit = elk_integer_at(step->inputs[1]->data, dtype, 0),
                  delta = elk_integer_at(step->inputs[2]->data, dtype, 0);
    const uint64_t span = distance(start, limit), stride = distance(delta, 0);
    const bool approaches = delta > 0 ? start < limit : start > limit;
    const uint64_t count = approaches && stride ? (span - 1) / stride + 1 : 0;
    ELK_REQUIRE(approaches ? count > 0 && count <= INT32_MAX : span < stride,
                "steps of %lld do not lead from %lld to %lld", (long long)delta, (long long)start,
                (long long)limit);
    ELK_TRY(elk_step_output(step, 0, dtype, &(elk_shape){1, {(int32_t)count}}));
    const integer_range range = {dtype, (uint64_t)start, (uint64_t)delta, (size_t)count};
    return elk_step_finish(step, run_integer_range, &range, sizeof range);
}

static elk_status reshape_range(elk_step *step)
{
    for (size_t i = 0; i < step->input_count; i++) {
        ELK_TRY(elk_expect_constant(step->inputs[i]));
        ELK_TRY(elk_expect_count(step->inputs[i], 1));
    }
    return step->inputs[0]->dtype == ELK_FLOAT32 ? plan_real_range(step) : plan_integer_range(step);
}

const elk_operator_definition elk_shape_operator = {
    .code = ELK_OP_SHAPE,
    .create = create_list,
    .reshape = reshape_shape,
    .reads_only_shapes = true,
    .min_inputs = 1,
    .types = ELK_TYPES_ALL,
    .note = "costs nothing in a run",
    .accepts_empty = true,
};

const elk_operator_definition elk_rank_operator = {
    .code = ELK_OP_RANK,
    .create = create_list,
    .reshape = reshape_rank,
    .reads_only_shapes = true,
    .min_inputs = 1,
    .types = ELK_TYPES_ALL,
    .note = "costs nothing in a run",
    .accepts_empty = true,
};

const elk_operator_definition elk_broadcast_args_operator = {
    .code = ELK_OP_BROADCAST_ARGS,
    .create = create_broadcast_args,
    .reshape = reshape_broadcast_args,
    .shape_operands = ELK_INPUT(0) | ELK_INPUT(1),
    .min_inputs = 2,
    .types = ELK_TYPES_INDEX,
    .note = "shape operands: both inputs",
    .accepts_empty = true,
};

const elk_operator_definition elk_range_operator = {
    .code = ELK_OP_RANGE,
    .create = create_range,
    .reshape = reshape_range,
    .shape_operands = ELK_INPUT(0) | ELK_INPUT(1) | ELK_INPUT(2),
    .min_inputs = 3,
    .types = ELK_TYPES_INDEX | ELK_TYPE(ELK_FLOAT32),
    .note = "shape operands: all inputs",
};
