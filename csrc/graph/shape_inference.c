/* Follows shapes from stage to stage, planning each segment whose inputs' values do not matter. */
#include "graph/shape_inference.h"

static void set_shape(elk_inferred_shapes *shapes, int32_t slot, const elk_shape *shape)
{
    shapes->slots[slot] = elk_array_borrow(shapes->slots[slot].dtype, shape, NULL);
}

static void use_stated_shape(elk_inferred_shapes *shapes, int32_t tensor_index)
{
    const elk_tensor *tensor = &shapes->function->tensors[tensor_index];
    const int32_t slot = shapes->function->places[tensor_index].slot;
    if (slot != ELK_NONE)
        shapes->slots[slot] = elk_array_borrow(tensor->dtype, &tensor->shape, NULL);
}

elk_status elk_inferred_shapes_init(elk_inferred_shapes *shapes, const elk_function *function)
{
    shapes->function = function;
    shapes->slots = elk_region_allocate(&shapes->memory, function->slot_count, sizeof(elk_array));
    shapes->is_guess = elk_region_allocate(&shapes->memory, function->slot_count, sizeof(bool));
    shapes->plans = elk_region_allocate(&shapes->memory, function->stage_count, sizeof(elk_plan *));
    if (!shapes->slots || !shapes->is_guess || !shapes->plans) return elk_out_of_memory();
    for (size_t i = 0; i < function->subgraph->tensor_count; i++)
        use_stated_shape(shapes, (int32_t)i);
    return ELK_OK;
}

static void guess_dynamic_outputs(elk_inferred_shapes *shapes, const elk_created_op *operation)
{
    const elk_operator *op = &operation->op;
    for (size_t i = 0; i < op->output_count; i++) {
        const int32_t slot = shapes->function->places[op->outputs[i]].slot;
        if (operation->definition->keeps_shapes)
            set_shape(shapes, slot, elk_inferred_shape(shapes, op->inputs[i]));
        shapes->is_guess[slot] = true;
    }
}

static elk_status infer_segment(elk_inferred_shapes *shapes, size_t stage, elk_plan_cache *cache,
                                bool is_permanent, elk_budget *budget)
{
    const elk_segment *segment = shapes->function->stages[stage].segment;
    bool has_key = false, is_guess = false;
    for (size_t i = 0; i < segment->inputs.count; i++) {
        has_key |= segment->inputs.ports[i].is_key;
        is_guess |= shapes->is_guess[segment->inputs.ports[i].place];
    }
    elk_plan **plan = &shapes->plans[stage];
    if (!has_key) *plan = elk_plan_cache_find(cache, segment, shapes->slots);
    if (!has_key && !*plan) {
        const elk_status status =
            elk_plan_cache_add(cache, segment, shapes->slots, is_permanent, budget, plan);
        if (!is_guess || !elk_is_about_model(status)) ELK_TRY(status);
    }
    for (size_t i = 0; i < segment->outputs.count; i++) {
        const elk_port *port = &segment->outputs.ports[i];
        if (*plan) set_shape(shapes, port->place, &(*plan)->values[port->value].tensor.shape);
        shapes->is_guess[port->place] = has_key || is_guess;
    }
    return ELK_OK;
}

elk_status elk_expect_boundary_bytes(uint64_t bytes, const char *what)
{
    ELK_SUPPORT(bytes <= ELK_MAX_GRAPH_BYTES,
                "the model's %s take %llu bytes, and the limit is %zu", what,
                (unsigned long long)bytes, ELK_MAX_GRAPH_BYTES);
    return ELK_OK;
}

static elk_status expect_boundary(const elk_inferred_shapes *shapes, const int32_t *tensors,
                                  size_t count, const char *what)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        elk_tensor tensor = shapes->function->tensors[tensors[i]];
        elk_tensor_set_shape(&tensor, elk_inferred_shape(shapes, tensors[i]));
        ELK_TRY(elk_expect_scale_for_each_channel(&tensor));
        bytes += tensor.bytes;
    }
    return elk_expect_boundary_bytes(bytes, what);
}

elk_status elk_infer_shapes(elk_inferred_shapes *shapes, elk_plan_cache *cache, bool is_permanent,
                            elk_budget *budget)
{
    const elk_function *function = shapes->function;
    ELK_TRY(expect_boundary(shapes, function->inputs, function->input_count, "inputs"));
    for (size_t i = 0; i < function->stage_count; i++) {
        if (function->stages[i].dynamic)
            guess_dynamic_outputs(shapes, function->stages[i].dynamic);
        else
            ELK_TRY(infer_segment(shapes, i, cache, is_permanent, budget));
    }
    for (size_t i = 0; i < function->output_count; i++) {
        const int32_t slot = function->places[function->outputs[i]].slot;
        shapes->has_dynamic_outputs |= slot != ELK_NONE && shapes->is_guess[slot];
    }
    return expect_boundary(shapes, function->outputs, function->output_count, "outputs");
}

static void release_plans(elk_inferred_shapes *shapes)
{
    for (size_t i = 0; shapes->plans && i < shapes->function->stage_count; i++) {
        elk_plan_release(shapes->plans[i]);
        shapes->plans[i] = NULL;
    }
}

void elk_inferred_shapes_give_up(elk_inferred_shapes *shapes)
{
    const elk_function *function = shapes->function;
    release_plans(shapes);
    for (size_t i = 0; i < function->output_count; i++)
        use_stated_shape(shapes, function->outputs[i]);
    shapes->needs_shapes = shapes->has_dynamic_outputs = true;
}

void elk_inferred_shapes_free(elk_inferred_shapes *shapes)
{
    release_plans(shapes);
    elk_region_free(&shapes->memory);
}
