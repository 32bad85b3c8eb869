/* Checking an operator's operands, and calling it outside a run. */
#include "graph/step_builder.h"

#include "graph/lookup.h"

static elk_status copy_operands(elk_step_builder *builder, const elk_tensor *const *tensors,
                                const int32_t *indices, size_t count, size_t slots,
                                elk_tensor **out_copies, const elk_tensor *const **out_pointers)
{
    elk_tensor *copies = elk_region_allocate(&builder->temporary, count, sizeof *copies);
    const elk_tensor **pointers =
        elk_region_allocate(&builder->temporary, elk_max_size(count, slots), sizeof(elk_tensor *));
    if (!copies || !pointers) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        if (indices[i] == ELK_NO_TENSOR) continue;
        copies[i] = *tensors[indices[i]];
        pointers[i] = &copies[i];
    }
    *out_copies = copies;
    *out_pointers = pointers;
    return ELK_OK;
}

elk_status elk_builder_begin(elk_step_builder *builder, const elk_build_context *context,
                             const elk_created_op *operation, const elk_tensor *const *tensors,
                             elk_budget *budget, elk_region *memory)
{
    const elk_operator *op = &operation->op;
    *builder = (elk_step_builder){
        .step = {.op = op,
                 .input_count = op->input_count,
                 .output_count = op->output_count,
                 .intermediate_count = op->intermediate_count,
                 .kernels = &context->kernels,
                 .threads = context->threads,
                 .created = operation->created,
                 .shape_operands = operation->shape_operands,
                 .packed_inputs = operation->packed_inputs,
                 .builder = builder},
        .operation = operation,
        .context = context,
        .budget = budget,
        .memory = memory,
        .options_reader = {.data = context->model->file.data, .size = context->model->file.size},
    };
    elk_step *step = &builder->step;
    step->options = elk_flatbuffer_table_at(&builder->options_reader, op->options_position);
    elk_tensor *intermediates;
    ELK_TRY(copy_operands(builder, tensors, op->inputs, op->input_count,
                          elk_padded_input_count(operation), &builder->inputs, &step->inputs));
    ELK_TRY(copy_operands(builder, tensors, op->outputs, op->output_count, 0, &builder->outputs,
                          &step->outputs));
    return copy_operands(builder, tensors, op->intermediates, op->intermediate_count, 0,
                         &intermediates, &step->intermediates);
}

void elk_builder_end(elk_step_builder *builder)
{
    elk_region_free(&builder->temporary);
}

static elk_status over_budget(void)
{
    return elk_fail(ELK_UNSUPPORTED, "the model needs more than the limit of %zu bytes at load",
                    ELK_MAX_GRAPH_BYTES);
}

/* What went wrong around an operator explains more than the operator's own status. */
static elk_status outcome(const elk_step_builder *builder, elk_status status)
{
    ELK_REQUIRE(!builder->options_reader.damage,
                "its options are truncated or damaged. Download or copy the model file again");
    return builder->is_over_budget ? over_budget() : status;
}

elk_status elk_expect_scale_for_each_channel(const elk_tensor *tensor)
{
    const int32_t axis = tensor->quantized_dimension;
    ELK_REQUIRE(tensor->scale_count <= 1 ||
                    (axis >= 0 && axis < tensor->shape.rank &&
                     (size_t)tensor->shape.dims[axis] == tensor->scale_count),
                "tensor '%s' has %zu scales for dimension %d of the shape %s", tensor->name,
                tensor->scale_count, axis, elk_shape_text(&tensor->shape).text);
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
        ELK_REQUIRE(input || (i >= fewest && !definition->perform), "input %zu is left out", i);
        if (input && i == definition->typed_input)
            ELK_TRY(elk_expect_type(input, definition->types));
    }
    return ELK_OK;
}

elk_status elk_builder_create(elk_step_builder *builder, elk_creation *creation)
{
    elk_step *step = &builder->step;
    const elk_operator_definition *definition = builder->operation->definition;
    ELK_TRY(expect_as_defined(definition, step));
    for (size_t i = 0; i < step->input_count; i++)
        if (builder->inputs[i].constant_id)
            ELK_TRY(elk_expect_scale_for_each_channel(&builder->inputs[i]));
    step->shape_operands = definition->shape_operands;
    builder->creation = creation;
    const elk_status status = definition->create ? definition->create(step) : ELK_OK;
    builder->creation = NULL;
    return outcome(builder, status);
}

