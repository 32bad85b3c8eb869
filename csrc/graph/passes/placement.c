/* Deciding where each value lives, so that as little as possible is copied or kept.
 *
 * Each value starts in a block of its own. The inputs of a concatenation then move into its output,
 * inputs and outputs move into the caller's buffers, and steps that can work in place take over
 * their input's block. The blocks that are left share the arena. */
#include "graph/passes/arena.h"
#include "graph/plan.h"

/* One for each value. Only the first two fields mean anything unless it owns its block. */
typedef struct slot {
    struct slot *owner;
    size_t offset; /* in the owner's block */

    elk_arena_block block;
    bool is_used, needs_slack;
    elk_location location;
} slot;

typedef struct planner {
    elk_graph *graph;
    slot *slots;
} planner;

static slot *slot_of(const planner *plan, int32_t tensor_index)
{
    return &plan->slots[plan->graph->values[tensor_index].home];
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
static void join_in_place(const planner *plan, elk_node *node)
{
    elk_graph *graph = plan->graph;
    const size_t rows = node->step.joined_rows;
    const size_t stride = graph->values[node->op->outputs[0]].tensor.bytes / rows;
    const slot *output = slot_of(plan, node->op->outputs[0]);
    size_t offset = output->offset;
    bool has_work = false;
    for (size_t i = 0; i < node->step.input_count; i++) {
        const size_t row_bytes = graph->values[node->op->inputs[i]].tensor.bytes / rows;
        elk_value *input = elk_graph_home(graph, node->op->inputs[i]);
        slot *own = slot_of(plan, node->op->inputs[i]);
        if (input->origin == ELK_ORIGIN_NODE && own->owner == own &&
            (rows == 1 || write_with_stride(input, row_bytes, stride))) {
            *own = (slot){.owner = output->owner, .offset = offset};
            input->producer->writes_into_join = true;
            node->inputs[i] = ELK_NO_TENSOR;
        } else {
            has_work = true;
        }
        offset += row_bytes;
    }
    if (!has_work) node->kind = ELK_NODE_REMOVED;
}

static slot *use(const planner *plan, int32_t tensor_index, size_t time)
{
    slot *owner = slot_of(plan, tensor_index)->owner;
    if (!owner->is_used || time < owner->block.first) owner->block.first = time;
    if (time > owner->block.last) owner->block.last = time;
    owner->is_used = true;
    return owner;
}

static void find_lifetimes(const planner *plan)
{
    const elk_graph *graph = plan->graph;
    for (size_t time = 0; time < graph->node_count; time++) {
        const elk_node *node = &graph->nodes[time];
        if (node->kind == ELK_NODE_REMOVED) continue;
        for (size_t i = 0; i < node->step.input_count; i++)
            if (node->inputs[i] != ELK_NO_TENSOR)
                use(plan, node->inputs[i], time)->needs_slack |= node->kind == ELK_NODE_HOST;
        for (size_t i = 0; i < node->op->output_count; i++) use(plan, node->op->outputs[i], time);
    }
    for (size_t i = 0; i < graph->input_count; i++) use(plan, graph->inputs[i], 0);
    for (size_t i = 0; i < graph->output_count; i++)
        use(plan, graph->outputs[i], graph->node_count);
}

/* The caller's buffers have no slack, and an input must not be rewritten. */
static void use_callers_buffers(const planner *plan)
{
    const elk_graph *graph = plan->graph;
    for (size_t i = 0; i < graph->input_count; i++) {
        slot *input = slot_of(plan, graph->inputs[i]);
        if (!input->needs_slack && !graph->values[graph->inputs[i]].tensor.is_variable)
            input->location = (elk_location){.space = ELK_SPACE_INPUT, .buffer = i};
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        slot *output = slot_of(plan, graph->outputs[i]);
        if (output->owner == output && !output->needs_slack &&
            elk_graph_home(graph, graph->outputs[i])->origin == ELK_ORIGIN_NODE)
            output->location = (elk_location){.space = ELK_SPACE_OUTPUT, .buffer = i};
    }
}

static bool owns_arena_block(const planner *plan, const slot *own)
{
    const elk_origin origin = plan->graph->values[own - plan->slots].origin;
    return own->owner == own && own->is_used && own->location.space == ELK_SPACE_ARENA &&
           (origin == ELK_ORIGIN_NODE || origin == ELK_ORIGIN_INPUT);
}

/* Whether the step is the last to use the block, and reads it only as inputs that it may replace.
 */
static bool can_overwrite(const planner *plan, size_t time, const slot *owner, uint64_t bytes)
{
    const elk_node *node = &plan->graph->nodes[time];
    if (!owns_arena_block(plan, owner) || owner->block.last != time || owner->block.bytes != bytes)
        return false;
    for (size_t i = 0; i < node->step.input_count; i++) {
        if (node->inputs[i] == ELK_NO_TENSOR || slot_of(plan, node->inputs[i])->owner != owner)
            continue;
        const elk_tensor *input = &plan->graph->values[node->inputs[i]].tensor;
        if (!elk_has_bit(node->step.in_place_inputs, i) || input->bytes != bytes ||
            input->is_variable)
            return false;
    }
    return true;
}

static void work_in_place(const planner *plan, size_t time)
{
    elk_node *node = &plan->graph->nodes[time];
    if (node->kind == ELK_NODE_REMOVED || !node->step.in_place_inputs) return;
    slot *output = slot_of(plan, node->op->outputs[0]);
    if (!owns_arena_block(plan, output) || output->block.first != time) return;
    for (size_t i = 0; i < node->step.input_count; i++) {
        if (node->inputs[i] == ELK_NO_TENSOR) continue;
        slot *owner = slot_of(plan, node->inputs[i])->owner;
        if (!can_overwrite(plan, time, owner, output->block.bytes)) continue;
        owner->block.last = output->block.last;
        output->owner = owner;
        node->works_in_place = true;
        return;
    }
}

/* The state lies at the start, in one piece, so that it is copied in and out at once. */
static uint64_t place_state(const planner *plan)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->graph->model->tensor_count; i++) {
        elk_value *value = &plan->graph->values[i];
        if (value->origin != ELK_ORIGIN_STATE) continue;
        if (!plan->slots[i].is_used) {
            value->origin = ELK_ORIGIN_NONE;
            plan->slots[i].location.space = ELK_SPACE_CONSTANT; /* whose data is NULL */
            continue;
        }
        plan->slots[i].location.offset = (size_t)bytes;
        bytes += elk_round_up(value->tensor.bytes, ELK_ALIGNMENT);
    }
    return bytes;
}

