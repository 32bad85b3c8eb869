/* Deciding where each value lives, so that as little as possible is copied or kept.
 *
 * Each value starts in a block of its own. The inputs of a concatenation then move into its output,
 * inputs and outputs move into the caller's buffers, and steps that can work in place take over
 * their input's block. The blocks that are left share the arena. */
#include "graph/passes/arena.h"
#include "graph/passes/passes.h"

/* One for each value. Only the first two fields mean anything unless it owns its block. */
typedef struct allocation {
    struct allocation *owner;
    size_t offset; /* in the owner's block */

    elk_arena_block block;
    bool is_used, needs_slack;
    elk_location location;
} allocation;

typedef struct placement {
    elk_plan *plan;
    allocation *allocations;
} placement;

static allocation *allocation_of(const placement *placer, int32_t tensor_index)
{
    return &placer->allocations[placer->plan->values[tensor_index].home];
}

/* Whether a value can be made as rows that lie `stride` bytes apart, and if so arranges it. */
static bool write_with_stride(elk_value *value, size_t row_bytes, size_t stride)
{
    elk_node *producer = value->producer;
    if (!producer->step.accepts_output_stride || producer->op->outputs[0] != value->home ||
        value->readers != 1 || elk_tensor_row_bytes(&value->tensor) != row_bytes)
        return false;
    producer->output_stride = stride;
    return true;
}

/* Has the producers of a concatenation's inputs write straight into its output. */
static void join_in_place(const placement *placer, elk_node *node)
{
    elk_plan *plan = placer->plan;
    const size_t rows = node->step.joined_rows;
    const size_t stride = plan->values[node->op->outputs[0]].tensor.bytes / rows;
    const allocation *output = allocation_of(placer, node->op->outputs[0]);
    size_t offset = output->offset;
    bool has_work = false;
    for (size_t i = 0; i < node->step.input_count; i++) {
        const size_t row_bytes = plan->values[node->op->inputs[i]].tensor.bytes / rows;
        elk_value *input = elk_plan_home(plan, node->op->inputs[i]);
        allocation *own = allocation_of(placer, node->op->inputs[i]);
        if (input->origin == ELK_ORIGIN_NODE && own->owner == own &&
            (rows == 1 || write_with_stride(input, row_bytes, stride))) {
            *own = (allocation){.owner = output->owner, .offset = offset};
            input->producer->writes_into_join = true;
            node->inputs[i] = ELK_NO_TENSOR;
        } else {
            has_work = true;
        }
        offset += row_bytes;
    }
    if (!has_work) node->kind = ELK_NODE_REMOVED;
}

static allocation *use(const placement *placer, int32_t tensor_index, size_t time)
{
    allocation *owner = allocation_of(placer, tensor_index)->owner;
    if (!owner->is_used || time < owner->block.first) owner->block.first = time;
    if (time > owner->block.last) owner->block.last = time;
    owner->is_used = true;
    return owner;
}

static void find_lifetimes(const placement *placer)
{
    const elk_plan *plan = placer->plan;
    for (size_t time = 0; time < plan->node_count; time++) {
        const elk_node *node = &plan->nodes[time];
        if (node->kind == ELK_NODE_REMOVED) continue;
        for (size_t i = 0; i < node->step.input_count; i++)
            if (node->inputs[i] != ELK_NO_TENSOR)
                use(placer, node->inputs[i], time)->needs_slack |=
                    node->kind == ELK_NODE_HOST && !elk_has_bit(node->step.exact_inputs, i);
        for (size_t i = 0; i < node->op->output_count; i++) use(placer, node->op->outputs[i], time);
    }
    const elk_port_list *inputs = &plan->segment->inputs, *outputs = &plan->segment->outputs;
    for (size_t i = 0; i < inputs->count; i++) use(placer, inputs->ports[i].value, 0);
    for (size_t i = 0; i < outputs->count; i++)
        use(placer, outputs->ports[i].value, plan->node_count);
}

/* Inputs and outputs have no slack, and an input must not be rewritten. */
static void use_callers_buffers(const placement *placer)
{
    const elk_plan *plan = placer->plan;
    const elk_segment *segment = plan->segment;
    for (size_t i = 0; i < segment->inputs.count; i++) {
        const elk_port *port = &segment->inputs.ports[i];
        allocation *input = allocation_of(placer, port->value);
        if (!port->is_key && !input->needs_slack && !plan->values[port->value].tensor.is_variable)
            input->location = (elk_location){.space = ELK_SPACE_INPUT, .buffer = i};
    }
    for (size_t i = 0; i < segment->outputs.count; i++) {
        const int32_t value = segment->outputs.ports[i].value;
        allocation *output = allocation_of(placer, value);
        if (output->owner == output && !output->needs_slack &&
            elk_plan_home(plan, value)->origin == ELK_ORIGIN_NODE)
            output->location = (elk_location){.space = ELK_SPACE_OUTPUT, .buffer = i};
    }
    for (size_t i = 0; i < segment->variables.count; i++)
        allocation_of(placer, segment->variables.ports[i].value)->location =
            (elk_location){.space = ELK_SPACE_VARIABLE, .buffer = i};
}

