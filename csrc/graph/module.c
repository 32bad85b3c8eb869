/* Loading a module: making a function of each subgraph that an entry reaches. */
#include "graph/module.h"

#include "graph/call_graph.h"
#include "graph/fixed_shapes.h"
#include "graph/missing_operators.h"
#include "graph/module_parts.h"
#include "graph/operators/resource/constant_tables.h"
#include "graph/passes/create.h"
#include "graph/passes/select.h"
#include "graph/passes/stages.h"
#include "graph/registry.h"

typedef struct loader {
    elk_module *module;
    const elk_model *model;
    const elk_module_options *options;
    elk_creation creation;
    int32_t *reachable; /* from the current entry */
    size_t reachable_count;
    bool *is_selected; /* by operator, if the module is a part of the main graph */
    elk_region temporary;
} loader;

/* Keeps a failure that is the model's own for later, and returns any other. */
static elk_status remember(elk_module *module, elk_status status, elk_refusal *refusal)
{
    if (!elk_is_about_model(status)) return status;
    refusal->status = status;
    refusal->message =
        elk_region_string(&module->memory, elk_last_error(), strlen(elk_last_error()));
    return refusal->message ? ELK_OK : elk_out_of_memory();
}

static bool is_wanted(const loader *load, int32_t subgraph, size_t number)
{
    return subgraph != 0 || !load->is_selected || load->is_selected[number];
}

static elk_status expect_definitions(const loader *load, elk_entry *entry)
{
    elk_missing_operators missing = {0};
    for (size_t i = 0; i < load->reachable_count; i++) {
        const int32_t index = load->reachable[i];
        const elk_subgraph *graph = &load->model->subgraphs[index];
        for (size_t k = 0; k < graph->operator_count; k++) {
            const elk_operator *op = &graph->operators[k];
            const bool is_external =
                index == 0 && elk_operator_is_custom(op, load->options->external_operator);
            if (is_external || !is_wanted(load, index, k) || elk_registry_find(op)) continue;
            elk_missing_operators_add(&missing, op);
        }
    }
    if (missing.names.length == 0) return ELK_OK;
    entry->missing_operators =
        elk_region_string(&load->module->memory, missing.names.text, missing.names.length);
    if (!entry->missing_operators) return elk_out_of_memory();
    ELK_SUPPORT(load->options->external_operator ||
                    !elk_subgraph_is_compiled(&load->model->subgraphs[entry->subgraph]),
                "the model is compiled, and needs an Edge TPU: load it on one, or use the "
                ".tflite file that it was compiled from");
    return elk_missing_operators_fail(&missing);
}

static elk_status start_function(const loader *load, int32_t index, elk_function *function)
{
    elk_region *memory = &load->module->memory;
    const elk_subgraph *graph = &load->model->subgraphs[index];
    const elk_entry *main_entry = &load->module->entries[0];
    *function = (elk_function){
        .subgraph = graph,
        .inputs = index ? graph->inputs : main_entry->inputs.tensors,
        .input_count = index ? graph->input_count : main_entry->inputs.count,
        .outputs = index ? graph->outputs : main_entry->outputs.tensors,
        .output_count = index ? graph->output_count : main_entry->outputs.count,
        .tensors = elk_region_allocate(memory, graph->tensor_count, sizeof(elk_tensor)),
        .places = elk_region_allocate(memory, graph->tensor_count, sizeof(elk_tensor_place)),
    };
    if (!function->tensors || !function->places) return elk_out_of_memory();
    for (size_t i = 0; i < graph->tensor_count; i++) {
        function->tensors[i] = graph->tensors[i];
        function->places[i] = (elk_tensor_place){ELK_NONE, ELK_NONE};
    }
    return elk_fix_shapes(load->model, index, load->options->shapes, load->options->shape_count,
                          function->tensors);
}

