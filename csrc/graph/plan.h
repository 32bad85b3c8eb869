/* A plan: the steps of one segment for one set of input shapes, with their fusions and the layout
 * of their memory. It never changes once it is made. */
#ifndef ELK_GRAPH_PLAN_H
#define ELK_GRAPH_PLAN_H

#include "base/list.h"
#include "base/refcount.h"
#include "graph/step_builder.h"

typedef enum elk_space {
    ELK_SPACE_ARENA, /* the frame's own memory */
    ELK_SPACE_CONSTANT,
    ELK_SPACE_INPUT, /* these three are buffers that each run gives */
    ELK_SPACE_OUTPUT,
    ELK_SPACE_VARIABLE,
} elk_space;

typedef struct elk_location {
    elk_space space;
    size_t buffer; /* which of the segment's ports */
    size_t offset;
} elk_location;

typedef enum elk_origin {
    ELK_ORIGIN_NONE, /* has no value, or none yet */
    ELK_ORIGIN_CONSTANT,
    ELK_ORIGIN_INPUT,
    ELK_ORIGIN_VARIABLE,
    ELK_ORIGIN_NODE,
} elk_origin;

/* A tensor of the segment, at the same index, and what the plan knows of it. */
typedef struct elk_value {
    elk_tensor tensor; /* with its final shape */
    elk_origin origin;
    struct elk_node *producer;

    /* The value whose bytes it shares, which is itself unless it is an alias. Nodes refer to homes
     * only, and `readers` counts the nodes' inputs and the segment's outputs that do. */
    int32_t home;
    size_t readers;

    /* If each element is a function of the same element of the 8-bit value `source`: the function's
     * ELK_TABLE_ENTRIES results, of this tensor's type. Otherwise NULL. */
    const void *table;
    int32_t source;

    elk_location location;
} elk_value;

typedef enum elk_node_kind {
    ELK_NODE_REMOVED, /* folded, fused or unused; gone from a finished plan */
    ELK_NODE_HOST,
    ELK_NODE_TABLE, /* a host step that only looks up each byte; see passes/tables.h */
    ELK_NODE_EXTERNAL,
} elk_node_kind;

/* One operator of the segment, which becomes a step unless it is removed. */
typedef struct elk_node {
    elk_node_kind kind;
    const elk_created_op *operation;
    const elk_operator *op; /* the operation's */

    /* What `reshape` set. The pointers that it was given are no longer valid. */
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

typedef struct elk_plan {
    elk_refcount references;
    const elk_build_context *context;
    const elk_segment *segment;

    elk_value *values;
    const elk_tensor **tensors; /* each value's */
    size_t value_count;
    elk_node *nodes;
    size_t node_count;

    size_t arena_bytes;
    uint64_t run_work;    /* its steps' elk_step_work() */
    uint64_t moved_bytes; /* what it copies in and out, and what its steps write */
    elk_budget budget;    /* what was left after it */
    elk_region memory;

    /* The cache's own, under its lock. */
    elk_hash_item by_key;
    elk_link by_age;
    size_t cached_bytes;
} elk_plan;

/* The home of a tensor. */
static inline elk_value *elk_plan_home(const elk_plan *plan, int32_t tensor_index)
{
    return &plan->values[plan->values[tensor_index].home];
}

static inline bool elk_pads_image(elk_image_padding padding)
{
    return padding.top || padding.bottom || padding.left || padding.right;
}

#endif
