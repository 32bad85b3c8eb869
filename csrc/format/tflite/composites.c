/* Copies decompositions into the subgraphs that call them, innermost first. */
#include "format/tflite/composites.h"

#include "format/tflite/parser.h"

enum { MAX_NESTING = 16 };

/* About what a tensor or an operator takes in a file. */
enum { ITEM_BYTES = 32 };

typedef enum progress { NOT_BEGUN, BEGUN, DONE } progress;

typedef struct inliner {
    elk_parser parser;
    elk_subgraph *subgraphs;
    size_t subgraph_count;
    progress *states; /* by subgraph */
} inliner;

/* A subgraph that is being written out again. */
typedef struct expansion {
    elk_region *memory;
    elk_tensor *tensors;
    elk_operator *operators;
    size_t tensor_count, operator_count;
} expansion;

/* The subgraph that `op` stands for, or -1. */
static int32_t decomposition_of(const inliner *in, const elk_operator *op)
{
    if (op->code != ELK_OP_STABLEHLO_COMPOSITE) return -1;
    elk_reader reader = in->parser.reader;
    const int32_t index = elk_table_int32(elk_flatbuffer_table_at(&reader, op->options_position),
                                          ELK_COMPOSITE_DECOMPOSITION, 0);
    return reader.damage || index < 0 || (size_t)index >= in->subgraph_count ? -1 : index;
}

static bool is_same_table(const elk_block_table *a, const elk_block_table *b)
{
    return a->data == b->data && a->dtype == b->dtype &&
           !memcmp(a->strides, b->strides, sizeof a->strides);
}

static bool are_same_blocks(const elk_blocks *a, const elk_blocks *b)
{
    if (!a || !b) return a == b;
    return elk_shape_equal(&a->shape, &b->shape) && !memcmp(a->sizes, b->sizes, sizeof a->sizes) &&
           is_same_table(&a->scales, &b->scales) && is_same_table(&a->zero_points, &b->zero_points);
}

/* A call passes bytes, which each side reads by its own quantization. */
static bool means_the_same(const elk_tensor *a, const elk_tensor *b)
{
    return !a->unsupported && !b->unsupported && a->dtype == b->dtype &&
           a->narrow_bits == b->narrow_bits && a->is_resource == b->is_resource &&
           a->scale_count == b->scale_count && a->quantized_dimension == b->quantized_dimension &&
           are_same_blocks(a->blocks, b->blocks) &&
           (a->scale_count == 0 ||
            (!memcmp(a->scales, b->scales, a->scale_count * sizeof *a->scales) &&
             !memcmp(a->zero_points, b->zero_points, a->scale_count * sizeof *a->zero_points)));
}

/* Sets `outer[t]` to the caller's tensor for each input and output t of the callee, and to
 * ELK_NO_TENSOR for the rest. False unless each is a tensor of its own, and agrees. */
static bool connect(const elk_subgraph *caller, const elk_operator *op, const elk_subgraph *callee,
                    int32_t *outer)
{
    if (op->input_count != callee->input_count || op->output_count != callee->output_count)
        return false;
    for (size_t i = 0; i < callee->tensor_count; i++) outer[i] = ELK_NO_TENSOR;
    for (size_t i = 0; i < op->input_count + op->output_count; i++) {
        const bool is_input = i < op->input_count;
        const int32_t theirs = is_input ? op->inputs[i] : op->outputs[i - op->input_count];
        const int32_t own = is_input ? callee->inputs[i] : callee->outputs[i - op->input_count];
        const elk_tensor *tensor = &callee->tensors[own];
        const bool is_given = tensor->constant_id || tensor->sparsity || tensor->count == 0;
        if (theirs == ELK_NO_TENSOR || outer[own] != ELK_NO_TENSOR || (!is_input && is_given) ||
            !means_the_same(&caller->tensors[theirs], tensor))
            return false;
        outer[own] = theirs;
    }
    return true;
}

/* All callers of a subgraph share its variable tensors. */
static bool has_variable_tensors(const elk_subgraph *graph)
{
    for (size_t i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i].is_variable) return true;
    return false;
}

/* Charges a copy as if the file held it. Once one does not fit, no later one is looked at. */
static bool pay_for_copy(elk_parser *parser, const elk_subgraph *graph)
{
    if (parser->budget == 0) return false;
    uint64_t bytes = ITEM_BYTES * (uint64_t)(1 + graph->tensor_count + graph->operator_count);
    for (size_t i = 0; i < graph->input_count; i++)
        bytes += 1 + graph->tensors[graph->inputs[i]].scale_count;
    for (size_t i = 0; i < graph->output_count; i++)
        bytes += 1 + graph->tensors[graph->outputs[i]].scale_count;
    for (size_t i = 0; i < graph->operator_count; i++) {
        const elk_operator *op = &graph->operators[i];
        bytes += sizeof(int32_t) * (op->input_count + op->output_count + op->intermediate_count) +
                 elk_rereading_bytes(graph, op);
    }
    parser->tensor_total += graph->tensor_count;
    parser->operator_total += graph->operator_count;
    const bool fits = bytes <= parser->budget && parser->tensor_total <= ELK_MAX_TENSORS &&
                      parser->operator_total <= ELK_MAX_OPERATORS;
    parser->budget = fits ? parser->budget - bytes : 0;
    return fits;
}