static elk_status create_function(loader *load, int32_t index)
{
    elk_module *module = load->module;
    elk_function *function = &module->graphs[index].function;
    ELK_TRY(start_function(load, index, function));
    const elk_subgraph *graph = function->subgraph;
    elk_created_op *operations = calloc(graph->operator_count + 1, sizeof *operations);
    if (!operations) return elk_out_of_memory();
    size_t count = 0;
    for (size_t i = 0; i < graph->operator_count; i++) {
        if (!is_wanted(load, index, i)) continue;
        const elk_operator *op = &graph->operators[i];
        operations[count++] = (elk_created_op){
            .op = *op, .in_file = op, .definition = elk_registry_find(op), .plan_index = ELK_NONE};
    }
    elk_status status = elk_create_operations(function, operations, &count, &module->context,
                                              &load->creation, &module->budget);
    if (status == ELK_OK)
        status = elk_cut_into_stages(function, operations, count, load->creation.variable_count,
                                     &module->memory, &module->segment_count);
    /* An operator that failed may have left shared memory unfilled. */
    if (status != ELK_OK) elk_hash_table_clear(&load->creation.shared_memory);
    free(operations);
    return status;
}

static elk_status create_reachable(loader *load)
{
    for (size_t i = 0; i < load->reachable_count; i++) {
        elk_module_graph *graph = &load->module->graphs[load->reachable[i]];
        if (!graph->is_created)
            ELK_TRY(
                remember(load->module, create_function(load, load->reachable[i]), &graph->refusal));
        graph->is_created = true;
        ELK_TRY(elk_expect_no_refusal(&graph->refusal));
    }
    return ELK_OK;
}

/* Numbers the steps as a description lists them. */
static void number_steps(const elk_inferred_shapes *shapes)
{
    int32_t next = 0;
    for (size_t i = 0; i < shapes->function->stage_count; i++) {
        const elk_stage *stage = &shapes->function->stages[i];
        const elk_plan *plan = shapes->plans[i];
        if (stage->dynamic) stage->dynamic->plan_index = next++;
        for (size_t k = 0;
             stage->segment && k < (plan ? plan->node_count : stage->segment->operation_count);
             k++) {
            elk_created_op *operations = stage->segment->operations;
            operations[plan ? (size_t)(plan->nodes[k].operation - operations) : k].plan_index =
                next++;
        }
    }
}

/* `create` has checked all that does not depend on shapes, so a failure to plan the default shapes
 * may only show that they are placeholders. Returns ELK_OK if the load should go on. */
static elk_status judge_default_shapes(const loader *load, elk_module_graph *graph,
                                       elk_status status)
{
    if (!elk_is_about_model(status)) return status;
    const elk_function *function = &graph->function;
    bool is_changed = false;
    const elk_tensor *suspect = NULL;
    for (size_t i = 0; i < function->input_count; i++) {
        const elk_tensor *input = &function->tensors[function->inputs[i]];
        const elk_tensor *stated = &function->subgraph->tensors[function->inputs[i]];
        if (input->open_axes) return ELK_OK;
        is_changed |= stated->open_axes || !elk_shape_equal(&input->shape, &stated->shape);
        /* Converters write an unknown rank as a scalar, and some an unknown size as 0. */
        if (!suspect && (input->shape.rank == 0 || input->count == 0)) suspect = input;
    }
    if (is_changed) return elk_blame_inputs(status);
    if (!suspect) return status;
    elk_set_error("%s. If the shape %s of input '%s' is a placeholder, give a real one at load",
                  elk_last_error(), elk_shape_text(&suspect->shape).text, suspect->name);
    return load->options->is_for_inspection
               ? remember(load->module, status, &graph->placeholder_refusal)
               : status;
}

static elk_status plan_default_shapes(const loader *load, elk_module_graph *graph)
{
    ELK_TRY(elk_inferred_shapes_init(&graph->described, &graph->function));
    const elk_status status =
        elk_infer_shapes(&graph->described, &load->module->plans, true, &load->module->budget);
    if (status != ELK_OK) {
        ELK_TRY(judge_default_shapes(load, graph, status));
        elk_inferred_shapes_give_up(&graph->described);
    }
    number_steps(&graph->described);
    return ELK_OK;
}

