/* Making one step of a depthwise convolution and its neighbours: see
 * kernels/matrix/convolution_chain.h.
 */
#include "graph/passes/passes.h"
#include "kernels/matrix/convolution_chain.h"

static void run_strip(void *context, size_t index, int worker)
{
    const elk_run *run = context;
    const elk_convolution_call call = {
        .kernels = run->kernels,
        .input = run->inputs[0],
        .output = run->outputs[0],
        .output_stride = run->output_stride,
        .output_table = run->output_table,
    };
    elk_chain_run(run->parameters, &call, index, elk_run_scratch(run, worker));
}

static elk_status run_chain(const elk_run *run)
{
    const elk_chain *chain = run->parameters;
    elk_thread_pool_run(run->pool, chain->task_count, run_strip, (void *)run);
    return ELK_OK;
}

/* The step that is `direction` from this one, or NULL. */
static elk_node *neighbour(const elk_plan *plan, const elk_node *node, ptrdiff_t direction)
{
    for (ptrdiff_t i = node - plan->nodes + direction; i >= 0 && (size_t)i < plan->node_count;
         i += direction)
        if (plan->nodes[i].kind != ELK_NODE_REMOVED) return &plan->nodes[i];
    return NULL;
}

/* Whether both are layers, and the first's results go only and unchanged to the second. */
static bool feeds(const elk_plan *plan, const elk_node *first, const elk_node *second)
{
    if (!first || !second || !first->step.layer || !second->step.layer) return false;
    const int32_t between = first->op->outputs[0];
    return second->inputs[0] == between && plan->values[between].readers == 1 &&
           !first->output_table;
}

/* `last` takes over the work of the layer that feeds it. */
static void take_over(elk_node *last, elk_node *earlier)
{
    last->inputs[0] = earlier->inputs[0];
    last->step.multiply_adds += earlier->step.multiply_adds;
    last->chained_layers++;
    elk_region_move(&earlier->memory, &last->memory);
    earlier->kind = ELK_NODE_REMOVED;
}

static elk_status chain_around(elk_plan *plan, elk_node *middle)
{
    elk_node *before = neighbour(plan, middle, -1), *after = neighbour(plan, middle, 1);
    const elk_packed_layer *const layers[ELK_CHAIN_LINKS] = {
        feeds(plan, before, middle) ? before->step.layer : NULL,
        middle->step.layer,
        feeds(plan, middle, after) ? after->step.layer : NULL,
    };
    elk_chain planned;
    if (!elk_chain_plan(layers, plan->context->threads, &planned)) return ELK_OK;
    const size_t bytes = sizeof planned + planned.offset_count * sizeof(uint32_t);
    if (bytes > plan->budget.bytes) return ELK_OK;
    plan->budget.bytes -= bytes;

    elk_node *last = planned.links[ELK_CHAIN_AFTER].packed ? after : middle;
    elk_chain *chain = elk_region_allocate(&last->memory, 1, bytes);
    if (!chain) return elk_out_of_memory();
    *chain = planned;
    elk_chain_set_offsets(chain, (uint32_t *)(chain + 1));
    if (last != middle) take_over(last, middle);
    if (planned.links[ELK_CHAIN_BEFORE].packed) take_over(last, before);
    last->step.run = run_chain;
    last->step.parameters = chain;
    last->step.worker_scratch_bytes = chain->scratch_bytes;
    last->step.layer = NULL;
    return ELK_OK;
}

elk_status elk_plan_chain_layers(elk_plan *plan)
{
    for (elk_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++)
        if (node->kind == ELK_NODE_HOST && node->step.layer) ELK_TRY(chain_around(plan, node));
    return ELK_OK;
}
