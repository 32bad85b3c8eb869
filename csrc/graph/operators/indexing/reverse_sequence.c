/* REVERSE_SEQUENCE, which reverses the start of each item of a batch. */
#include "graph/operators/indexing/indexing.h"
#include "graph/operators/indices.h"
#include "graph/operators/moves.h"

enum { SEQUENCE_AXIS = 0, BATCH_AXIS = 1 };

typedef struct sequences {
    elk_dtype length_type;
    int axis;
    elk_copy_axis batch;
    elk_copy item; /* copies the first one unchanged */
} sequences;

/* Copies `count` indices of the sequence to those from `first` on, forwards or backwards. */
static void copy_part(const elk_run *run, size_t item, int64_t first, int64_t count, bool reverses)
{
    const sequences *plan = run->parameters;
    if (count == 0) return;
    elk_copy copy = plan->item;
    elk_copy_axis *axis = &copy.axes[plan->axis];
    axis->count = (size_t)count;
    copy.from_offset = copy.to_offset =
        (ptrdiff_t)item * plan->batch.to_stride + (ptrdiff_t)first * axis->to_stride;
    if (reverses) {
        copy.from_offset += (ptrdiff_t)(count - 1) * axis->from_stride;
        axis->from_stride = -axis->from_stride;
    }
    elk_copy_optimize(&copy);
    elk_copy_run(&copy, run->inputs[0], run->outputs[0], run->pool);
}

static elk_status run_sequences(const elk_run *run)
{
    const sequences *plan = run->parameters;
    const int64_t size = (int64_t)plan->item.axes[plan->axis].count;
    for (size_t item = 0; item < plan->batch.count; item++) {
        const int64_t length = elk_integer_at(run->inputs[1], plan->length_type, item);
        if (length < 0 || length > size)
            return elk_fail(ELK_INVALID_ARGUMENT, "the length %lld is outside a dimension of %lld",
                            (long long)length, (long long)size);
        copy_part(run, item, 0, length, true);
        copy_part(run, item, length, size - length, false);
    }
    return ELK_OK;
}

static elk_status reshape_sequences(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *lengths = step->inputs[1];
    sequences plan = {.length_type = lengths->dtype,
                      .item = elk_box_copy(input, input, &input->shape)};
    const int rank = input->shape.rank;
    int batch_axis;
    ELK_TRY(elk_resolve_axis(elk_table_int32(step->options, SEQUENCE_AXIS, 0), rank, &plan.axis));
    ELK_TRY(elk_resolve_axis(elk_table_int32(step->options, BATCH_AXIS, 0), rank, &batch_axis));
    ELK_REQUIRE(plan.axis != batch_axis, "axis %d is both its batch and its sequence", batch_axis);
    plan.batch = plan.item.axes[batch_axis];
    plan.item.axes[batch_axis].count = 1;
    ELK_TRY(elk_expect_count(lengths, plan.batch.count));
    ELK_TRY(elk_step_output(step, 0, input->dtype, &input->shape));
    step->exact_inputs = ELK_INPUT(0);
    return elk_step_finish(step, run_sequences, &plan, sizeof plan);
}

const elk_operator_definition elk_reverse_sequence_operator = {
    .code = ELK_OP_REVERSE_SEQUENCE,
    .create = elk_create_indexed,
    .reshape = reshape_sequences,
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .accepts_empty = true,
};
