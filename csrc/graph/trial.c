/* Preparing an operator, and running it at load. */
#include "graph/trial.h"

#include "graph/passes/tables.h"

static elk_status copy_operands(elk_trial *trial, const elk_graph *graph, const int32_t *indices,
                                size_t count, size_t slots, elk_tensor **out_copies,
                                const elk_tensor *const **out_pointers)
{
    elk_tensor *copies = elk_region_allocate(&trial->temporary, count, sizeof *copies);
    const elk_tensor **pointers =
        elk_region_allocate(&trial->temporary, elk_max_size(count, slots), sizeof(elk_tensor *));
    if (!copies || !pointers) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        if (indices[i] == ELK_NO_TENSOR) continue;
        copies[i] = graph->values[indices[i]].tensor;
        pointers[i] = &copies[i];
    }
    *out_copies = copies;
    *out_pointers = pointers;
    return ELK_OK;
}

elk_status elk_trial_begin(elk_trial *trial, elk_graph *graph, const elk_node *node,
                           elk_region *memory)
{
    const elk_operator *op = node->op;
    *trial = (elk_trial){
        .step = {.op = op,
                 .input_count = op->input_count,
                 .output_count = op->output_count,
                 .intermediate_count = op->intermediate_count,
                 .kernels = &graph->kernels,
                 .threads = graph->threads,
                 .owner = &trial->owner},
        .owner = {.memory = memory, .budget = &graph->budget},
        .node = node,
        .options_reader = {.data = graph->model->file.data, .size = graph->model->file.size},
    };
    elk_step *step = &trial->step;
    step->options = elk_flatbuffer_table_at(&trial->options_reader, op->options_position);
    elk_tensor *intermediates;
    ELK_TRY(copy_operands(trial, graph, op->inputs, op->input_count, elk_node_input_slots(node),
                          &trial->inputs, &step->inputs));
    ELK_TRY(copy_operands(trial, graph, op->outputs, op->output_count, 0, &trial->outputs,
                          &step->outputs));
    ELK_TRY(copy_operands(trial, graph, op->intermediates, op->intermediate_count, 0,
                          &intermediates, &step->intermediates));
    trial->owner.outputs = trial->outputs;
    return ELK_OK;
}

void elk_trial_end(elk_trial *trial)
{
    elk_region_free(&trial->temporary);
}

static elk_status over_budget(void)
{
    return elk_fail(ELK_UNSUPPORTED, "the model needs more than the limit of %zu bytes at load",
                    ELK_MAX_GRAPH_BYTES);
}

elk_status elk_trial_prepare(elk_trial *trial)
{
    elk_step *step = &trial->step;
    const elk_operator_definition *definition = trial->node->definition;
    step->shape_operands = definition->shape_operands;
    const elk_status created = definition->create ? definition->create(step) : ELK_OK;
    for (size_t i = 0; i < step->output_count; i++) {
        elk_tensor *output = &trial->outputs[i];
        output->shape = (elk_shape){0};
        output->count = output->bytes = 0;
        output->data = NULL;
    }
    const elk_status status = created == ELK_OK ? definition->reshape(step) : created;
    ELK_REQUIRE(!trial->options_reader.damage,
                "its options are truncated or damaged. Download or copy the model file again");
    if (trial->owner.over_budget) return over_budget();
    ELK_TRY(status);
    ELK_SUPPORT(step->shared_scratch_bytes <= ELK_MAX_GRAPH_BYTES &&
                    step->worker_scratch_bytes <= ELK_MAX_GRAPH_BYTES &&
                    elk_step_scratch_bytes(step) <= ELK_MAX_GRAPH_BYTES,
                "it needs more than the limit of %zu bytes to work in", ELK_MAX_GRAPH_BYTES);
    if (!step->table) return ELK_OK;
    const elk_lookup lookup = {trial->outputs[0].count, step->table};
    return elk_step_finish(step, elk_run_lookup, &lookup, sizeof lookup);
}

bool elk_trial_reads(const elk_trial *trial, size_t input)
{
    const elk_step *step = &trial->step;
    if (step->is_alias || step->table) return input == 0;
    return step->inputs[input] && !elk_has_bit(step->packed_inputs, input);
}

/* Counts against the budget, which so bounds the time that loading takes. */
static elk_status allocate(elk_trial *trial, elk_region *region, size_t bytes, void **out_memory)
{
    trial->owner.memory = region;
    *out_memory = elk_step_allocate(&trial->step, bytes, 1);
    if (*out_memory) return ELK_OK;
    return trial->owner.over_budget ? over_budget() : elk_out_of_memory();
}

elk_status elk_trial_evaluate(elk_trial *trial, elk_region *const *regions)
{
    const elk_step *step = &trial->step;
    const size_t slots = elk_node_input_slots(trial->node);
    const void **inputs = elk_region_allocate(&trial->temporary, slots, sizeof *inputs);
    void **outputs = elk_region_allocate(&trial->temporary, step->output_count, sizeof *outputs);
    if (!inputs || !outputs) return elk_out_of_memory();
    for (size_t i = 0; i < step->input_count; i++)
        if (elk_trial_reads(trial, i)) inputs[i] = trial->inputs[i].data;

    size_t elements = 0;
    for (size_t i = 0; i < step->output_count; i++) {
        ELK_TRY(allocate(trial, regions[i], trial->outputs[i].bytes, &outputs[i]));
        trial->outputs[i].data = outputs[i];
        elements += trial->outputs[i].count;
    }
    if (elements == 0) return ELK_OK;
    if (step->is_alias) {
        memcpy(outputs[0], trial->inputs[0].data, trial->outputs[0].bytes);
        return ELK_OK;
    }
    void *scratch;
    ELK_TRY(allocate(trial, &trial->temporary, (size_t)elk_step_scratch_bytes(step), &scratch));
    elk_run run = elk_step_run(step, scratch);
    run.inputs = inputs;
    run.outputs = outputs;
    run.output_stride = elk_tensor_row_bytes(&trial->outputs[0]);
    return step->run(&run);
}
