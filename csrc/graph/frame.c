/* Passes a caller's buffers to an entry's function, and its results back. */
#include "graph/frame.h"

#include "format/string_copy.h"
#include "graph/interpreter.h"

typedef struct output {
    void *data; /* NULL until its shape is known */
    size_t bytes;
} output;

struct elk_frame {
    elk_interpreter interpreter;
    size_t usual_arena_bytes;

    /* The current run. */
    elk_invocation invocation;
    const elk_entry *entry;
    const elk_inferred_shapes *described;
    const elk_node *external;
    uint64_t output_bytes;
    bool has_narrow_inputs; /* that have not been checked yet */
    bool has_string_outputs;
    output outputs[];
};

static bool holds_strings(const elk_frame *frame, size_t index)
{
    const elk_tensor *tensors = frame->described->function->tensors;
    return tensors[frame->entry->outputs.tensors[index]].dtype == ELK_STRING;
}

static elk_status find_output(elk_frame *frame, size_t index, const elk_shape *shape, size_t bytes)
{
    static _Alignas(ELK_ALIGNMENT) uint8_t no_elements[1];
    const elk_invocation *invocation = &frame->invocation;
    const int32_t tensor = frame->entry->outputs.tensors[index];
    void **data = &frame->outputs[index].data;
    frame->outputs[index].bytes = bytes;
    frame->has_string_outputs |= holds_strings(frame, index);
    if (invocation->outputs) {
        const elk_shape *described = elk_inferred_shape(frame->described, tensor);
        if (!elk_shape_equal(shape, described))
            return elk_fail(ELK_INVALID_ARGUMENT,
                            "output '%s' came out with the shape %s, but a batch, a binding or "
                            "elk_run() needs the described %s: make a single request, and let it "
                            "size the outputs",
                            frame->described->function->tensors[tensor].name,
                            elk_shape_text(shape).text, elk_shape_text(described).text);
        if (bytes) *data = (uint8_t *)invocation->outputs[index] + invocation->item * bytes;
    } else {
        ELK_TRY(elk_expect_boundary_bytes(frame->output_bytes += bytes, "outputs"));
        ELK_TRY(invocation->allocate_output(invocation->user_data, index, shape, data));
    }
    if (bytes == 0) *data = no_elements;
    return ELK_OK;
}

static elk_status place_result(elk_interpreter *interpreter, int32_t slot, const elk_tensor *tensor,
                               void **out_data)
{
    elk_frame *frame = ELK_CONTAINER(interpreter, elk_frame, interpreter);
    const int32_t index = frame->entry->output_of_slot[slot];
    if (index == ELK_NONE) return ELK_OK;
    ELK_TRY(find_output(frame, (size_t)index, &tensor->shape, tensor->bytes));
    *out_data = frame->outputs[index].data;
    return ELK_OK;
}

elk_status elk_frame_create(elk_module *module, elk_frame **out_frame)
{
    size_t most_outputs = 0;
    for (size_t i = 0; i < module->entry_count; i++)
        most_outputs = elk_max_size(most_outputs, module->entries[i].outputs.count);
    elk_frame *frame = calloc(1, sizeof *frame + most_outputs * sizeof(output));
    if (!frame) return elk_out_of_memory();
    frame->interpreter.place_result = place_result;
    elk_status status = elk_interpreter_init(&frame->interpreter, module);
    if (status == ELK_OK && module->entries[0].refusal.status == ELK_OK)
        status = elk_interpreter_warm_up(&frame->interpreter, &module->graphs[0].described);
    frame->usual_arena_bytes = frame->interpreter.arena_bytes;
    if (status == ELK_OK)
        *out_frame = frame;
    else
        elk_frame_destroy(frame);
    return status;
}

void elk_frame_destroy(elk_frame *frame)
{
    if (!frame) return;
    elk_interpreter_free(&frame->interpreter);
    free(frame);
}

static void drop_run(elk_interpreter *interpreter)
{
    if (interpreter->depth) elk_interpreter_leave(interpreter);
    if (interpreter->variables.changed_count) elk_variables_discard(&interpreter->variables);
    if (interpreter->store.strings) elk_array_store_release_strings(&interpreter->store);
}

elk_status elk_frame_begin(elk_frame *frame, const elk_invocation *invocation)
{
    elk_interpreter *interpreter = &frame->interpreter;
    drop_run(interpreter);
    const elk_entry *entry = elk_module_entry(interpreter->module, invocation->entry);
    ELK_TRY(elk_expect_no_refusal(&entry->refusal));
    frame->invocation = *invocation;
    frame->entry = entry;
    frame->described = &interpreter->module->graphs[entry->subgraph].described;
    frame->output_bytes = 0;
    frame->has_narrow_inputs = frame->has_string_outputs = false;
    for (size_t i = 0; i < entry->outputs.count; i++) frame->outputs[i].data = NULL;
    interpreter->variables.instance = invocation->instance;
    interpreter->work = interpreter->new_plans = 0;

    const elk_function *function = frame->described->function;
    ELK_TRY(elk_interpreter_enter(interpreter, function));
    for (size_t i = 0; entry->zeros && i < function->input_count; i++) {
        const elk_tensor *input = &function->tensors[function->inputs[i]];
        interpreter->calls[0].slots[function->places[function->inputs[i]].slot] =
            elk_array_borrow(input->dtype, &input->shape, entry->zeros);
    }
    for (size_t i = 0; i < entry->inputs.count; i++) {
        const int32_t slot = function->places[entry->inputs.tensors[i]].slot;
        elk_array *input = &interpreter->calls[0].slots[slot];
        *input = frame->described->slots[slot];
        frame->has_narrow_inputs |= function->tensors[entry->inputs.tensors[i]].narrow_bits != 0;
        if (invocation->input_shapes)
            *input = elk_array_borrow(input->dtype, &invocation->input_shapes[i], NULL);
        if (input->bytes)
            input->data = (const uint8_t *)invocation->inputs[i] + invocation->item * input->bytes;
    }
    return ELK_OK;
}

