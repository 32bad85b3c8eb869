/* The first pass: checking and preparing each operator, folding constants and resolving aliases. */
#include "base/interrupt.h"
#include "graph/passes/tables.h"
#include "graph/trial.h"

/* In steps' work and elements read. More is left to the run, which can be interrupted. */
#define MAX_FOLDED_WORK (UINT64_C(1) << 31)

static elk_status expect_supported(const elk_tensor *tensor)
{
    ELK_SUPPORT(!tensor->unsupported, "tensor '%s' %s, which elkhorn does not support",
                tensor->name, tensor->unsupported);
    return ELK_OK;
}

static elk_status expect_scale_for_each_channel(const elk_tensor *tensor)
{
    const int32_t axis = tensor->quantized_dimension;
    ELK_REQUIRE(tensor->scale_count <= 1 ||
                    (axis >= 0 && axis < tensor->shape.rank &&
                     (size_t)tensor->shape.dims[axis] == tensor->scale_count),
                "tensor '%s' has %zu scales for dimension %d of the shape %s", tensor->name,
                tensor->scale_count, axis, elk_shape_text(&tensor->shape).text);
    return ELK_OK;
}

static elk_status expect_readable(elk_value *value)
{
    static const _Alignas(ELK_ALIGNMENT) uint8_t no_elements[ELK_TENSOR_SLACK];
    ELK_TRY(expect_supported(&value->tensor));
    if (value->origin == ELK_ORIGIN_NONE && value->tensor.count == 0) {
        /* The file cannot tell an empty constant from a tensor with no data. */
        value->origin = ELK_ORIGIN_CONSTANT;
        value->tensor.data = no_elements;
    }
    ELK_REQUIRE(value->origin != ELK_ORIGIN_NONE,
                "tensor '%s' is read before anything computes it: the model has a cycle or is "
                "damaged",
                value->tensor.name);
    return expect_scale_for_each_channel(&value->tensor);
}

static elk_status claim_operands(elk_graph *graph, elk_node *node)
{
    const elk_operator *op = node->op;
    for (size_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] != ELK_NO_TENSOR) ELK_TRY(expect_readable(&graph->values[op->inputs[i]]));
    for (size_t i = 0; i < op->intermediate_count; i++)
        ELK_TRY(expect_supported(&graph->values[op->intermediates[i]].tensor));
    ELK_REQUIRE(op->output_count > 0, "it has no output");
    for (size_t i = 0; i < op->output_count; i++) {
        elk_value *value = &graph->values[op->outputs[i]];
        ELK_TRY(expect_supported(&value->tensor));
        ELK_REQUIRE(value->origin == ELK_ORIGIN_NONE, "its output '%s' already has a value",
                    value->tensor.name);
        value->origin = ELK_ORIGIN_NODE;
        value->producer = node;
    }
    return ELK_OK;
}

static elk_status expect_as_defined(const elk_operator_definition *definition, const elk_step *step)
{
    const size_t fewest = definition->min_inputs;
    const size_t most = elk_max_size(definition->max_inputs, fewest);
    const size_t most_outputs = elk_max_size(definition->max_outputs, 1);
    ELK_REQUIRE(step->input_count >= fewest, "it has %zu inputs, and needs %zu", step->input_count,
                fewest);
    ELK_REQUIRE(step->input_count <= most, "it has %zu inputs, and takes at most %zu",
                step->input_count, most);
    ELK_REQUIRE(step->output_count <= most_outputs, "it has %zu outputs, and gives at most %zu",
                step->output_count, most_outputs);
    for (size_t i = 0; i < step->input_count; i++) {
        const elk_tensor *input = step->inputs[i];
        ELK_REQUIRE(input || i >= fewest, "input %zu is left out", i);
        if (!input) continue;
        if (i == definition->typed_input) ELK_TRY(elk_expect_type(input, definition->types));
        ELK_SUPPORT(input->count > 0 || definition->accepts_empty,
                    "input '%s' has the shape %s, with no elements", input->name,
                    elk_shape_text(&input->shape).text);
    }
    return ELK_OK;
}

/* Gives the node the image before padding instead, if it can take that. */
static void absorb_padding(const elk_graph *graph, elk_node *node, elk_trial *trial)
{
    if (!node->definition->absorbs_padding) return;
    const elk_node *pad = graph->values[node->op->inputs[0]].producer;
    if (!pad || pad->kind != ELK_NODE_HOST) return;
    const elk_image_padding padding = pad->step.adds_padding;
    const elk_value *image = &graph->values[pad->op->inputs[0]];
    if (!elk_pads_image(padding) || image->tensor.is_variable || image->tensor.data) return;
    trial->step.padding = padding;
    elk_tensor_set_shape(&trial->inputs[0], &image->tensor.shape);
    node->inputs[0] = image->home;
}

