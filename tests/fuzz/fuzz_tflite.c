/* A .tflite file is refused or runs, at any kernel level, and each step keeps to its own memory.
 *
 * Tensors share one arena, so all of it that a step has no business with is poisoned meanwhile.
 * The results must not depend on what that memory held before, or on the number of threads. Both
 * checks need a model that is one plan. Others run each entry twice, for a bounded number of steps.
 */
#include <math.h>

#include "elkhorn/model_file.h"
#include "graph/frame.h"
#include "graph/interpreter.h"
#include "operands.h"
#include "sanitizer.h"
#include "target.h"

static _Thread_local size_t allocations;

void on_allocation(const void *memory, size_t size)
{
    (void)memory, (void)size;
    allocations++;
}

enum { MAX_RUN_STEPS = 256 };

typedef struct fence {
    const elk_plan *plan;
    uint8_t *arena;
} fence;

static void allow(const fence *around, int32_t tensor_index, size_t bytes)
{
    const elk_location *location = &around->plan->values[tensor_index].location;
    if (location->space == ELK_SPACE_ARENA) unpoison(around->arena + location->offset, bytes);
}

static void allow_only(const fence *around, const elk_node *node)
{
    const elk_plan *plan = around->plan;
    poison(around->arena, plan->arena_bytes);
    unpoison(around->arena + node->scratch_offset, elk_step_scratch_bytes(&node->step));
    for (size_t i = 0; i < node->step.input_count; i++)
        if (node->inputs[i] != ELK_NO_TENSOR)
            allow(around, node->inputs[i],
                  plan->values[node->inputs[i]].tensor.bytes + ELK_TENSOR_SLACK);
    for (size_t i = 0; i < node->op->output_count; i++) {
        const elk_tensor *tensor = &plan->values[node->op->outputs[i]].tensor;
        const size_t row = elk_tensor_row_bytes(tensor);
        const size_t gaps = i == 0 && node->output_stride
                                ? (tensor->bytes / row - 1) * (node->output_stride - row)
                                : 0;
        allow(around, node->op->outputs[i], tensor->bytes + gaps);
    }
}

/* The first step cannot be fenced in, as the inputs are copied to the arena just before it. */
static elk_status after_step(void *user_data, int32_t step)
{
    const fence *around = user_data;
    if ((size_t)step + 1 < around->plan->node_count)
        allow_only(around, &around->plan->nodes[step + 1]);
    else
        unpoison(around->arena, around->plan->arena_bytes);
    return ELK_OK;
}

/* A frame begins with its interpreter. */
static const elk_interpreter *interpreter_of(const elk_frame *frame)
{
    return (const elk_interpreter *)frame;
}

/* All outputs share it, as nothing reads them. It does not count as one of the run's allocations.
 */
static elk_status allocate_string_bytes(void *user_data, size_t size, char **out_bytes)
{
    (void)user_data;
    static char bytes[MAX_RUN_BYTES];
    *out_bytes = bytes;
    return size <= sizeof bytes ? ELK_OK : elk_fail(ELK_INVALID_ARGUMENT, "too long");
}

/* The arena and the outputs start as `garbage`. */
static elk_status run_fenced(elk_frame *frame, fence around, const elk_description *description,
                             const operands *given, elk_thread_pool *pool, uint8_t garbage)
{
    if (around.arena) memset(around.arena, garbage, around.plan->arena_bytes);
    for (size_t i = 0; i < description->summary.output_count; i++)
        memset(given->outputs[i], garbage, description->outputs[i].bytes);
    const elk_invocation invocation = {.entry = ELK_MAIN_ENTRY,
                                       .inputs = given->inputs,
                                       .outputs = given->outputs,
                                       .allocate_string_bytes = allocate_string_bytes};
    CHECK_OK(elk_frame_begin(frame, &invocation));
    const elk_run_context context = {
        .pool = pool, .after_step = poison ? after_step : NULL, .user_data = &around};

    const size_t allocations_before = allocations;
    const elk_operator *external;
    const elk_status status = elk_frame_advance(frame, &context, &external);
    CHECK(status == ELK_OK || status == ELK_INVALID_ARGUMENT);
    if (!description->summary.stateful && !pool) CHECK_EQUAL(allocations, allocations_before);
    CHECK(!poison || allocations > 0); /* or the hook is not called, and proves nothing */
    if (poison) unpoison(around.arena, around.plan->arena_bytes);
    return status;
}

