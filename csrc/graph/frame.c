/* Running a graph's steps in one frame of memory, and carrying state from run to run. */
#include "graph/plan.h"

struct elk_graph_state {
    const elk_graph *graph;
    uint8_t bytes[]; /* as at the start of the arena */
};

/* An operand that lies in one of the caller's buffers, and so changes with each run. */
typedef struct binding {
    void **operand;
    int32_t tensor_index;
} binding;

struct elk_frame {
    const elk_graph *graph;
    uint8_t *arena;
    elk_run *runs; /* one for each step */
    binding *bindings;
    size_t binding_count;

    /* The current run. */
    const uint8_t **inputs;
    uint8_t **outputs;
    size_t next_step;

    elk_region memory;
};

/* As TensorFlow Lite starts variables: int8 at its zero point, and every other type at 0. */
static void write_initial_state(const elk_graph *graph, uint8_t *state)
{
    for (size_t i = 0; i < graph->model->tensor_count; i++) {
        const elk_value *value = &graph->values[i];
        if (value->origin != ELK_ORIGIN_STATE) continue;
        const elk_tensor *tensor = &value->tensor;
        memset(state + value->location.offset, tensor->dtype == ELK_INT8 ? tensor->zero_point : 0,
               tensor->bytes);
    }
}

elk_status elk_graph_state_create(const elk_graph *graph, elk_graph_state **out_state)
{
    *out_state = NULL;
    if (graph->state_bytes == 0) return ELK_OK;
    elk_graph_state *state = calloc(1, sizeof *state + graph->state_bytes);
    if (!state) return elk_out_of_memory();
    state->graph = graph;
    elk_graph_state_reset(state);
    *out_state = state;
    return ELK_OK;
}

void elk_graph_state_reset(elk_graph_state *state)
{
    if (state) write_initial_state(state->graph, state->bytes);
}

void elk_graph_state_destroy(elk_graph_state *state)
{
    free(state);
}

elk_status elk_graph_state_save(const elk_graph_state *state, void **out_snapshot)
{
    *out_snapshot = malloc(state->graph->state_bytes);
    if (!*out_snapshot) return elk_out_of_memory();
    memcpy(*out_snapshot, state->bytes, state->graph->state_bytes);
    return ELK_OK;
}

void elk_graph_state_restore(elk_graph_state *state, const void *snapshot)
{
    memcpy(state->bytes, snapshot, state->graph->state_bytes);
}

void *elk_frame_tensor(elk_frame *frame, int32_t tensor_index)
{
    const elk_value *value = &frame->graph->values[tensor_index];
    const elk_location *location = &value->location;
    switch (location->space) {
    case ELK_SPACE_ARENA: return frame->arena + location->offset;
    case ELK_SPACE_INPUT: return (void *)frame->inputs[location->buffer];
    case ELK_SPACE_OUTPUT: return frame->outputs[location->buffer] + location->offset;
    default: return (void *)value->tensor.data;
    }
}

static void resolve_operands(elk_frame *frame, const int32_t *indices, size_t count,
                             void **operands)
{
    for (size_t i = 0; i < count; i++) {
        if (indices[i] == ELK_NO_TENSOR) continue;
        const elk_space space = frame->graph->values[indices[i]].location.space;
        if (space == ELK_SPACE_INPUT || space == ELK_SPACE_OUTPUT)
            frame->bindings[frame->binding_count++] = (binding){&operands[i], indices[i]};
        else
            operands[i] = elk_frame_tensor(frame, indices[i]);
    }
}

static void create_runs(elk_frame *frame, void **operands)
{
    const elk_graph *graph = frame->graph;
    for (size_t i = 0; i < graph->node_count; i++) {
        const elk_node *node = &graph->nodes[i];
        elk_run *run = &frame->runs[i];
        *run = elk_step_run(&node->step, frame->arena + node->scratch_offset);
        run->output_table = node->output_table;
        run->output_stride =
            node->output_stride ? node->output_stride
                                : elk_tensor_row_bytes(&graph->values[node->op->outputs[0]].tensor);
        run->inputs = (const void *const *)operands;
        resolve_operands(frame, node->inputs, node->step.input_count, operands);
        operands += elk_node_input_slots(node);
        run->outputs = operands;
        resolve_operands(frame, node->op->outputs, node->op->output_count, operands);
        operands += node->op->output_count;
    }
}