static elk_status renumber(elk_region *memory, const int32_t *outer, const int32_t **indices,
                           size_t count)
{
    if (count == 0) return ELK_OK;
    int32_t *copy = elk_region_allocate(memory, count, sizeof *copy);
    if (!copy) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++)
        copy[i] = (*indices)[i] == ELK_NO_TENSOR ? ELK_NO_TENSOR : outer[(*indices)[i]];
    *indices = copy;
    return ELK_OK;
}

static elk_status append_copy(expansion *out, const elk_subgraph *callee, int32_t *outer)
{
    for (size_t i = 0; i < callee->tensor_count; i++) {
        if (outer[i] != ELK_NO_TENSOR) continue;
        outer[i] = (int32_t)out->tensor_count;
        out->tensors[out->tensor_count++] = callee->tensors[i];
    }
    for (size_t i = 0; i < callee->operator_count; i++) {
        elk_operator *op = &out->operators[out->operator_count++];
        *op = callee->operators[i];
        ELK_TRY(renumber(out->memory, outer, &op->inputs, op->input_count));
        ELK_TRY(renumber(out->memory, outer, &op->outputs, op->output_count));
        ELK_TRY(renumber(out->memory, outer, &op->intermediates, op->intermediate_count));
    }
    return ELK_OK;
}

/* `maps` has, for each operator to replace, what connect() made of it. */
static elk_status rewrite(inliner *in, elk_subgraph *graph, int32_t *const *maps)
{
    size_t tensors = graph->tensor_count, operators = graph->operator_count;
    for (size_t i = 0; i < graph->operator_count; i++) {
        if (!maps[i]) continue;
        const elk_subgraph *callee = &in->subgraphs[decomposition_of(in, &graph->operators[i])];
        tensors += callee->tensor_count;
        operators += callee->operator_count;
    }
    elk_region *memory = in->parser.memory;
    expansion out = {memory, elk_region_allocate(memory, tensors, sizeof(elk_tensor)),
                     elk_region_allocate(memory, operators, sizeof(elk_operator)),
                     graph->tensor_count, 0};
    if (!out.tensors || !out.operators) return elk_out_of_memory();
    memcpy(out.tensors, graph->tensors, graph->tensor_count * sizeof *out.tensors);
    for (size_t i = 0; i < graph->operator_count; i++) {
        const elk_operator *op = &graph->operators[i];
        if (maps[i])
            ELK_TRY(append_copy(&out, &in->subgraphs[decomposition_of(in, op)], maps[i]));
        else
            out.operators[out.operator_count++] = *op;
    }
    graph->tensors = out.tensors;
    graph->operators = out.operators;
    graph->tensor_count = out.tensor_count;
    graph->operator_count = out.operator_count;
    return ELK_OK;
}

static elk_status expand_subgraph(inliner *in, int32_t index, int nesting);

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING
static elk_status expand_with(inliner *in, elk_subgraph *graph, int nesting, elk_region *temporary)
{
    int32_t **maps = NULL;
    for (size_t i = 0; i < graph->operator_count; i++) {
        const int32_t index = decomposition_of(in, &graph->operators[i]);
        if (index < 0) continue;
        if (nesting < MAX_NESTING) ELK_TRY(expand_subgraph(in, index, nesting + 1));
        const elk_subgraph *callee = &in->subgraphs[index];
        if (in->states[index] != DONE || !pay_for_copy(&in->parser, callee) ||
            has_variable_tensors(callee))
            continue;
        if (!maps) maps = elk_region_allocate(temporary, graph->operator_count, sizeof *maps);
        int32_t *outer = elk_region_allocate(temporary, callee->tensor_count, sizeof *outer);
        if (!maps || !outer) return elk_out_of_memory();
        if (connect(graph, &graph->operators[i], callee, outer)) maps[i] = outer;
    }
    return maps ? rewrite(in, graph, maps) : ELK_OK;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING
static elk_status expand_subgraph(inliner *in, int32_t index, int nesting)
{
    if (in->states[index] != NOT_BEGUN) return ELK_OK;
    in->states[index] = BEGUN;
    elk_region temporary = {0};
    const elk_status status = expand_with(in, &in->subgraphs[index], nesting, &temporary);
    elk_region_free(&temporary);
    in->states[index] = DONE;
    return status;
}

elk_status elk_inline_composites(elk_model *model)
{
    if (model->subgraph_count == 1) return ELK_OK;
    inliner in = {.parser = elk_parser_for(model),
                  .subgraphs = (elk_subgraph *)model->subgraphs,
                  .subgraph_count = model->subgraph_count,
                  .states = calloc(model->subgraph_count, sizeof(progress))};
    elk_status status = in.states ? ELK_OK : elk_out_of_memory();
    for (size_t i = 0; status == ELK_OK && i < model->subgraph_count; i++)
        status = expand_subgraph(&in, (int32_t)i, 0);
    free(in.states);
    return status;
}