static uint64_t work_of(const elk_step *step)
{
    return step->multiply_adds + step->other_work;
}

/* Whether to run the step now. If so, its cost is counted. */
static bool agree_to_fold(elk_graph *graph, const elk_trial *trial)
{
    const elk_step *step = &trial->step;
    bool has_elements = false;
    for (size_t i = 0; i < step->output_count; i++) has_elements |= trial->outputs[i].count > 0;
    if (!has_elements) return true;
    uint64_t work = work_of(step);
    for (size_t i = 0; i < step->input_count; i++) {
        if (!elk_trial_reads(trial, i)) continue;
        if (!trial->inputs[i].data) return false;
        work += trial->inputs[i].count;
    }
    if (step->is_alias) return true;
    if (work > MAX_FOLDED_WORK - graph->folded_work) return false;
    graph->folded_work += work;
    return true;
}

static elk_status fold(elk_graph *graph, elk_node *node, elk_trial *trial)
{
    const elk_operator *op = node->op;
    elk_region **regions =
        elk_region_allocate(&trial->temporary, op->output_count, sizeof(elk_region *));
    if (!regions) return elk_out_of_memory();
    for (size_t i = 0; i < op->output_count; i++)
        regions[i] = &graph->values[op->outputs[i]].folded;
    const elk_status status = elk_trial_evaluate(trial, regions);
    if (status != ELK_OK) return status == ELK_INVALID_ARGUMENT ? ELK_INVALID_MODEL : status;

    for (size_t i = 0; i < op->output_count; i++) {
        elk_value *value = &graph->values[op->outputs[i]];
        value->tensor.data = trial->outputs[i].data;
        value->origin = ELK_ORIGIN_CONSTANT;
        value->producer = NULL;
    }
    node->kind = ELK_NODE_REMOVED;
    elk_region_free(&node->memory);
    return ELK_OK;
}

static elk_status run_copy(const elk_run *run)
{
    memcpy(run->outputs[0], run->inputs[0], *(const size_t *)run->parameters);
    return ELK_OK;
}

static elk_status prepare_host_node(elk_graph *graph, elk_node *node, elk_trial *trial)
{
    const elk_operator *op = node->op;
    elk_step *step = &trial->step;
    ELK_TRY(expect_as_defined(node->definition, step));
    absorb_padding(graph, node, trial);
    ELK_TRY(elk_trial_prepare(trial));
    for (size_t i = 0; i < op->output_count; i++) {
        ELK_TRY(expect_scale_for_each_channel(&trial->outputs[i]));
        graph->values[op->outputs[i]].tensor = trial->outputs[i];
    }
    if (agree_to_fold(graph, trial)) return fold(graph, node, trial);

    ELK_SUPPORT(work_of(step) <= ELK_MAX_MULTIPLY_ADDS - graph->run_work,
                "the model needs more than the limit of %llu multiply-adds for one run, or as many "
                "reads, which is too much work",
                (unsigned long long)ELK_MAX_MULTIPLY_ADDS);
    graph->run_work += work_of(step);
    for (size_t i = 0; i < op->input_count; i++)
        if (!elk_trial_reads(trial, i)) node->inputs[i] = ELK_NO_TENSOR;

    /* A variable may change while the alias is still in use. */
    if (step->is_alias && trial->inputs[0].is_variable) {
        step->is_alias = false;
        ELK_TRY(elk_step_finish(step, run_copy, &trial->inputs[0].bytes, sizeof(size_t)));
    }
    node->step = *step;
    ELK_TRY(elk_tabulate(graph, node));
    if (node->step.is_alias) {
        graph->values[op->outputs[0]].home = node->inputs[0];
        node->kind = ELK_NODE_REMOVED;
    }
    return ELK_OK;
}

/* Keeps the peak of memory low for float16 weights, which are widened and then packed. */
static void release_constants(elk_graph *graph, const elk_node *node)
{
    for (size_t i = 0; i < node->step.input_count; i++)
        if (node->inputs[i] != ELK_NO_TENSOR) graph->values[node->inputs[i]].is_kept = true;
    for (size_t i = 0; i < node->op->input_count; i++) {
        if (node->op->inputs[i] == ELK_NO_TENSOR) continue;
        elk_value *value = &graph->values[node->op->inputs[i]];
        if (--value->unprepared_readers == 0 && !value->is_kept) elk_region_free(&value->folded);
    }
}