elk_status elk_frame_create(const elk_graph *graph, elk_frame **out_frame)
{
    size_t operand_count = 0;
    for (size_t i = 0; i < graph->node_count; i++)
        operand_count += elk_node_input_slots(&graph->nodes[i]) + graph->nodes[i].op->output_count;

    elk_frame *frame = calloc(1, sizeof *frame);
    if (!frame) return elk_out_of_memory();
    elk_region *memory = &frame->memory;
    frame->graph = graph;
    frame->arena = elk_region_allocate(memory, graph->arena_bytes, 1);
    frame->runs = elk_region_allocate(memory, graph->node_count, sizeof *frame->runs);
    frame->bindings = elk_region_allocate(memory, operand_count, sizeof *frame->bindings);
    frame->inputs = elk_region_allocate(memory, graph->input_count, sizeof *frame->inputs);
    frame->outputs = elk_region_allocate(memory, graph->output_count, sizeof *frame->outputs);
    void **operands = elk_region_allocate(memory, operand_count, sizeof *operands);
    if (!frame->arena || !frame->runs || !frame->bindings || !frame->inputs || !frame->outputs ||
        !operands) {
        elk_frame_destroy(frame);
        return elk_out_of_memory();
    }
    create_runs(frame, operands);
    *out_frame = frame;
    return ELK_OK;
}

void elk_frame_destroy(elk_frame *frame)
{
    if (!frame) return;
    elk_region_free(&frame->memory);
    free(frame);
}

static size_t bytes_of(const elk_graph *graph, int32_t tensor_index)
{
    return graph->values[tensor_index].tensor.bytes;
}

void elk_frame_begin(elk_frame *frame, const void *const *inputs, void *const *outputs, size_t item,
                     const elk_graph_state *state)
{
    const elk_graph *graph = frame->graph;
    for (size_t i = 0; i < graph->input_count; i++)
        frame->inputs[i] = (const uint8_t *)inputs[i] + item * bytes_of(graph, graph->inputs[i]);
    for (size_t i = 0; i < graph->output_count; i++)
        frame->outputs[i] = (uint8_t *)outputs[i] + item * bytes_of(graph, graph->outputs[i]);
    for (size_t i = 0; i < frame->binding_count; i++)
        *frame->bindings[i].operand = elk_frame_tensor(frame, frame->bindings[i].tensor_index);
    if (state)
        memcpy(frame->arena, state->bytes, graph->state_bytes);
    else if (graph->state_bytes)
        write_initial_state(graph, frame->arena);
    frame->next_step = 0;
}

static void copy_unless_same(void *to, const void *from, size_t bytes)
{
    if (to != from && bytes) memmove(to, from, bytes);
}

elk_status elk_frame_advance(elk_frame *frame, const elk_run_context *context,
                             const elk_operator **out_external)
{
    const elk_graph *graph = frame->graph;
    *out_external = NULL;
    for (size_t i = 0; frame->next_step == 0 && i < graph->input_count; i++)
        copy_unless_same(elk_frame_tensor(frame, graph->inputs[i]), frame->inputs[i],
                         bytes_of(graph, graph->inputs[i]));

    while (frame->next_step < graph->node_count) {
        const size_t step = frame->next_step++;
        const elk_node *node = &graph->nodes[step];
        if (node->kind == ELK_NODE_EXTERNAL) {
            *out_external = node->op;
            return ELK_OK;
        }
        frame->runs[step].pool = context->pool;
        const elk_status status = node->step.run(&frame->runs[step]);
        if (status != ELK_OK) return elk_node_fail(graph, node, status);
        if (context->after_step) ELK_TRY(context->after_step(context->user_data, step));
    }

    for (size_t i = 0; i < graph->output_count; i++)
        copy_unless_same(frame->outputs[i], elk_frame_tensor(frame, graph->outputs[i]),
                         bytes_of(graph, graph->outputs[i]));
    return ELK_OK;
}

void elk_frame_commit(const elk_frame *frame, elk_graph_state *state)
{
    if (state) memcpy(state->bytes, frame->arena, frame->graph->state_bytes);
}