static elk_status expect_no_resource(const elk_function *function, const int32_t *tensors,
                                     size_t count)
{
    for (size_t i = 0; i < count; i++)
        ELK_SUPPORT(!function->tensors[tensors[i]].is_resource,
                    "tensor '%s' has the type resource, which a caller can neither give nor get",
                    function->tensors[tensors[i]].name);
    return ELK_OK;
}

static elk_status connect_inputs(elk_module *module, const elk_function *function, elk_entry *entry)
{
    const int32_t *named = entry->inputs.tensors;
    for (size_t i = 0; i < entry->inputs.count; i++)
        ELK_REQUIRE(elk_lists_tensor(function->inputs, function->input_count, named[i]) &&
                        !elk_lists_tensor(named, i, named[i]),
                    "entry point '%s' has an input twice, or one that its subgraph lacks",
                    entry->name);
    if (entry->inputs.count == function->input_count) return ELK_OK;

    size_t bytes = 0;
    for (size_t i = 0; i < function->input_count; i++)
        if (!elk_lists_tensor(named, entry->inputs.count, function->inputs[i]))
            bytes = elk_max_size(bytes, function->tensors[function->inputs[i]].bytes);
    ELK_SUPPORT(bytes <= module->budget.bytes,
                "the inputs that entry point '%s' leaves out are too large", entry->name);
    module->budget.bytes -= bytes;
    entry->zeros = elk_region_allocate(&module->memory, bytes, 1);
    return entry->zeros ? ELK_OK : elk_out_of_memory();
}

static elk_status connect_entry(elk_module *module, elk_entry *entry)
{
    const elk_function *function = &module->graphs[entry->subgraph].function;
    ELK_TRY(expect_no_resource(function, function->inputs, function->input_count));
    ELK_TRY(expect_no_resource(function, entry->outputs.tensors, entry->outputs.count));
    ELK_TRY(connect_inputs(module, function, entry));
    entry->output_of_slot =
        elk_region_allocate(&module->memory, function->slot_count, sizeof(int32_t));
    if (!entry->output_of_slot) return elk_out_of_memory();
    for (size_t i = 0; i < function->slot_count; i++) entry->output_of_slot[i] = ELK_NONE;
    for (size_t i = entry->outputs.count; i-- > 0;) {
        const int32_t tensor = entry->outputs.tensors[i];
        ELK_REQUIRE(elk_lists_tensor(function->outputs, function->output_count, tensor),
                    "entry point '%s' has an output that its subgraph lacks", entry->name);
        if (function->places[tensor].slot != ELK_NONE)
            entry->output_of_slot[function->places[tensor].slot] = (int32_t)i;
    }
    return ELK_OK;
}

static elk_status load_entry(loader *load, elk_entry *entry)
{
    elk_module_graph *root = &load->module->graphs[entry->subgraph];
    ELK_TRY(
        elk_list_reachable(load->model, entry->subgraph, load->reachable, &load->reachable_count));
    ELK_TRY(expect_definitions(load, entry));
    ELK_TRY(create_reachable(load));
    if (!root->described.function)
        ELK_TRY(remember(load->module, plan_default_shapes(load, root), &root->refusal));
    ELK_TRY(elk_expect_no_refusal(&root->refusal));
    return connect_entry(load->module, entry);
}

static elk_status keep_tensor_list(const loader *load, const int32_t *tensors, size_t count,
                                   elk_tensor_names *out_list)
{
    int32_t *copy = elk_region_allocate(&load->module->memory, count, sizeof *copy);
    if (!copy) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        if (tensors[i] < 0 || (size_t)tensors[i] >= load->model->subgraphs[0].tensor_count)
            return elk_fail(ELK_INVALID_ARGUMENT, "the model has no tensor %d", tensors[i]);
        copy[i] = tensors[i];
    }
    *out_list = (elk_tensor_names){.tensors = copy, .count = count};
    return ELK_OK;
}