/* Whoever runs it has sized its operands by the file, which an earlier operator may contradict. */
static elk_status prepare_external_node(const elk_graph *graph, elk_node *node)
{
    const elk_operator *op = node->op;
    for (size_t i = 0; i < op->input_count; i++) {
        if (op->inputs[i] == ELK_NO_TENSOR) continue;
        const elk_tensor *stated = &graph->model->tensors[op->inputs[i]];
        const elk_tensor *computed = &graph->values[op->inputs[i]].tensor;
        ELK_REQUIRE(computed->count == stated->count,
                    "its input '%s' is computed as %s, but the file gives it the shape %s",
                    stated->name, elk_shape_text(&computed->shape).text,
                    elk_shape_text(&stated->shape).text);
    }
    node->step = (elk_step){.input_count = op->input_count, .output_count = op->output_count};
    return ELK_OK;
}

/* The converter gives a float16 LSTM its first state this way. State starts at zero anyway. */
static bool widens_zeros_into_state(const elk_graph *graph, const elk_operator *op)
{
    if (op->code != ELK_OP_DEQUANTIZE || op->input_count != 1 || op->output_count != 1 ||
        op->inputs[0] == ELK_NO_TENSOR || !graph->values[op->outputs[0]].tensor.is_variable)
        return false;
    const elk_tensor *halves = &graph->model->tensors[op->inputs[0]];
    if (halves->dtype != ELK_FLOAT16 || !halves->data) return false;
    for (size_t i = 0; i < halves->count; i++)
        if (((const uint16_t *)halves->data)[i] != 0) return false;
    return true;
}

static elk_status prepare_node(elk_graph *graph, elk_node *node)
{
    const elk_operator *op = node->op;
    if (widens_zeros_into_state(graph, op)) {
        node->kind = ELK_NODE_REMOVED;
        return ELK_OK;
    }
    ELK_TRY(claim_operands(graph, node));
    node->inputs = elk_region_allocate(&graph->memory, op->input_count, sizeof *node->inputs);
    if (!node->inputs) return elk_out_of_memory();
    for (size_t i = 0; i < op->input_count; i++)
        node->inputs[i] =
            op->inputs[i] == ELK_NO_TENSOR ? ELK_NO_TENSOR : graph->values[op->inputs[i]].home;

    if (node->kind == ELK_NODE_EXTERNAL) return prepare_external_node(graph, node);
    elk_trial trial;
    elk_status status = elk_trial_begin(&trial, graph, node, &node->memory);
    if (status == ELK_OK) status = prepare_host_node(graph, node, &trial);
    elk_trial_end(&trial);
    return status;
}

/* Whoever runs the model allocates these, and the arena does not count them. */
static elk_status expect_boundary(elk_graph *graph, const int32_t *indices, size_t count,
                                  const char *what)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        ELK_TRY(expect_readable(&graph->values[indices[i]]));
        bytes += graph->values[indices[i]].tensor.bytes;
    }
    ELK_SUPPORT(bytes <= ELK_MAX_GRAPH_BYTES,
                "the model's %s take %llu bytes, and the limit is %zu", what,
                (unsigned long long)bytes, ELK_MAX_GRAPH_BYTES);
    return ELK_OK;
}

elk_status elk_graph_prepare(elk_graph *graph)
{
    elk_node *const end = graph->nodes + graph->node_count;
    ELK_TRY(expect_boundary(graph, graph->inputs, graph->input_count, "inputs"));
    for (size_t i = 0; i < graph->output_count; i++)
        graph->values[graph->outputs[i]].is_kept = true;
    for (const elk_node *node = graph->nodes; node < end; node++)
        for (size_t i = 0; node->kind != ELK_NODE_REMOVED && i < node->op->input_count; i++)
            if (node->op->inputs[i] != ELK_NO_TENSOR)
                graph->values[node->op->inputs[i]].unprepared_readers++;

    int64_t next_poll_ns = elk_deadline_in(ELK_INTERRUPT_POLL_NS);
    for (elk_node *node = graph->nodes; node < end; node++) {
        if (node->kind == ELK_NODE_REMOVED) continue;
        /* Packing a large model's weights takes seconds. */
        if (elk_coarse_now_ns() >= next_poll_ns) {
            ELK_TRY(elk_check_interrupt());
            next_poll_ns = elk_deadline_in(ELK_INTERRUPT_POLL_NS);
        }
        const elk_status status = prepare_node(graph, node);
        if (status != ELK_OK) return elk_node_fail(graph, node, status);
        release_constants(graph, node);
    }
    return expect_boundary(graph, graph->outputs, graph->output_count, "outputs");
}
