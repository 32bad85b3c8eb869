/* Creating a subgraph's operators, and folding those whose inputs are all constant. */
#include "graph/passes/create.h"

#include "format/tflite/sparsity.h"

/* Each entry point of a language model expands the same packed weights, and frees them again. Only
 * one byte in this many then stays counted, which still bounds the time that a load takes. */
enum { FREED_SHARE = 8 };

/* What the pass knows of one tensor. */
typedef struct tensor_use {
    bool has_value;

    /* A constant that was computed here is freed once only packed copies of it are needed. That
     * keeps the peak of memory low for float16 weights, which are widened and then packed. */
    elk_region folded;
    size_t readers_left;
    bool is_kept;
} tensor_use;

typedef struct elk_create_pass {
    elk_function *function;
    const elk_build_context *context;
    elk_creation *creation;
    elk_budget *budget;
    const elk_tensor **tensors; /* the function's */
    tensor_use *uses;
} pass;

static elk_status expect_supported(const elk_tensor *tensor)
{
    ELK_SUPPORT(!tensor->unsupported, "tensor '%s' %s, which elkhorn does not support",
                tensor->name, tensor->unsupported);
    return ELK_OK;
}

static elk_status expect_no_blocks(const elk_tensor *tensor)
{
    ELK_SUPPORT(!tensor->blocks,
                "tensor '%s' has block-wise quantization, which the operator does not take there",
                tensor->name);
    return ELK_OK;
}

/* Writes out a constant that the file stores sparse, or with several values in a byte. */
static elk_status expand(const pass *p, int32_t index)
{
    elk_tensor *tensor = &p->function->tensors[index];
    ELK_SUPPORT(
        tensor->bytes <= p->budget->bytes,
        "the model's sparse and 4-bit tensors need more than the limit of %zu bytes at load",
        ELK_MAX_GRAPH_BYTES);
    p->budget->bytes -= tensor->bytes;
    void *elements =
        elk_region_allocate(&p->uses[index].folded, tensor->bytes + ELK_TENSOR_SLACK, 1);
    if (!elements) return elk_out_of_memory();
    tensor->data = elements;
    if (tensor->narrow_data) {
        elk_tensor_unpack(tensor, 0, tensor->count, elements);
        return ELK_OK;
    }
    tensor->constant_id = ++p->creation->last_constant_id;
    return elk_densify(tensor, elements);
}

elk_status elk_step_expand(elk_step *step, size_t input)
{
    elk_tensor *copy = &step->builder->inputs[input];
    if (!copy->narrow_data || copy->data) return ELK_OK;
    const pass *p = step->builder->creation->pass;
    const int32_t index = step->op->inputs[input];
    if (!p->tensors[index]->data) ELK_TRY(expand(p, index));
    copy->data = p->tensors[index]->data;
    return ELK_OK;
}

static elk_status claim_for_reading(const pass *p, int32_t index, bool may_be_narrow)
{
    elk_tensor *tensor = &p->function->tensors[index];
    ELK_TRY(expect_supported(tensor));
    if (tensor->narrow_data && !tensor->data && !may_be_narrow) return expand(p, index);
    if (p->uses[index].has_value) return ELK_OK;
    if (tensor->is_variable) {
        p->function->places[index].variable = (int32_t)p->creation->variable_count++;
    } else if (tensor->sparsity) {
        ELK_TRY(expand(p, index));
    } else {
        /* The file cannot tell an empty constant from a tensor with no data. */
        static const _Alignas(ELK_ALIGNMENT) uint8_t no_elements[ELK_TENSOR_SLACK];
        ELK_REQUIRE(tensor->count == 0,
                    "tensor '%s' is read before anything computes it: the model has a cycle or is "
                    "damaged",
                    tensor->name);
        tensor->data = no_elements;
        tensor->constant_id = ++p->creation->last_constant_id;
    }
    p->uses[index].has_value = true;
    return ELK_OK;
}

/* Operators trust a handle, so only those that make one or pass one on may give it. */
static bool may_give_handles(const elk_created_op *operation)
{
    if (elk_is_dynamic(operation))
        return operation->definition->subgraph_options || operation->definition->lists_subgraphs;
    return operation->op.code == ELK_OP_VAR_HANDLE || operation->op.code == ELK_OP_HASHTABLE;
}

