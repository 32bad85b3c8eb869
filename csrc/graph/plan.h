/* The inside of a graph, and the passes that build it. */
#ifndef ELK_GRAPH_PLAN_H
#define ELK_GRAPH_PLAN_H

#include "graph/graph.h"
#include "graph/operator.h"
#include "kernels/kernels.h"

typedef enum elk_space {
    ELK_SPACE_ARENA, /* the frame's own memory */
    ELK_SPACE_CONSTANT,
    ELK_SPACE_INPUT, /* one of the caller's buffers */
    ELK_SPACE_OUTPUT,
} elk_space;

typedef struct elk_location {
    elk_space space;
    size_t buffer; /* which of the caller's */
    size_t offset;
} elk_location;

typedef enum elk_origin {
    ELK_ORIGIN_NONE, /* has no value, or none yet */
    ELK_ORIGIN_CONSTANT,
    ELK_ORIGIN_INPUT,
    ELK_ORIGIN_STATE,
    ELK_ORIGIN_NODE,
} elk_origin;

/* A tensor of the model, at the same index, and what the graph knows of it. */
typedef struct elk_value {
    elk_tensor tensor; /* with its final shape */
    elk_origin origin;
    struct elk_node *producer;

    /* The value whose bytes it shares, which is itself unless it is an alias. Nodes refer to homes
     * only, and `readers` counts the nodes' inputs and the graph's outputs that do. */
    int32_t home;
    size_t readers;

    /* If each element is a function of the same element of the 8-bit value `source`: the function's
     * ELK_TABLE_ENTRIES results, of this tensor's type. Otherwise NULL. */
    const void *table;
    int32_t source;

    /* A constant that was computed at load is freed once only packed copies of it are needed. */
    elk_region folded;
    size_t unprepared_readers;
    bool is_kept;

    elk_location location;
} elk_value;

typedef enum elk_node_kind {
    ELK_NODE_REMOVED, /* folded, fused or unused; gone from a finished graph */
    ELK_NODE_HOST,
    ELK_NODE_TABLE, /* a host step that only looks up each byte; see tables.h */
    ELK_NODE_EXTERNAL,
} elk_node_kind;

/* One operator of the model, which becomes a step unless it is removed. */
typedef struct elk_node {
    elk_node_kind kind;
    const elk_operator *op;
    const elk_operator_definition *definition; /* NULL for an external step */

    /* What `prepare` set. The pointers that it was given are no longer valid. */
    elk_step step;
    elk_region memory;

    /* `step.input_count` homes; ELK_NO_TENSOR for those that `run` does not read. The outputs are
     * those of `op`. */
    int32_t *inputs;

    const uint8_t *output_table;
    size_t output_stride;
    size_t scratch_offset; /* in the arena: the shared scratch, then each worker's */
    size_t chained_layers; /* that it runs before its own */
    bool works_in_place, writes_into_join;
} elk_node;

struct elk_graph {
    const elk_model *model;
    elk_kernels kernels;
    int threads;

    elk_value *values; /* one for each of the model's tensors */
    elk_node *nodes;
    size_t node_count;
    int32_t *inputs, *outputs;
    size_t input_count, output_count;

    /* The arena begins with the state. */
    size_t arena_bytes, state_bytes;

    size_t budget; /* what is left of ELK_MAX_GRAPH_BYTES */
    uint64_t run_work, folded_work;
    elk_region memory;
};

/* Validates each node and gives its outputs their shapes. Folds constants and resolves aliases. */
elk_status elk_graph_prepare(elk_graph *graph);

/* Removes the nodes whose results are not needed, and counts each value's readers. */
void elk_graph_prune(elk_graph *graph);

/* After the tables are fused, makes one step of each depthwise convolution and its neighbours. */
elk_status elk_graph_chain_layers(elk_graph *graph);

/* Gives each value and each node's scratch memory a place. */
elk_status elk_graph_place(elk_graph *graph);

/* The home of a tensor. */
static inline elk_value *elk_graph_home(const elk_graph *graph, int32_t tensor_index)
{
    return &graph->values[graph->values[tensor_index].home];
}

/* Operators may look at optional inputs that the file leaves off the end, but a list of any length
 * is not padded. */
static inline size_t elk_node_input_slots(const elk_node *node)
{
    const size_t most = node->definition ? node->definition->max_inputs : 0;
    return most < ELK_MAX_OPERANDS ? elk_max_size(most, node->op->input_count)
                                   : node->op->input_count;
}

static inline bool elk_pads_image(elk_image_padding padding)
{
    return padding.top || padding.bottom || padding.left || padding.right;
}

/* For the masks of elk_step, which cover the first 32 inputs. */
static inline bool elk_has_bit(uint32_t mask, size_t input)
{
    return input < 32 && mask >> input & 1;
}

/* What one scratch area of `bytes` takes of the arena. */
static inline size_t elk_scratch_span(size_t bytes)
{
    return bytes ? elk_round_up(bytes + ELK_TENSOR_SLACK, ELK_ALIGNMENT) : 0;
}

static inline uint64_t elk_step_scratch_bytes(const elk_step *step)
{
    return elk_scratch_span(step->shared_scratch_bytes) +
           (uint64_t)step->threads * elk_scratch_span(step->worker_scratch_bytes);
}

/* All of a step's run but its operands and its pool. */
static inline elk_run elk_step_run(const elk_step *step, uint8_t *scratch)
{
    return (elk_run){
        .parameters = step->parameters,
        .kernels = step->kernels,
        .shared_scratch = scratch,
        .worker_scratch = scratch + elk_scratch_span(step->shared_scratch_bytes),
        .worker_scratch_stride = elk_scratch_span(step->worker_scratch_bytes),
    };
}

/* The bytes of one row of the last dimension. */
static inline size_t elk_tensor_row_bytes(const elk_tensor *tensor)
{
    const elk_shape *shape = &tensor->shape;
    return elk_dtype_size(tensor->dtype) * (shape->rank ? (size_t)shape->dims[shape->rank - 1] : 1);
}

/* Puts the node's name and number before the current message. */
elk_status elk_node_fail(const elk_graph *graph, const elk_node *node, elk_status status);

#endif
