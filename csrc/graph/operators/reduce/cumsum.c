/* CUMSUM: running sums along an axis. Integers wrap around. */
#include <string.h>

#include "graph/operators/numbers.h"
#include "graph/operators/reduce/reduce.h"

enum { FIELD_EXCLUSIVE, FIELD_REVERSE };

typedef struct running_sum {
    elk_dtype dtype, axis_type;
    elk_shape shape;
    bool is_exclusive, is_reversed;
} running_sum;

/* The tensor is taken as (outer, length, inner), and the sums run along `length`. */
static elk_status run_running_sum(const elk_run *run)
{
    const running_sum *plan = run->parameters;
    const elk_shape *shape = &plan->shape;
    int axis;
    ELK_TRY(elk_run_axis(run->inputs[1], plan->axis_type, 0, shape->rank, &axis));
    const size_t outer_count = elk_shape_product(shape, 0, axis),
                 length = (size_t)shape->dims[axis];
    const size_t inner = elk_shape_product(shape, axis + 1, shape->rank);
    const size_t bytes = inner * elk_dtype_size(plan->dtype);
    for (size_t outer = 0; outer < outer_count; outer++) {
        const uint8_t *input = (const uint8_t *)run->inputs[0] + outer * length * bytes;
        uint8_t *output = (uint8_t *)run->outputs[0] + outer * length * bytes;
        size_t last = plan->is_reversed ? (length - 1) * bytes : 0;
        if (plan->is_exclusive)
            memset(output + last, 0, bytes);
        else
            memcpy(output + last, input + last, bytes);
        for (size_t i = 1; i < length; i++) {
            const size_t next = plan->is_reversed ? last - bytes : last + bytes;
            elk_add_values(plan->dtype, output + last, input + (plan->is_exclusive ? last : next),
                           output + next, inner);
            last = next;
        }
    }
    return ELK_OK;
}

static elk_status create_cumsum(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[1], ELK_TYPES_INDEX));
    return elk_expect_type_kept(step, 0);
}

static elk_status reshape_cumsum(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *axis = step->inputs[1];
    int checked;
    ELK_TRY(axis->data ? elk_constant_axis(axis, input->shape.rank, &checked)
                       : elk_expect_count(axis, 1));
    ELK_TRY(elk_step_output(step, 0, input->dtype, &input->shape));
    const running_sum plan = {
        .dtype = input->dtype,
        .axis_type = axis->dtype,
        .shape = input->shape,
        .is_exclusive = elk_table_bool(step->options, FIELD_EXCLUSIVE, false),
        .is_reversed = elk_table_bool(step->options, FIELD_REVERSE, false),
    };
    return elk_step_finish(step, run_running_sum, &plan, sizeof plan);
}

const elk_operator_definition elk_cumsum_operator = {
    .code = ELK_OP_CUMSUM,
    .create = create_cumsum,
    .reshape = reshape_cumsum,
    .min_inputs = 2,
    .types = ELK_TYPE(ELK_FLOAT32) | ELK_TYPES_INDEX,
    .accepts_empty = true,
};
