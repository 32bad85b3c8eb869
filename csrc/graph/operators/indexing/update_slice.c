/* DYNAMIC_UPDATE_SLICE, which replaces a box of a tensor at a position that each run reads. */
#include "graph/operators/indexing/indexing.h"
#include "graph/operators/moves.h"
#include "graph/operators/numbers.h"

enum { IN_OPERAND, IN_UPDATE, IN_START };

typedef struct slice_update {
    elk_dtype index_type;
    int rank;
    int64_t last_starts[ELK_MAX_RANK], strides[ELK_MAX_RANK];
    size_t bytes;  /* of the operand */
    elk_copy copy; /* to the first corner */
} slice_update;

static elk_status run_update(const elk_run *run)
{
    const slice_update *plan = run->parameters;
    /* A box that would stick out is moved back inside. */
    int64_t offset = 0;
    for (int axis = 0; axis < plan->rank; axis++) {
        const int64_t start = elk_integer_at(run->inputs[IN_START], plan->index_type, (size_t)axis);
        offset += elk_clamp_to(start, (elk_integer_range){0, plan->last_starts[axis]}) *
                  plan->strides[axis];
    }
    uint8_t *output = run->outputs[0];
    if (output != run->inputs[IN_OPERAND]) memmove(output, run->inputs[IN_OPERAND], plan->bytes);
    elk_copy_run(&plan->copy, run->inputs[IN_UPDATE], output + offset, run->pool);
    return ELK_OK;
}

static elk_status create_update(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[IN_START], ELK_TYPES_INDEX));
    return elk_expect_one_type(step, IN_OPERAND, IN_UPDATE);
}

static elk_status reshape_update(elk_step *step)
{
    const elk_tensor *operand = step->inputs[IN_OPERAND], *update = step->inputs[IN_UPDATE];
    slice_update plan = {.index_type = step->inputs[IN_START]->dtype,
                         .rank = operand->shape.rank,
                         .bytes = operand->bytes};
    ELK_TRY(elk_expect_rank(update, plan.rank, plan.rank));
    ELK_TRY(elk_expect_count(step->inputs[IN_START], (uint64_t)plan.rank));
    for (int axis = 0; axis < plan.rank; axis++) {
        plan.last_starts[axis] = operand->shape.dims[axis] - update->shape.dims[axis];
        plan.strides[axis] = elk_stride(operand, axis);
        ELK_REQUIRE(plan.last_starts[axis] >= 0, "the update %s does not fit in %s",
                    elk_shape_text(&update->shape).text, elk_shape_text(&operand->shape).text);
    }
    ELK_TRY(elk_step_output(step, 0, operand->dtype, &operand->shape));
    if (update->count == 0) {
        step->is_alias = true;
        return ELK_OK;
    }
    plan.copy = elk_box_copy(update, operand, &update->shape);
    if (update->count == operand->count) {
        step->packed_inputs = ELK_INPUT(IN_OPERAND) | ELK_INPUT(IN_START);
        return elk_single_move(step, IN_UPDATE, plan.copy);
    }
    elk_copy_optimize(&plan.copy);
    step->in_place_inputs = ELK_INPUT(IN_OPERAND);
    step->exact_inputs = ELK_INPUT(IN_OPERAND) | ELK_INPUT(IN_UPDATE);
    return elk_step_finish(step, run_update, &plan, sizeof plan);
}

const elk_operator_definition elk_dynamic_update_slice_operator = {
    .code = ELK_OP_DYNAMIC_UPDATE_SLICE,
    .create = create_update,
    .reshape = reshape_update,
    .min_inputs = 3,
    .types = ELK_TYPES_ALL,
    .note = "a start out of range is clamped",
    .accepts_empty = true,
};
