/* A subgraph as a module holds it: its operators after `create`, cut into stages.
 *
 * A stage is either one dynamic operator, or a segment: a run of operators whose shapes all follow
 * from those of the segment's inputs, and which is planned as a whole. Most models are one segment.
 * Values pass from stage to stage in numbered slots. */
#ifndef ELK_GRAPH_FUNCTION_H
#define ELK_GRAPH_FUNCTION_H

#include "graph/operator.h"

/* In place of the number of a slot, a variable or a step. */
enum { ELK_NONE = -1 };

/* One use of an operator, and what its `create` left. */
typedef struct elk_created_op {
    elk_operator op; /* in a segment, with the segment's own numbers for its tensors */
    const elk_operator *in_file;
    const elk_operator_definition *definition; /* NULL for an external step */
    const void *created;
    uint32_t shape_operands, packed_inputs;
    int32_t plan_index; /* of its step in the module's description, or ELK_NONE */
} elk_created_op;

/* Where a tensor lives between stages. It has at most one of these. */
typedef struct elk_tensor_place {
    int32_t slot, variable;
} elk_tensor_place;

/* An input, an output or a variable tensor of a segment. */
typedef struct elk_port {
    int32_t value; /* the segment's own number for the tensor */
    int32_t place; /* its slot, or its variable */
    bool is_key;   /* an input whose values decide shapes, and so is a constant in each plan */
} elk_port;

typedef struct elk_port_list {
    elk_port *ports;
    size_t count;
} elk_port_list;

typedef struct elk_segment {
    size_t index; /* among all of the module's */
    elk_created_op *operations;
    size_t operation_count;
    const elk_tensor **tensors; /* the function's, by the segment's own numbers */
    size_t tensor_count;
    elk_port_list inputs, outputs, variables;
} elk_segment;

typedef struct elk_stage {
    elk_segment *segment; /* exactly one of these two is set */
    elk_created_op *dynamic;
    int32_t first_dead_slot; /* starts the list of slots that no later stage reads */
} elk_stage;

typedef struct elk_function {
    const elk_subgraph *subgraph;
    const int32_t *inputs, *outputs;
    size_t input_count, output_count;

    /* By the subgraph's numbers. Constants that were computed at load have their shapes, and their
     * data unless only packed copies are needed. */
    elk_tensor *tensors;
    elk_tensor_place *places;

    elk_stage *stages;
    size_t stage_count, slot_count;
    int32_t *next_dead_slot; /* by slot; ELK_NONE ends a list */
    size_t most_operands;    /* of any dynamic stage, inputs and outputs together */
} elk_function;

/* For the masks of elk_step, which cover the first 32 inputs. */
static inline bool elk_has_bit(uint32_t mask, size_t input)
{
    return input < 32 && mask >> input & 1;
}

static inline bool elk_is_dynamic(const elk_created_op *operation)
{
    return operation->definition && operation->definition->perform;
}

/* Operators may look at optional inputs that the file leaves off the end, but a list of any length
 * is not padded. */
static inline size_t elk_padded_input_count(const elk_created_op *operation)
{
    const size_t most = operation->definition ? operation->definition->max_inputs : 0;
    return most < ELK_MAX_OPERANDS ? elk_max_size(most, operation->op.input_count)
                                   : operation->op.input_count;
}

/* Whether a failure is the fault of the model or its shapes, rather than of the moment. */
static inline bool elk_is_about_model(elk_status status)
{
    return status == ELK_INVALID_MODEL || status == ELK_UNSUPPORTED;
}

/* Puts the operator's name and number before the current message. */
static inline elk_status elk_operation_fail(const elk_created_op *operation, elk_status status)
{
    if (operation->op.subgraph == 0)
        return elk_fail(status, "%s (operator %d): %s", operation->op.name, operation->op.number,
                        elk_last_error());
    return elk_fail(status, "%s (operator %d of subgraph %d): %s", operation->op.name,
                    operation->op.number, operation->op.subgraph, elk_last_error());
}

/* The length of the operator's name at the start of such a message, or else 0. */
static inline size_t elk_failed_operator_length(const char *message)
{
    const size_t length = strcspn(message, " ");
    return strncmp(message + length, " (operator ", strlen(" (operator ")) ? 0 : length;
}

#endif
