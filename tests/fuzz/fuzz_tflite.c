/* A .tflite file is refused or runs, at any kernel level, and each step keeps to its own memory.
 *
 * Tensors share one arena, so all of it that a step has no business with is poisoned meanwhile. */
#include "graph/plan.h"
#include "operands.h"
#include "sanitizer.h"
#include "target.h"

static _Thread_local size_t allocations;

void on_allocation(const void *memory, size_t size)
{
    (void)memory, (void)size;
    allocations++;
}

typedef struct fence {
    const elk_graph *graph;
    elk_frame *frame;
    uint8_t *arena;
} fence;

static uint8_t *find_arena(const elk_graph *graph, elk_frame *frame)
{
    for (size_t i = 0; i < graph->model->tensor_count; i++) {
        const elk_location *location = &graph->values[i].location;
        if (location->space == ELK_SPACE_ARENA)
            return (uint8_t *)elk_frame_tensor(frame, (int32_t)i) - location->offset;
    }
    return NULL;
}

static void allow(const fence *around, int32_t tensor_index, size_t bytes)
{
    const elk_location *location = &around->graph->values[tensor_index].location;
    if (location->space == ELK_SPACE_ARENA) unpoison(around->arena + location->offset, bytes);
}

static void allow_only(const fence *around, const elk_node *node)
{
    const elk_graph *graph = around->graph;
    poison(around->arena, graph->arena_bytes);
    unpoison(around->arena + node->scratch_offset, elk_step_scratch_bytes(&node->step));
    for (size_t i = 0; i < node->step.input_count; i++)
        if (node->inputs[i] != ELK_NO_TENSOR)
            allow(around, node->inputs[i],
                  graph->values[node->inputs[i]].tensor.bytes + ELK_TENSOR_SLACK);
    for (size_t i = 0; i < node->op->output_count; i++) {
        const elk_tensor *tensor = &graph->values[node->op->outputs[i]].tensor;
        const size_t row = elk_tensor_row_bytes(tensor);
        const size_t gaps = i == 0 && node->output_stride
                                ? (tensor->bytes / row - 1) * (node->output_stride - row)
                                : 0;
        allow(around, node->op->outputs[i], tensor->bytes + gaps);
    }
}

/* The first step cannot be fenced in, as the inputs are copied to the arena just before it. */
static elk_status after_step(void *user_data, size_t step)
{
    const fence *around = user_data;
    if (step + 1 < around->graph->node_count)
        allow_only(around, &around->graph->nodes[step + 1]);
    else
        unpoison(around->arena, around->graph->arena_bytes);
    return ELK_OK;
}

static void run(const elk_graph *graph, const elk_description *description, uint64_t *seed)
{
    operands given = create_operands(description, 1, seed);
    fence around = {.graph = graph};
    CHECK_OK(elk_frame_create(graph, &around.frame));
    elk_frame_begin(around.frame, given.inputs, given.outputs, 0, NULL);
    around.arena = find_arena(graph, around.frame);
    const elk_run_context context = {.after_step = poison && around.arena ? after_step : NULL,
                                     .user_data = &around};

    const size_t allocations_before = allocations;
    const elk_operator *external;
    const elk_status status = elk_frame_advance(around.frame, &context, &external);
    CHECK(status == ELK_OK || status == ELK_INVALID_ARGUMENT);
    CHECK_EQUAL(allocations, allocations_before);
    CHECK(!poison || allocations > 0); /* or the hook is not called, and proves nothing */
    elk_frame_destroy(around.frame);
    elk_region_free(&given.memory);
}

static elk_status load_and_run(const elk_model *model, uint64_t *seed)
{
    const int level = random_between(seed, 0, ELK_LEVEL_COUNT - 1);
    setenv("ELKHORN_KERNELS", elk_kernels_level_name((elk_kernel_level)level), 1);
    const elk_graph_options options = {.threads = random_between(seed, 1, 3)};
    elk_graph *graph = NULL;
    elk_description *description = NULL;
    elk_status status = elk_graph_create(model, &options, &graph);
    if (status == ELK_OK) {
        status = elk_graph_describe(graph, &description);
        if (status == ELK_OK && graph->arena_bytes <= MAX_RUN_BYTES &&
            graph->run_work <= MAX_RUN_MULTIPLY_ADDS && is_quick_to_run(description))
            run(graph, description, seed);
    } else if (status == ELK_UNSUPPORTED) {
        check_refusal(status);
        status = elk_graph_describe_unsupported(model, &options, &description);
    }
    elk_description_free(description);
    elk_graph_destroy(graph);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t seed = hash_of(data, size);
    const size_t misalignment = random_between(&seed, 0, 7) == 0;
    uint8_t *block = malloc(misalignment + size + !size);
    CHECK(block);
    elk_model *model = NULL;
    elk_status status = elk_model_parse(memcpy(block + misalignment, data, size), size, &model);
    if (status == ELK_OK) status = load_and_run(model, &seed);
    if (status != ELK_OK) check_refusal(status);
    elk_model_destroy(model);
    free(block);
    return 0;
}