static elk_status pack_arena(const planner *plan, elk_region *temporary)
{
    elk_graph *graph = plan->graph;
    const size_t value_count = graph->model->tensor_count;
    elk_arena_block *scratch = elk_region_allocate(temporary, graph->node_count, sizeof *scratch);
    elk_arena_block **blocks =
        elk_region_allocate(temporary, value_count + graph->node_count, sizeof(elk_arena_block *));
    if (!scratch || !blocks) return elk_out_of_memory();
    size_t count = 0;
    for (size_t i = 0; i < value_count; i++)
        if (owns_arena_block(plan, &plan->slots[i])) blocks[count++] = &plan->slots[i].block;
    for (size_t i = 0; i < graph->node_count; i++) {
        scratch[i] = (elk_arena_block){elk_step_scratch_bytes(&graph->nodes[i].step), i, i, 0};
        if (graph->nodes[i].kind != ELK_NODE_REMOVED && scratch[i].bytes)
            blocks[count++] = &scratch[i];
    }

    uint64_t packed_bytes;
    ELK_TRY(elk_arena_pack(blocks, count, temporary, &packed_bytes));
    const uint64_t state_bytes = place_state(plan);
    const uint64_t bytes = state_bytes + packed_bytes + ELK_TENSOR_SLACK;
    ELK_SUPPORT(bytes <= ELK_MAX_GRAPH_BYTES,
                "the model needs %llu bytes to work in, and the limit is %zu",
                (unsigned long long)bytes, ELK_MAX_GRAPH_BYTES);
    graph->state_bytes = (size_t)state_bytes;
    graph->arena_bytes = (size_t)bytes;
    for (size_t i = 0; i < value_count; i++)
        if (owns_arena_block(plan, &plan->slots[i]))
            plan->slots[i].location.offset = (size_t)(state_bytes + plan->slots[i].block.offset);
    for (size_t i = 0; i < graph->node_count; i++)
        graph->nodes[i].scratch_offset = (size_t)(state_bytes + scratch[i].offset);
    return ELK_OK;
}

static elk_status place(elk_graph *graph, elk_region *temporary)
{
    const size_t value_count = graph->model->tensor_count;
    const planner plan = {graph, elk_region_allocate(temporary, value_count, sizeof(slot))};
    if (!plan.slots) return elk_out_of_memory();
    for (size_t i = 0; i < value_count; i++) {
        plan.slots[i].owner = &plan.slots[i];
        plan.slots[i].block.bytes = graph->values[i].tensor.bytes;
        if (graph->values[i].tensor.data) plan.slots[i].location.space = ELK_SPACE_CONSTANT;
    }
    /* Backwards, so that an outer concatenation has placed an inner one's output. */
    for (size_t i = graph->node_count; i-- > 0;)
        if (graph->nodes[i].kind != ELK_NODE_REMOVED && graph->nodes[i].step.joined_rows)
            join_in_place(&plan, &graph->nodes[i]);
    find_lifetimes(&plan);
    use_callers_buffers(&plan);
    for (size_t i = 0; i < graph->node_count; i++) work_in_place(&plan, i);
    ELK_TRY(pack_arena(&plan, temporary));

    for (size_t i = 0; i < value_count; i++) {
        const slot *own = slot_of(&plan, (int32_t)i);
        graph->values[i].location = own->owner->location;
        graph->values[i].location.offset += own->offset;
    }
    return ELK_OK;
}

elk_status elk_graph_place(elk_graph *graph)
{
    elk_region temporary = {0};
    const elk_status status = place(graph, &temporary);
    elk_region_free(&temporary);
    return status;
}