static bool owns_arena_block(const placement *placer, const allocation *own)
{
    const elk_origin origin = placer->plan->values[own - placer->allocations].origin;
    return own->owner == own && own->is_used && own->location.space == ELK_SPACE_ARENA &&
           (origin == ELK_ORIGIN_NODE || origin == ELK_ORIGIN_INPUT);
}

/* Whether the step is the last to use the block, and reads it only as inputs that it may replace.
 */
static bool can_overwrite(const placement *placer, size_t time, const allocation *owner,
                          uint64_t bytes)
{
    const elk_node *node = &placer->plan->nodes[time];
    if (!owns_arena_block(placer, owner) || owner->block.last != time ||
        owner->block.bytes != bytes)
        return false;
    for (size_t i = 0; i < node->step.input_count; i++) {
        if (node->inputs[i] == ELK_NO_TENSOR ||
            allocation_of(placer, node->inputs[i])->owner != owner)
            continue;
        const elk_tensor *input = &placer->plan->values[node->inputs[i]].tensor;
        if (!elk_has_bit(node->step.in_place_inputs, i) || input->bytes != bytes ||
            input->is_variable)
            return false;
    }
    return true;
}

static void work_in_place(const placement *placer, size_t time)
{
    elk_node *node = &placer->plan->nodes[time];
    if (node->kind == ELK_NODE_REMOVED || !node->step.in_place_inputs) return;
    allocation *output = allocation_of(placer, node->op->outputs[0]);
    if (!owns_arena_block(placer, output) || output->block.first != time) return;
    for (size_t i = 0; i < node->step.input_count; i++) {
        if (node->inputs[i] == ELK_NO_TENSOR) continue;
        allocation *owner = allocation_of(placer, node->inputs[i])->owner;
        if (!can_overwrite(placer, time, owner, output->block.bytes)) continue;
        owner->block.last = output->block.last;
        output->owner = owner;
        node->works_in_place = true;
        return;
    }
}

static elk_status pack_arena(const placement *placer, elk_region *temporary)
{
    elk_plan *plan = placer->plan;
    const size_t value_count = plan->value_count;
    elk_arena_block *scratch = elk_region_allocate(temporary, plan->node_count, sizeof *scratch);
    elk_arena_block **blocks =
        elk_region_allocate(temporary, value_count + plan->node_count, sizeof(elk_arena_block *));
    if (!scratch || !blocks) return elk_out_of_memory();
    size_t count = 0;
    for (size_t i = 0; i < value_count; i++)
        if (owns_arena_block(placer, &placer->allocations[i]))
            blocks[count++] = &placer->allocations[i].block;
    for (size_t i = 0; i < plan->node_count; i++) {
        scratch[i] = (elk_arena_block){elk_step_scratch_bytes(&plan->nodes[i].step), i, i, 0};
        if (plan->nodes[i].kind != ELK_NODE_REMOVED && scratch[i].bytes)
            blocks[count++] = &scratch[i];
    }

    uint64_t packed_bytes;
    ELK_TRY(elk_arena_pack(blocks, count, temporary, &packed_bytes));
    const uint64_t bytes = packed_bytes + ELK_TENSOR_SLACK;
    ELK_SUPPORT(bytes <= ELK_MAX_GRAPH_BYTES,
                "the model needs %llu bytes to work in, and the limit is %zu",
                (unsigned long long)bytes, ELK_MAX_GRAPH_BYTES);
    plan->arena_bytes = (size_t)bytes;
    for (size_t i = 0; i < value_count; i++)
        if (owns_arena_block(placer, &placer->allocations[i]))
            placer->allocations[i].location.offset = (size_t)placer->allocations[i].block.offset;
    for (size_t i = 0; i < plan->node_count; i++)
        plan->nodes[i].scratch_offset = (size_t)scratch[i].offset;
    return ELK_OK;
}

static elk_status place(elk_plan *plan, elk_region *temporary)
{
    const size_t value_count = plan->value_count;
    const placement placer = {plan,
                              elk_region_allocate(temporary, value_count, sizeof(allocation))};
    if (!placer.allocations) return elk_out_of_memory();
    for (size_t i = 0; i < value_count; i++) {
        placer.allocations[i].owner = &placer.allocations[i];
        placer.allocations[i].block.bytes = plan->values[i].tensor.bytes;
        if (plan->values[i].origin == ELK_ORIGIN_CONSTANT)
            placer.allocations[i].location.space = ELK_SPACE_CONSTANT;
    }
    /* Backwards, so that an outer concatenation has placed an inner one's output. */
    for (size_t i = plan->node_count; i-- > 0;)
        if (plan->nodes[i].kind != ELK_NODE_REMOVED && plan->nodes[i].step.joined_rows)
            join_in_place(&placer, &plan->nodes[i]);
    find_lifetimes(&placer);
    use_callers_buffers(&placer);
    for (size_t i = 0; i < plan->node_count; i++) work_in_place(&placer, i);
    ELK_TRY(pack_arena(&placer, temporary));

    for (size_t i = 0; i < value_count; i++) {
        const allocation *own = allocation_of(&placer, (int32_t)i);
        plan->values[i].location = own->owner->location;
        plan->values[i].location.offset += own->offset;
    }
    return ELK_OK;
}

elk_status elk_plan_place(elk_plan *plan)
{
    elk_region temporary = {0};
    const elk_status status = place(plan, &temporary);
    elk_region_free(&temporary);
    return status;
}