static elk_status present_inputs(elk_step_builder *builder)
{
    const elk_step *step = &builder->step;
    for (size_t i = 0; i < step->input_count; i++) {
        elk_tensor *input = &builder->inputs[i];
        if (!step->inputs[i]) continue;
        if (elk_has_bit(step->packed_inputs, i)) input->data = NULL;
        ELK_TRY(elk_expect_scale_for_each_channel(input));
        ELK_REQUIRE(!input->blocks || elk_shape_equal(&input->shape, &input->blocks->shape),
                    "input '%s' has the shape %s, but its block-wise scales are for %s",
                    input->name, elk_shape_text(&input->shape).text,
                    elk_shape_text(&input->blocks->shape).text);
        ELK_SUPPORT(input->count > 0 || builder->operation->definition->accepts_empty,
                    "input '%s' has the shape %s, with no elements", input->name,
                    elk_shape_text(&input->shape).text);
    }
    return ELK_OK;
}

elk_status elk_builder_reshape(elk_step_builder *builder)
{
    elk_step *step = &builder->step;
    ELK_TRY(present_inputs(builder));
    for (size_t i = 0; i < step->output_count; i++) {
        elk_tensor *output = &builder->outputs[i];
        output->shape = (elk_shape){0};
        output->count = output->bytes = 0;
        output->data = NULL;
    }
    ELK_TRY(outcome(builder, builder->operation->definition->reshape(step)));
    for (size_t i = 0; i < step->output_count; i++)
        ELK_TRY(elk_expect_scale_for_each_channel(&builder->outputs[i]));
    ELK_SUPPORT(step->shared_scratch_bytes <= ELK_MAX_GRAPH_BYTES &&
                    step->worker_scratch_bytes <= ELK_MAX_GRAPH_BYTES &&
                    elk_step_scratch_bytes(step) <= ELK_MAX_GRAPH_BYTES,
                "it needs more than the limit of %zu bytes to work in", ELK_MAX_GRAPH_BYTES);
    if (!step->table) return ELK_OK;
    const elk_lookup lookup = {builder->outputs[0].count, step->table};
    return elk_step_finish(step, elk_run_lookup, &lookup, sizeof lookup);
}

bool elk_builder_reads(const elk_step_builder *builder, size_t input)
{
    const elk_step *step = &builder->step;
    if (step->is_alias || step->table) return input == 0;
    return step->inputs[input] && !elk_has_bit(step->packed_inputs, input);
}

bool elk_builder_can_fold(elk_step_builder *builder)
{
    const elk_step *step = &builder->step;
    bool has_elements = false;
    for (size_t i = 0; i < step->output_count; i++) has_elements |= builder->outputs[i].count > 0;
    if (!has_elements) return true;
    uint64_t work = elk_step_work(step);
    for (size_t i = 0; i < step->input_count; i++) {
        if (!elk_builder_reads(builder, i)) continue;
        if (!builder->inputs[i].data) return false;
        work += builder->inputs[i].count;
    }
    if (step->is_alias) return true;
    if (work > builder->budget->folding_work) return false;
    builder->budget->folding_work -= work;
    return true;
}

/* Counts against the budget, which so bounds the time that loading takes. */
static elk_status allocate(elk_step_builder *builder, elk_region *region, size_t bytes,
                           void **out_memory)
{
    elk_region *const usual = builder->memory;
    builder->memory = region;
    *out_memory = elk_step_allocate(&builder->step, bytes, 1);
    builder->memory = usual;
    if (*out_memory) return ELK_OK;
    return builder->is_over_budget ? over_budget() : elk_out_of_memory();
}

elk_status elk_builder_evaluate(elk_step_builder *builder, elk_region *const *regions)
{
    const elk_step *step = &builder->step;
    const size_t slots = elk_padded_input_count(builder->operation);
    const void **inputs = elk_region_allocate(&builder->temporary, slots, sizeof *inputs);
    void **outputs = elk_region_allocate(&builder->temporary, step->output_count, sizeof *outputs);
    if (!inputs || !outputs) return elk_out_of_memory();
    for (size_t i = 0; i < step->input_count; i++)
        if (elk_builder_reads(builder, i)) inputs[i] = builder->inputs[i].data;

    size_t elements = 0;
    for (size_t i = 0; i < step->output_count; i++) {
        ELK_TRY(allocate(builder, regions ? regions[i] : builder->memory, builder->outputs[i].bytes,
                         &outputs[i]));
        builder->outputs[i].data = outputs[i];
        elements += builder->outputs[i].count;
    }
    if (elements == 0) return ELK_OK;
    if (step->is_alias) {
        memcpy(outputs[0], builder->inputs[0].data, builder->outputs[0].bytes);
        return ELK_OK;
    }
    void *scratch;
    ELK_TRY(allocate(builder, &builder->temporary, (size_t)elk_step_scratch_bytes(step), &scratch));
    elk_run run = elk_step_run(step, scratch);
    run.inputs = inputs;
    run.outputs = outputs;
    run.output_stride = elk_tensor_row_bytes(&builder->outputs[0]);
    return step->run(&run);
}
