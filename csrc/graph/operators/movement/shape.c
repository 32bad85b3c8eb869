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

/* A double holds any float32 or int32. */
typedef struct sequence {
    elk_dtype dtype;
    double start, delta;
    size_t count;
} sequence;

static elk_status run_range(const elk_run *run)
{
    const sequence *range = run->parameters;
    double value = range->start;
    for (size_t i = 0; i < range->count; i++) {
        if (range->dtype == ELK_FLOAT32) {
            ((float *)run->outputs[0])[i] = (float)value;
            value = (float)value + (float)range->delta;
        } else {
            elk_set_integer(run->outputs[0], range->dtype, i, (int32_t)value);
            value += range->delta;
        }
    }
    return ELK_OK;
}

static elk_status read_scalar(const elk_tensor *tensor, elk_dtype dtype, double *out_value)
{
    ELK_TRY(elk_expect_constant(tensor));
    ELK_TRY(elk_expect_count(tensor, 1));
    if (dtype == ELK_FLOAT32) {
        *out_value = *(const float *)tensor->data;
        return ELK_OK;
    }
    const int64_t value = elk_integer_at(tensor->data, dtype, 0);
    ELK_SUPPORT(value >= INT32_MIN && value <= INT32_MAX, "tensor '%s' does not fit 32 bits",
                tensor->name);
    *out_value = (double)value;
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

static elk_status reshape_range(elk_step *step)
{
    sequence range = {.dtype = step->inputs[0]->dtype};
    double limit;
    ELK_TRY(read_scalar(step->inputs[0], range.dtype, &range.start));
    ELK_TRY(read_scalar(step->inputs[1], range.dtype, &limit));
    ELK_TRY(read_scalar(step->inputs[2], range.dtype, &range.delta));
    const double count = range.dtype == ELK_FLOAT32
                             ? ceilf(((float)limit - (float)range.start) / (float)range.delta)
                             : ceil((limit - range.start) / range.delta);
    ELK_REQUIRE(count >= 0 && count <= INT32_MAX, "steps of %g do not lead from %g to %g",
                range.delta, range.start, limit);
    range.count = (size_t)count;
    ELK_TRY(elk_step_output(step, 0, range.dtype, &(elk_shape){1, {(int32_t)count}}));
    return elk_step_finish(step, run_range, &range, sizeof range);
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