/* Which NaN comes of several depends on the order of an instruction's operands. */
static void check_same(const elk_tensor_info *tensor, const void *first, const void *second)
{
    if (!memcmp(first, second, tensor->bytes)) return;
    CHECK(tensor->dtype == ELK_FLOAT32);
    const float *a = first, *b = second;
    for (size_t i = 0; i < tensor->element_count; i++)
        CHECK(a[i] == b[i] || (isnan(a[i]) && isnan(b[i])));
}

static void run_twice(elk_frame *frame, const elk_plan *plan, const elk_description *description,
                      int threads, uint64_t *seed)
{
    uint64_t same_seed = *seed;
    operands first = create_operands(description, 1, seed);
    operands second = create_operands(description, 1, &same_seed);
    elk_thread_pool *pool;
    CHECK_OK(elk_thread_pool_create(threads, &pool));
    const fence around = {plan, interpreter_of(frame)->arena};
    const elk_status status = run_fenced(frame, around, description, &first, NULL, 0x11);
    CHECK_EQUAL(run_fenced(frame, around, description, &second, pool, 0xFE), status);
    for (size_t i = 0; status == ELK_OK && i < description->summary.output_count; i++)
        check_same(&description->outputs[i], first.outputs[i], second.outputs[i]);
    elk_thread_pool_destroy(pool);
    elk_region_free(&second.memory);
    elk_region_free(&first.memory);
}

typedef struct bounded_run {
    const elk_interpreter *interpreter;
    const elk_description *description;
    size_t steps;
    elk_region outputs;
} bounded_run;

static elk_status count_step(void *user_data, int32_t step)
{
    (void)step;
    bounded_run *run = user_data;
    const bool is_small = run->interpreter->work <= (uint64_t)4 * MAX_RUN_MULTIPLY_ADDS;
    return is_small && ++run->steps < MAX_RUN_STEPS ? ELK_OK : elk_fail(ELK_CANCELLED, "enough");
}

static elk_status allocate_output(void *user_data, size_t index, const elk_shape *shape,
                                  void **out_data)
{
    bounded_run *run = user_data;
    *out_data = elk_region_allocate(&run->outputs, elk_shape_product(shape, 0, shape->rank),
                                    elk_dtype_size(run->description->outputs[index].dtype));
    return *out_data ? ELK_OK : elk_out_of_memory();
}

/* The description of `entry` with its open dimensions changed at random, or NULL. */
static elk_description *reshape(elk_module *module, const elk_description *entry, elk_shape *shapes,
                                uint64_t *seed)
{
    for (size_t i = 0; i < entry->summary.input_count; i++) {
        const elk_tensor_info *input = &entry->inputs[i];
        shapes[i].rank = input->rank;
        for (int axis = 0; axis < input->rank; axis++)
            shapes[i].dims[axis] =
                input->shape_signature[axis] < 0 ? random_between(seed, 0, 6) : input->shape[axis];
    }
    elk_description *description = NULL;
    const elk_status status =
        elk_module_describe_entry(module, entry->entry_index, shapes, &description);
    if (status != ELK_OK && status != ELK_INVALID_ARGUMENT) check_refusal(status);
    return description;
}

static void run_entry(elk_module *module, elk_frame *frame, elk_instance *instance,
                      const elk_description *entry, uint64_t *seed)
{
    elk_shape *shapes = calloc(entry->summary.input_count + 1, sizeof *shapes);
    CHECK(shapes);
    elk_description *description = reshape(module, entry, shapes, seed);
    if (description && is_quick_to_run(description)) {
        operands given = create_operands(description, 1, seed);
        bounded_run run = {.interpreter = interpreter_of(frame), .description = description};
        const elk_invocation invocation = {.entry = entry->entry_index,
                                           .inputs = given.inputs,
                                           .input_shapes = shapes,
                                           .allocate_output = allocate_output,
                                           .allocate_string_bytes = allocate_string_bytes,
                                           .user_data = &run,
                                           .instance = instance};
        const elk_run_context context = {.after_step = count_step, .user_data = &run};
        const elk_operator *external;
        elk_status status = elk_frame_begin(frame, &invocation);
        if (status == ELK_OK) status = elk_frame_advance(frame, &context, &external);
        if (status == ELK_OK) status = elk_frame_commit(frame, instance);
        if (status != ELK_OK && status != ELK_INVALID_ARGUMENT && status != ELK_CANCELLED)
            check_refusal(status);
        elk_region_free(&run.outputs);
        elk_region_free(&given.memory);
    }
    elk_description_free(description);
    free(shapes);
}