static elk_status claim_inputs(const pass *p, const elk_created_op *operation)
{
    const elk_operator *op = &operation->op;
    const uint32_t narrow = operation->definition ? operation->definition->narrow_inputs : 0;
    const uint32_t blockwise = operation->definition ? operation->definition->blockwise_inputs : 0;
    for (size_t i = 0; i < op->input_count; i++) {
        if (op->inputs[i] == ELK_NO_TENSOR) continue;
        if (!elk_has_bit(blockwise, i)) ELK_TRY(expect_no_blocks(p->tensors[op->inputs[i]]));
        ELK_TRY(claim_for_reading(p, op->inputs[i], elk_has_bit(narrow, i)));
    }
    return ELK_OK;
}

static elk_status claim_operands(const pass *p, const elk_created_op *operation)
{
    const elk_operator *op = &operation->op;
    ELK_TRY(claim_inputs(p, operation));
    for (size_t i = 0; i < op->intermediate_count; i++) {
        ELK_TRY(expect_supported(p->tensors[op->intermediates[i]]));
        ELK_TRY(expect_no_blocks(p->tensors[op->intermediates[i]]));
    }
    ELK_REQUIRE(op->output_count > 0 || elk_is_dynamic(operation), "it has no output");
    for (size_t i = 0; i < op->output_count; i++) {
        const elk_tensor *output = p->tensors[op->outputs[i]];
        ELK_TRY(expect_supported(output));
        ELK_TRY(expect_no_blocks(output));
        ELK_REQUIRE(!p->uses[op->outputs[i]].has_value && !output->is_variable,
                    "its output '%s' already has a value", output->name);
        ELK_SUPPORT(!output->is_resource || may_give_handles(operation),
                    "its output '%s' has the type resource", output->name);
        p->uses[op->outputs[i]].has_value = true;
    }
    return ELK_OK;
}

/* The float16 buffer of the file that `op` widens, or NULL if it does something else. */
static const elk_tensor *widened_by(const pass *p, const elk_operator *op)
{
    if (op->code != ELK_OP_DEQUANTIZE || op->input_count != 1 || op->output_count != 1 ||
        op->inputs[0] == ELK_NO_TENSOR)
        return NULL;
    const elk_tensor *halves = &p->function->subgraph->tensors[op->inputs[0]];
    return halves->dtype == ELK_FLOAT16 && halves->data ? halves : NULL;
}

/* The converter gives a float16 LSTM its first state this way. State starts at zero anyway. */
static bool widens_zeros_into_state(const pass *p, const elk_operator *op)
{
    const elk_tensor *halves = widened_by(p, op);
    if (!halves || !p->tensors[op->outputs[0]]->is_variable) return false;
    for (size_t i = 0; i < halves->count; i++)
        if (((const uint16_t *)halves->data)[i] != 0) return false;
    return true;
}

static bool reads_only_constants(const pass *p, const elk_created_op *operation)
{
    for (size_t i = 0; i < operation->op.input_count; i++) {
        const int32_t input = operation->op.inputs[i];
        if (input != ELK_NO_TENSOR && !p->tensors[input]->constant_id) return false;
    }
    return !elk_is_dynamic(operation);
}

static elk_status fold(const pass *p, elk_step_builder *builder)
{
    const elk_operator *op = builder->step.op;
    elk_region **regions =
        elk_region_allocate(&builder->temporary, op->output_count, sizeof(elk_region *));
    if (!regions) return elk_out_of_memory();
    for (size_t i = 0; i < op->output_count; i++) regions[i] = &p->uses[op->outputs[i]].folded;
    const elk_status status = elk_builder_evaluate(builder, regions);
    if (status != ELK_OK) return status == ELK_INVALID_ARGUMENT ? ELK_INVALID_MODEL : status;

    /* Each subgraph widens a float16 buffer for itself, and all get the same weights. */
    const elk_tensor *halves = widened_by(p, op);
    for (size_t i = 0; i < op->output_count; i++) {
        elk_tensor *output = &p->function->tensors[op->outputs[i]];
        *output = builder->outputs[i];
        output->constant_id = halves ? ELK_WIDENED_CONSTANT_IDS + halves->constant_id
                                     : ++p->creation->last_constant_id;
    }
    return ELK_OK;
}

static elk_status create_or_fold(const pass *p, elk_created_op *operation,
                                 elk_step_builder *builder, bool *out_is_folded)
{
    ELK_TRY(elk_builder_create(builder, p->creation));
    operation->created = builder->step.created;
    operation->shape_operands = builder->step.shape_operands;
    operation->packed_inputs = builder->step.packed_inputs;
    if (!reads_only_constants(p, operation)) return ELK_OK;
    builder->memory = &builder->temporary;
    ELK_TRY(elk_builder_reshape(builder));
    *out_is_folded = elk_builder_can_fold(builder);
    return *out_is_folded ? fold(p, builder) : ELK_OK;
}

