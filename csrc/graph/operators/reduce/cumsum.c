/* CUMSUM: running sums along an axis. Integers wrap around. */
#include <string.h>

#include "graph/operators/numbers.h"
#include "graph/operators/reduce/reduce.h"

enum { FIELD_EXCLUSIVE, FIELD_REVERSE };

/* The tensor is (outer, length, inner), and the sums run along `length`. */
typedef struct running_sum {
    elk_dtype dtype;
    size_t outer, length, inner;
    bool is_exclusive, is_reversed;
} running_sum;

static elk_status run_running_sum(const elk_run *run)
{
    const running_sum *plan = run->parameters;
    const size_t bytes = plan->inner * elk_dtype_size(plan->dtype);
    for (size_t outer = 0; outer < plan->outer; outer++) {
        const uint8_t *input = (const uint8_t *)run->inputs[0] + outer * plan->length * bytes;
        uint8_t *output = (uint8_t *)run->outputs[0] + outer * plan->length * bytes;
        size_t last = plan->is_reversed ? (plan->length - 1) * bytes : 0;
        if (plan->is_exclusive)
            memset(output + last, 0, bytes);
        else
            memcpy(output + last, input + last, bytes);
        for (size_t i = 1; i < plan->length; i++) {
            const size_t next = plan->is_reversed ? last - bytes : last + bytes;
            elk_add_values(plan->dtype, output + last, input + (plan->is_exclusive ? last : next),
                           output + next, plan->inner);
            last = next;
        }
    }
    return ELK_OK;
}

static elk_status reshape_cumsum(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    const elk_shape *shape = &input->shape;
    int32_t given;
    int axis;
    ELK_TRY(elk_constant_integers(step->inputs[1], 1, &given));
    ELK_TRY(elk_resolve_axis(given, shape->rank, &axis));
    ELK_TRY(elk_step_output(step, 0, input->dtype, shape));
    const running_sum plan = {
        .dtype = input->dtype,
        .outer = elk_shape_product(shape, 0, axis),
        .length = (size_t)shape->dims[axis],
        .inner = elk_shape_product(shape, axis + 1, shape->rank),
        .is_exclusive = elk_table_bool(step->options, FIELD_EXCLUSIVE, false),
        .is_reversed = elk_table_bool(step->options, FIELD_REVERSE, false),
    };
    return elk_step_finish(step, run_running_sum, &plan, sizeof plan);
}

const elk_operator_definition elk_cumsum_operator = {
    .code = ELK_OP_CUMSUM,
    .reshape = reshape_cumsum,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .types = ELK_TYPE(ELK_FLOAT32) | ELK_TYPES_INDEX,
    .note = "constant axis",
};