static bool is_small(const elk_inferred_shapes *shapes)
{
    for (size_t i = 0; i < shapes->function->stage_count; i++) {
        const elk_plan *plan = shapes->plans[i];
        if (plan && (plan->arena_bytes > MAX_RUN_BYTES || plan->run_work > MAX_RUN_MULTIPLY_ADDS))
            return false;
    }
    return true;
}

static void run(elk_module *module, const elk_description *description, int threads, uint64_t *seed)
{
    const elk_inferred_shapes *shapes = &module->graphs[0].described;
    const bool has_main_graph = module->entries[0].refusal.status == ELK_OK;
    if ((has_main_graph && !is_small(shapes)) || !is_quick_to_run(description)) return;
    elk_frame *frame;
    elk_instance *instance;
    CHECK_OK(elk_frame_create(module, &frame));
    CHECK_OK(elk_instance_create(module->variable_count, &instance));
    if (has_main_graph && shapes->function->stage_count == 1 && shapes->plans[0])
        run_twice(frame, shapes->plans[0], description, threads, seed);
    for (int round = 0; round < 2; round++) {
        run_entry(module, frame, instance, description, seed);
        for (size_t i = 0; i < description->summary.entry_point_count; i++)
            run_entry(module, frame, instance, &description->entry_points[i], seed);
    }
    elk_instance_destroy(instance);
    elk_frame_destroy(frame);
}

/* At random, unless the process started with one. */
static void choose_kernel_level(uint64_t *seed)
{
    static bool is_own;
    is_own = is_own || !getenv("ELKHORN_KERNELS");
    const int level = random_between(seed, 0, ELK_LEVEL_COUNT - 1);
    if (is_own) setenv("ELKHORN_KERNELS", elk_kernels_level_name((elk_kernel_level)level), 1);
}

static elk_status load_and_run(const elk_model *model, uint64_t *seed)
{
    choose_kernel_level(seed);
    elk_module_options options = {.threads = random_between(seed, 1, 3)};
    elk_module *module = NULL;
    elk_description *description = NULL;
    elk_status status = elk_module_create(model, &options, &module);
    if (status == ELK_UNSUPPORTED) {
        check_refusal(status);
        options.is_for_inspection = true;
        status = elk_module_create(model, &options, &module);
    }
    if (status == ELK_OK) status = elk_module_describe(module, &description);
    if (status == ELK_OK && !options.is_for_inspection)
        run(module, description, options.threads, seed);
    elk_description_free(description);
    elk_module_destroy(module);
    return status;
}

/* What compat does with a file. */
static void view_and_rewrite(const elk_model *model)
{
    elk_model_file *file;
    if (elk_model_file_open(model->file.data, model->file.size, &file) != ELK_OK) return;
    size_t size;
    CHECK_OK(elk_model_file_expose_results(file, NULL, &size));
    void *rewritten = malloc(size);
    CHECK(rewritten);
    CHECK_OK(elk_model_file_expose_results(file, rewritten, &size));
    free(rewritten);
    elk_model_file_close(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t seed = hash_of(data, size);
    const size_t misalignment = random_between(&seed, 0, 7) == 0;
    uint8_t *block = malloc(misalignment + size + !size);
    CHECK(block);
    elk_model *model = NULL;
    elk_status status = elk_model_parse(memcpy(block + misalignment, data, size), size, &model);
    if (status == ELK_OK) view_and_rewrite(model);
    if (status == ELK_OK) status = load_and_run(model, &seed);
    if (status != ELK_OK) check_refusal(status);
    elk_model_destroy(model);
    free(block);
    return 0;
}
