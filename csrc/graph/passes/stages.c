/* A segment ends before a dynamic operator, and before an operator whose shapes depend on values
 * that the segment computes. Reads of a known variable move ahead of the segment and assignments
 * behind it, so a streaming model stays in one piece. */
#include "graph/passes/stages.h"

#include "graph/passes/segment.h"

/* Segments are numbered from 1 here, so that 0 means none. */
typedef struct tensor_marks {
    size_t computed_in;
    size_t known_in; /* the segment whose plans have its value */
} tensor_marks;

typedef struct cutter {
    elk_function *function;
    elk_region *memory;
    tensor_marks *marks;
    size_t *assigned_after; /* by variable: the segment that an assignment waits behind */

    /* The open segment, and the assignments that wait for its end. */
    size_t current;
    const elk_created_op **members, **waiting;
    size_t member_count, waiting_count;
    bool *is_key; /* by tensor */

    elk_segment_builder segments;
} cutter;

static elk_status add_dynamic_stage(cutter *c, const elk_created_op *operation)
{
    elk_function *function = c->function;
    elk_created_op *copy = elk_region_allocate(c->memory, 1, sizeof *copy);
    if (!copy) return elk_out_of_memory();
    *copy = *operation;
    function->stages[function->stage_count++].dynamic = copy;
    function->most_operands =
        elk_max_size(function->most_operands, copy->op.input_count + copy->op.output_count);
    return ELK_OK;
}

static elk_status close_segment(cutter *c)
{
    elk_function *function = c->function;
    if (c->member_count)
        ELK_TRY(elk_build_segment(&c->segments, c->members, c->member_count, c->is_key,
                                  &function->stages[function->stage_count++].segment));
    for (size_t i = 0; i < c->waiting_count; i++) ELK_TRY(add_dynamic_stage(c, c->waiting[i]));
    c->member_count = c->waiting_count = 0;
    c->current++;
    return ELK_OK;
}

/* The variable that the operation reads or assigns, if it does only that and says which. */
static int32_t fixed_variable(const cutter *c, const elk_created_op *operation)
{
    if (!operation->definition->accesses_variable) return ELK_NONE;
    for (size_t i = 0; i < operation->op.input_count; i++)
        if (c->function->tensors[operation->op.inputs[i]].is_variable) return ELK_NONE;
    const elk_tensor *handle = &c->function->tensors[operation->op.inputs[0]];
    return handle->is_resource && handle->data ? *(const int32_t *)handle->data : ELK_NONE;
}

static elk_status place_dynamic(cutter *c, const elk_created_op *operation, int32_t variable)
{
    if (variable != ELK_NONE && operation->op.output_count == 0) {
        c->waiting[c->waiting_count++] = operation;
        c->assigned_after[variable] = c->current;
        return ELK_OK;
    }
    if (variable == ELK_NONE || c->assigned_after[variable] == c->current)
        ELK_TRY(close_segment(c));
    return add_dynamic_stage(c, operation);
}

static bool is_known(const cutter *c, int32_t tensor)
{
    return tensor == ELK_NO_TENSOR || c->function->tensors[tensor].constant_id ||
           c->marks[tensor].known_in == c->current;
}

static bool needs_unknown_value(const cutter *c, const elk_created_op *operation, size_t input)
{
    const int32_t tensor = operation->op.inputs[input];
    return elk_has_bit(operation->shape_operands, input) && !is_known(c, tensor) &&
           !c->function->tensors[tensor].is_variable;
}

static elk_status place_planned(cutter *c, const elk_created_op *operation)
{
    const elk_operator *op = &operation->op;
    for (size_t i = 0; i < op->input_count; i++)
        if (needs_unknown_value(c, operation, i) &&
            c->marks[op->inputs[i]].computed_in == c->current)
            ELK_TRY(close_segment(c));

    bool has_known_inputs = true;
    for (size_t i = 0; i < op->input_count; i++) {
        if (needs_unknown_value(c, operation, i)) {
            c->marks[op->inputs[i]].known_in = c->current;
            c->is_key[op->inputs[i]] = true;
        }
        has_known_inputs &= is_known(c, op->inputs[i]);
    }
    const bool folds =
        operation->definition && (has_known_inputs || operation->definition->reads_only_shapes);
    for (size_t i = 0; i < op->output_count; i++)
        c->marks[op->outputs[i]] = (tensor_marks){c->current, folds ? c->current : 0};
    c->members[c->member_count++] = operation;
    return ELK_OK;
}

static elk_status cut(cutter *c, const elk_created_op *operations, size_t count)
{
    for (const elk_created_op *operation = operations; operation < operations + count; operation++)
        ELK_TRY(elk_is_dynamic(operation)
                    ? place_dynamic(c, operation, fixed_variable(c, operation))
                    : place_planned(c, operation));
    return close_segment(c);
}

elk_status elk_cut_into_stages(elk_function *function, const elk_created_op *operations,
                               size_t operation_count, size_t variable_count, elk_region *memory,
                               size_t *segment_count)
{
    const size_t tensor_count = function->subgraph->tensor_count;
    elk_region temporary = {0};
    cutter c = {
        .function = function,
        .memory = memory,
        .marks = elk_region_allocate(&temporary, tensor_count, sizeof(tensor_marks)),
        .assigned_after = calloc(variable_count + 1, sizeof(size_t)),
        .current = 1,
        .members = elk_region_allocate(&temporary, operation_count, sizeof(elk_created_op *)),
        .waiting = elk_region_allocate(&temporary, operation_count, sizeof(elk_created_op *)),
        .is_key = elk_region_allocate(&temporary, tensor_count, sizeof(bool)),
    };
    function->stages = elk_region_allocate(memory, operation_count, sizeof(elk_stage));
    elk_status status =
        c.marks && c.assigned_after && c.members && c.waiting && c.is_key && function->stages
            ? elk_segment_builder_init(&c.segments, function, memory, &temporary)
            : elk_out_of_memory();
    if (status == ELK_OK) status = cut(&c, operations, operation_count);
    if (status == ELK_OK) status = elk_assign_slots(function, memory, &temporary);
    for (size_t i = 0; i < function->stage_count; i++)
        if (function->stages[i].segment) function->stages[i].segment->index = (*segment_count)++;
    free(c.assigned_after);
    elk_region_free(&temporary);
    return status;
}