static elk_status list_entries(loader *load)
{
    elk_module *module = load->module;
    const elk_module_options *options = load->options;
    const elk_subgraph *graph = &load->model->subgraphs[0];
    module->entry_count = 1 + (options->outputs ? 0 : load->model->signature_count);
    elk_entry *entries = elk_region_allocate(&module->memory, module->entry_count, sizeof *entries);
    if (!entries) return elk_out_of_memory();
    module->entries = entries;
    entries[0] = (elk_entry){.name = "",
                             .inputs = {.tensors = graph->inputs, .count = graph->input_count},
                             .outputs = {.tensors = graph->outputs, .count = graph->output_count}};
    for (size_t i = 1; i < module->entry_count; i++) {
        const elk_signature_def *signature = &load->model->signatures[i - 1];
        entries[i] = (elk_entry){.name = signature->key,
                                 .subgraph = signature->subgraph,
                                 .inputs = signature->inputs,
                                 .outputs = signature->outputs};
    }
    if (!options->outputs) return ELK_OK;
    ELK_TRY(keep_tensor_list(load, options->inputs, options->input_count, &entries[0].inputs));
    ELK_TRY(keep_tensor_list(load, options->outputs, options->output_count, &entries[0].outputs));
    return elk_select_operators(graph, &entries[0].inputs, &entries[0].outputs, &load->temporary,
                                &load->is_selected);
}

static elk_status load_module(loader *load)
{
    elk_module *module = load->module;
    const size_t subgraph_count = load->model->subgraph_count;
    ELK_TRY(elk_kernels_init(&module->context.kernels));
    ELK_TRY(elk_check_fixed_shapes(load->model, load->options->shapes, load->options->shape_count));
    module->graphs = elk_region_allocate(&module->memory, subgraph_count, sizeof *module->graphs);
    load->reachable = elk_region_allocate(&load->temporary, subgraph_count, sizeof(int32_t));
    if (!module->graphs || !load->reachable) return elk_out_of_memory();
    ELK_TRY(list_entries(load));
    bool can_run = load->options->is_for_inspection;
    for (size_t i = 0; i < module->entry_count; i++) {
        const elk_status status = load_entry(load, &module->entries[i]);
        if (i == 0 && status != ELK_UNSUPPORTED) ELK_TRY(status);
        ELK_TRY(remember(module, status, &module->entries[i].refusal));
        can_run |=
            status == ELK_OK && (i == 0 || !elk_subgraph_is_compiled(&load->model->subgraphs[0]));
    }
    module->variable_count = load->creation.variable_count;
    module->keeps_state = module->variable_count > load->creation.once_variable_count ||
                          (module->variable_count && !elk_has_only_constant_tables(load->model));
    return can_run ? ELK_OK : elk_expect_no_refusal(&module->entries[0].refusal);
}

elk_status elk_module_create(const elk_model *model, const elk_module_options *options,
                             elk_module **out_module)
{
    elk_module *module = calloc(1, sizeof *module);
    if (!module) return elk_out_of_memory();
    module->context.model = model;
    module->context.threads = options->threads > 0 ? options->threads : 1;
    module->external_operator = options->external_operator;
    module->budget = ELK_FULL_BUDGET;
    elk_plan_cache_init(&module->plans, &module->context);

    loader load = {
        .module = module,
        .model = model,
        .options = options,
        .creation = {.memory = &module->memory, .last_constant_id = ELK_COMPUTED_CONSTANT_IDS}};
    const elk_status status = load_module(&load);
    elk_hash_table_clear(&load.creation.shared_memory);
    elk_hash_table_clear(&load.creation.variable_names);
    elk_region_free(&load.creation.keys);
    elk_region_free(&load.temporary);
    if (status == ELK_OK)
        *out_module = module;
    else
        elk_module_destroy(module);
    return status;
}

void elk_module_destroy(elk_module *module)
{
    if (!module) return;
    for (size_t i = 0; module->graphs && i < module->context.model->subgraph_count; i++)
        elk_inferred_shapes_free(&module->graphs[i].described);
    elk_plan_cache_destroy(&module->plans);
    elk_region_free(&module->memory);
    free(module);
}

size_t elk_module_variable_count(const elk_module *module)
{
    return module->keeps_state ? module->variable_count : 0;
}
