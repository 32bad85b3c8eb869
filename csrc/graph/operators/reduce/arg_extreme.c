/* ARG_MAX and ARG_MIN: the first position of the largest or smallest value along an axis. */
#include "graph/operators/numbers.h"
#include "graph/operators/parallel.h"
#include "graph/operators/reduce/reduce.h"
#include "kernels/kernels.h"

enum { POSITIONS_AT_ONCE = 256 };

/* The input, taken as (any, length, inner), is searched along the middle. */
typedef struct search {
    elk_dtype dtype, position_type;
    bool largest;
    size_t count, length, inner;
} search;

static int32_t find_float(const search *plan, const float *input)
{
    const float sign = plan->largest ? 1 : -1;
    float best = input[0] * sign;
    int32_t position = 0;
    for (size_t i = 1; i < plan->length; i++) {
        const float value = input[i * plan->inner] * sign;
        position ^= (position ^ (int32_t)i) & -(value > best); /* a branch would be mispredicted */
        best = value > best ? value : best;
    }
    return position;
}

static int32_t find_integer(const search *plan, const void *input, size_t start)
{
    int64_t best = elk_integer_at(input, plan->dtype, start);
    size_t position = 0;
    for (size_t i = 1; i < plan->length; i++) {
        const int64_t value = elk_integer_at(input, plan->dtype, start + i * plan->inner);
        if (plan->largest ? value <= best : value >= best) continue;
        best = value;
        position = i;
    }
    return (int32_t)position;
}

/* Finds some of the `wanted` results from number `first` on, and returns how many. */
static size_t find_some(const elk_run *run, size_t first, size_t wanted, int32_t *positions)
{
    const search *plan = run->parameters;
    const elk_elementwise_kernels *kernels = &run->kernels->elementwise;
    const size_t column = first % plan->inner, start = (first - column) * plan->length + column;
    if (!elk_is_8_bit(plan->dtype)) {
        positions[0] = plan->dtype == ELK_FLOAT32
                           ? find_float(plan, (const float *)run->inputs[0] + start)
                           : find_integer(plan, run->inputs[0], start);
        return 1;
    }
    const uint8_t *input = (const uint8_t *)run->inputs[0] + start;
    const uint8_t order = elk_byte_order(plan->dtype, plan->largest);
    if (plan->inner == 1) {
        kernels->find_in_rows(input, wanted, plan->length, order, positions);
        return wanted;
    }
    const size_t count = elk_min_size(wanted, plan->inner - column);
    kernels->find_in_columns(input, count, plan->length, plan->inner, order, positions);
    return count;
}

static const char *find_all(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const elk_dtype dtype = ((const search *)run->parameters)->position_type;
    void *output = run->outputs[0];
    while (first < end) {
        int32_t positions[POSITIONS_AT_ONCE];
        const size_t count =
            find_some(run, first, elk_min_size(end - first, POSITIONS_AT_ONCE), positions);
        if (dtype == ELK_INT32)
            for (size_t i = 0; i < count; i++) ((int32_t *)output)[first + i] = positions[i];
        else
            for (size_t i = 0; i < count; i++) ((int64_t *)output)[first + i] = positions[i];
        first += count;
    }
    return NULL;
}

static elk_status run_search(const elk_run *run)
{
    const search *plan = run->parameters;

    /* One vector covers many columns, so a few of them are not worth sharing. */
    const size_t cost = plan->inner > 1 && plan->count < ELK_ALIGNMENT ? 0 : plan->length;
    return elk_parallel_for(run, plan->count, cost, find_all);
}

static elk_status create_arg_extreme(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[1], ELK_TYPES_INDEX));
    return elk_expect_type(step->outputs[0], ELK_TYPES_INDEX);
}

static elk_status reshape_arg_extreme(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *output = step->outputs[0];
    int32_t listed;
    int axis;
    ELK_TRY(elk_constant_integers(step->inputs[1], 1, &listed));
    ELK_TRY(elk_expect_count(step->inputs[1], 1));
    ELK_TRY(elk_resolve_axis(listed, input->shape.rank, &axis));

    elk_shape shape = {0};
    for (int i = 0; i < input->shape.rank; i++)
        if (i != axis) shape.dims[shape.rank++] = input->shape.dims[i];
    ELK_TRY(elk_step_output(step, 0, output->dtype, &shape));
    ELK_REQUIRE(input->count > 0 || output->count == 0,
                "dimension %d of %s has no values to search", axis,
                elk_shape_text(&input->shape).text);
    const search plan = {.dtype = input->dtype,
                         .position_type = output->dtype,
                         .largest = step->op->code == ELK_OP_ARG_MAX,
                         .count = output->count,
                         .length = (size_t)input->shape.dims[axis],
                         .inner = elk_shape_product(&input->shape, axis + 1, input->shape.rank)};
    return elk_step_finish(step, run_search, &plan, sizeof plan);
}

const elk_operator_definition elk_arg_max_operator = {
    .code = ELK_OP_ARG_MAX,
    .create = create_arg_extreme,
    .reshape = reshape_arg_extreme,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .types = ELK_TYPES_NUMBER | ELK_TYPE(ELK_BOOL),
    .note = "shape operand: the axis",
    .accepts_empty = true,
};

const elk_operator_definition elk_arg_min_operator = {
    .code = ELK_OP_ARG_MIN,
    .create = create_arg_extreme,
    .reshape = reshape_arg_extreme,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .types = ELK_TYPES_NUMBER | ELK_TYPE(ELK_BOOL),
    .note = "shape operand: the axis",
    .accepts_empty = true,
};