static elk_status create_operation(const pass *p, elk_created_op *operation, bool *out_is_gone)
{
    *out_is_gone = widens_zeros_into_state(p, &operation->op);
    if (*out_is_gone) return ELK_OK;
    ELK_TRY(claim_operands(p, operation));
    if (!operation->definition) return ELK_OK;

    elk_region memory = {0};
    elk_step_builder builder;
    elk_status status =
        elk_builder_begin(&builder, p->context, operation, p->tensors, p->budget, &memory);
    if (status == ELK_OK) status = create_or_fold(p, operation, &builder, out_is_gone);
    elk_builder_end(&builder);
    if (*out_is_gone)
        elk_region_free(&memory);
    else
        elk_region_move(&memory, p->creation->memory);
    return status;
}

static void release_constants(const pass *p, const elk_created_op *operation, bool is_gone)
{
    for (size_t i = 0; i < operation->op.input_count; i++) {
        const int32_t input = operation->op.inputs[i];
        if (input == ELK_NO_TENSOR) continue;
        tensor_use *use = &p->uses[input];
        use->is_kept |= !is_gone && !elk_has_bit(operation->packed_inputs, i);
        if (--use->readers_left || use->is_kept || !use->folded.blocks) continue;
        elk_region_free(&use->folded);
        elk_tensor *tensor = &p->function->tensors[input];
        tensor->data = NULL;
        if (tensor->narrow_data) p->budget->bytes += tensor->bytes - tensor->bytes / FREED_SHARE;
    }
}

static elk_status mark_boundary(const pass *p)
{
    elk_function *function = p->function;
    for (size_t i = 0; i < function->input_count; i++) {
        elk_tensor *input = &function->tensors[function->inputs[i]];
        ELK_TRY(expect_supported(input));
        ELK_REQUIRE(!p->uses[function->inputs[i]].has_value, "the model lists input '%s' twice",
                    input->name);
        p->uses[function->inputs[i]].has_value = true;
        input->data = input->narrow_data = NULL;
        input->constant_id = 0;
    }
    for (size_t i = 0; i < function->output_count; i++)
        p->uses[function->outputs[i]].is_kept = true;
    return ELK_OK;
}

static elk_status create_all(const pass *p, elk_created_op *operations, size_t *count)
{
    const elk_function *function = p->function;
    ELK_TRY(mark_boundary(p));
    for (size_t i = 0; i < function->subgraph->tensor_count; i++) {
        p->tensors[i] = &function->tensors[i];
        if (function->tensors[i].data || function->tensors[i].narrow_data)
            p->uses[i].has_value = true;
    }
    for (size_t i = 0; i < *count; i++)
        for (size_t k = 0; k < operations[i].op.input_count; k++)
            if (operations[i].op.inputs[k] != ELK_NO_TENSOR)
                p->uses[operations[i].op.inputs[k]].readers_left++;

    size_t kept = 0;
    int64_t next_poll_ns = elk_deadline_in(ELK_INTERRUPT_POLL_NS);
    for (size_t i = 0; i < *count; i++) {
        ELK_TRY(elk_poll_interrupt(&next_poll_ns));
        bool is_gone;
        const elk_status status = create_operation(p, &operations[i], &is_gone);
        if (status != ELK_OK) return elk_operation_fail(&operations[i], status);
        release_constants(p, &operations[i], is_gone);
        if (!is_gone) operations[kept++] = operations[i];
    }
    *count = kept;
    for (size_t i = 0; i < function->output_count; i++)
        ELK_TRY(claim_for_reading(p, function->outputs[i], false));
    return ELK_OK;
}

elk_status elk_create_operations(elk_function *function, elk_created_op *operations, size_t *count,
                                 const elk_build_context *context, elk_creation *creation,
                                 elk_budget *budget)
{
    const size_t tensor_count = function->subgraph->tensor_count;
    elk_region temporary = {0};
    const pass p = {function,
                    context,
                    creation,
                    budget,
                    elk_region_allocate(&temporary, tensor_count, sizeof(elk_tensor *)),
                    elk_region_allocate(&temporary, tensor_count, sizeof(tensor_use))};
    creation->pass = &p;
    const elk_status status =
        p.tensors && p.uses ? create_all(&p, operations, count) : elk_out_of_memory();
    creation->pass = NULL;
    for (size_t i = 0; p.uses && i < tensor_count; i++)
        elk_region_move(&p.uses[i].folded, creation->memory);
    elk_region_free(&temporary);
    return status;
}