/* A caller gives a byte for each 4-bit or 2-bit value, and operators rely on the type's range. */
static elk_status expect_range(const elk_tensor *tensor, const elk_array *given)
{
    const int count = 1 << tensor->narrow_bits, low = tensor->dtype == ELK_INT8 ? -count / 2 : 0;
    const uint8_t *values = given->data;
    for (size_t i = 0; i < given->bytes; i++)
        if ((uint8_t)(values[i] - low) >= count)
            return elk_fail(ELK_INVALID_ARGUMENT,
                            "input '%s' has %d-bit values, from %d to %d, and element %zu is "
                            "outside that range",
                            tensor->name, tensor->narrow_bits, low, low + count - 1, i);
    return ELK_OK;
}

static elk_status check_narrow_inputs(elk_frame *frame)
{
    const elk_function *function = frame->described->function;
    frame->has_narrow_inputs = false;
    for (size_t i = 0; i < frame->entry->inputs.count; i++) {
        const int32_t index = frame->entry->inputs.tensors[i];
        const elk_array *given = &frame->interpreter.calls[0].slots[function->places[index].slot];
        if (function->tensors[index].narrow_bits)
            ELK_TRY(expect_range(&function->tensors[index], given));
    }
    return ELK_OK;
}

/* For an output that no segment has written in place: a constant, an input, a dynamic operator's
 * result, or a tensor that is listed twice. */
static elk_status copy_output(elk_frame *frame, size_t index)
{
    elk_array value = {0};
    ELK_TRY(
        elk_interpreter_read(&frame->interpreter, frame->entry->outputs.tensors[index], &value));
    const elk_status status = find_output(frame, index, &value.shape, value.bytes);
    if (status == ELK_OK) memmove(frame->outputs[index].data, value.data, value.bytes);
    elk_array_release(&frame->interpreter.store, &value);
    return status;
}

/* Until now they refer to the caller's inputs, the file, the instance and the run's own memory. */
static elk_status copy_string_bytes(elk_frame *frame, const output *result)
{
    const elk_invocation *invocation = &frame->invocation;
    const size_t count = result->bytes / sizeof(elk_string);
    if (count == 0) return ELK_OK;
    char *bytes;
    ELK_TRY(invocation->allocate_string_bytes(invocation->user_data,
                                              elk_strings_size(result->data, count), &bytes));
    elk_strings_move(result->data, count, bytes);
    return ELK_OK;
}

static elk_status advance(elk_frame *frame)
{
    if (frame->has_narrow_inputs) ELK_TRY(check_narrow_inputs(frame));
    ELK_TRY(elk_interpreter_advance(&frame->interpreter, &frame->external));
    if (frame->external) return ELK_OK;
    for (size_t i = 0; i < frame->entry->outputs.count; i++)
        if (!frame->outputs[i].data) ELK_TRY(copy_output(frame, i));
    for (size_t i = 0; frame->has_string_outputs && i < frame->entry->outputs.count; i++)
        if (holds_strings(frame, i)) ELK_TRY(copy_string_bytes(frame, &frame->outputs[i]));
    elk_interpreter_leave(&frame->interpreter);
    return ELK_OK;
}

elk_status elk_frame_advance(elk_frame *frame, const elk_run_context *context,
                             const elk_operator **out_external)
{
    frame->interpreter.context = context;
    const elk_status status = advance(frame);
    *out_external =
        status == ELK_OK && frame->external ? frame->external->operation->in_file : NULL;
    if (status == ELK_OK) return ELK_OK;
    /* A run that met a limit may have taken gigabytes. */
    drop_run(&frame->interpreter);
    elk_interpreter_trim(&frame->interpreter, frame->usual_arena_bytes);
    return status;
}

void *elk_frame_operand(elk_frame *frame, int32_t tensor_index)
{
    const elk_operator *in_file = frame->external->operation->in_file, *op = frame->external->op;
    for (size_t i = 0; i < op->input_count; i++)
        if (in_file->inputs[i] == tensor_index)
            return elk_plan_runner_address(frame->interpreter.paused, op->inputs[i]);
    for (size_t i = 0; i < op->output_count; i++)
        if (in_file->outputs[i] == tensor_index)
            return elk_plan_runner_address(frame->interpreter.paused, op->outputs[i]);
    return NULL;
}

elk_status elk_frame_variable(elk_frame *frame, int32_t tensor_index, void **out_data)
{
    const elk_function *function = &frame->interpreter.module->graphs[0].function;
    const int32_t variable = function->places[tensor_index].variable;
    *out_data = NULL;
    if (variable == ELK_NONE) return ELK_OK;
    return elk_variables_open(&frame->interpreter.variables, variable,
                              &function->tensors[tensor_index], out_data);
}

elk_status elk_frame_commit(const elk_frame *frame, elk_instance *instance)
{
    const elk_variables *variables = &frame->interpreter.variables;
    return elk_instance_store(instance, variables->assigned, variables->changed,
                              variables->changed_count);
}
