/* The first pass of a plan: reshaping each operator, folding what depends only on shapes, and
 * resolving aliases. */
#include "graph/passes/passes.h"
#include "graph/passes/tables.h"

/* Gives the node the image before padding instead, if it can take that. */
static void absorb_padding(const elk_plan *plan, elk_node *node, elk_step_builder *builder)
{
    if (!node->operation->definition->absorbs_padding) return;
    const elk_node *pad = plan->values[node->op->inputs[0]].producer;
    if (!pad || pad->kind != ELK_NODE_HOST) return;
    const elk_image_padding padding = pad->step.adds_padding;
    const elk_value *image = &plan->values[pad->op->inputs[0]];
    if (!elk_pads_image(padding) || image->tensor.is_variable ||
        image->origin == ELK_ORIGIN_CONSTANT)
        return;
    builder->step.padding = padding;
    elk_tensor_set_shape(&builder->inputs[0], &image->tensor.shape);
    node->inputs[0] = image->home;
}

static elk_status fold(elk_plan *plan, elk_node *node, elk_step_builder *builder)
{
    builder->memory = &plan->memory;
    const elk_status status = elk_builder_evaluate(builder, NULL);
    if (status != ELK_OK) return status == ELK_INVALID_ARGUMENT ? ELK_INVALID_MODEL : status;

    for (size_t i = 0; i < node->op->output_count; i++) {
        elk_value *value = &plan->values[node->op->outputs[i]];
        value->tensor.data = builder->outputs[i].data;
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

static elk_status reshape_host_node(elk_plan *plan, elk_node *node, elk_step_builder *builder)
{
    const elk_operator *op = node->op;
    elk_step *step = &builder->step;
    absorb_padding(plan, node, builder);
    ELK_TRY(elk_builder_reshape(builder));
    for (size_t i = 0; i < op->output_count; i++)
        plan->values[op->outputs[i]].tensor = builder->outputs[i];
    if (elk_builder_can_fold(builder)) return fold(plan, node, builder);

    ELK_SUPPORT(elk_step_work(step) <= ELK_MAX_MULTIPLY_ADDS - plan->run_work,
                "the model needs more than the limit of %llu multiply-adds for one run, or as many "
                "reads, which is too much work",
                (unsigned long long)ELK_MAX_MULTIPLY_ADDS);
    plan->run_work += elk_step_work(step);
    for (size_t i = 0; i < op->input_count; i++)
        if (!elk_builder_reads(builder, i)) node->inputs[i] = ELK_NO_TENSOR;

    /* A variable may change while the alias is still in use. */
    if (step->is_alias && builder->inputs[0].is_variable) {
        step->is_alias = false;
        ELK_TRY(elk_step_finish(step, run_copy, &builder->inputs[0].bytes, sizeof(size_t)));
    }
    node->step = *step;
    ELK_TRY(elk_tabulate(plan, node));
    if (node->step.is_alias) {
        plan->values[op->outputs[0]].home = node->inputs[0];
        node->kind = ELK_NODE_REMOVED;
    }
    return ELK_OK;
}

/* Whoever runs it has sized its operands by the file, which an earlier operator may contradict. */
static elk_status check_external_node(const elk_plan *plan, elk_node *node)
{
    const elk_operator *op = node->op;
    for (size_t i = 0; i < op->input_count; i++) {
        if (op->inputs[i] == ELK_NO_TENSOR) continue;
        const elk_tensor *stated =
            &plan->context->model->subgraphs[0].tensors[node->operation->in_file->inputs[i]];
        const elk_tensor *computed = &plan->values[op->inputs[i]].tensor;
        ELK_REQUIRE(computed->count == stated->count,
                    "its input '%s' is computed as %s, but the file gives it the shape %s",
                    stated->name, elk_shape_text(&computed->shape).text,
                    elk_shape_text(&stated->shape).text);
    }
    node->step = (elk_step){.input_count = op->input_count, .output_count = op->output_count};
    return ELK_OK;
}

static elk_status reshape_node(elk_plan *plan, elk_node *node)
{
    const elk_operator *op = node->op;
    node->inputs = elk_region_allocate(&plan->memory, op->input_count, sizeof *node->inputs);
    if (!node->inputs) return elk_out_of_memory();
    for (size_t i = 0; i < op->input_count; i++)
        node->inputs[i] =
            op->inputs[i] == ELK_NO_TENSOR ? ELK_NO_TENSOR : plan->values[op->inputs[i]].home;
    for (size_t i = 0; i < op->output_count; i++) {
        plan->values[op->outputs[i]].origin = ELK_ORIGIN_NODE;
        plan->values[op->outputs[i]].producer = node;
    }

    if (node->kind == ELK_NODE_EXTERNAL) return check_external_node(plan, node);
    elk_step_builder builder;
    elk_status status = elk_builder_begin(&builder, plan->context, node->operation, plan->tensors,
                                          &plan->budget, &node->memory);
    if (status == ELK_OK) status = reshape_host_node(plan, node, &builder);
    elk_builder_end(&builder);
    return status;
}

elk_status elk_plan_reshape(elk_plan *plan)
{
    int64_t next_poll_ns = elk_deadline_in(ELK_INTERRUPT_POLL_NS);
    for (elk_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
        ELK_TRY(elk_poll_interrupt(&next_poll_ns));
        const elk_status status = reshape_node(plan, node);
        if (status != ELK_OK) return elk_operation_fail(node->operation, status);
    }
    return ELK_OK;
}
