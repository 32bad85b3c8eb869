/* The graph's side of an elk_step: calls an operator's `create` and `reshape` on given tensors, and
 * runs it on constants. */
#ifndef ELK_GRAPH_STEP_BUILDER_H
#define ELK_GRAPH_STEP_BUILDER_H

#include "base/interrupt.h"
#include "graph/function.h"
#include "graph/hash_table.h"
#include "kernels/kernels.h"

/* What is left of the limits on a load, or on the making of one plan. */
typedef struct elk_budget {
    size_t bytes; /* of ELK_MAX_GRAPH_BYTES */
    uint64_t
        folding_work; /* for computing constants; more is left to the run, which can be ended */
} elk_budget;

/* The work is in steps' multiply-adds and elements read. */
#define ELK_FULL_BUDGET ((elk_budget){ELK_MAX_GRAPH_BYTES, UINT64_C(1) << 31})

/* What all the operators of a module are given. */
typedef struct elk_build_context {
    const elk_model *model;
    elk_kernels kernels;
    int threads;
} elk_build_context;

/* A constant's id is the file's, or this much more for a float16 buffer that was widened.
 * Other computed constants count up from the second. */
enum {
    ELK_WIDENED_CONSTANT_IDS = ELK_FILE_CONSTANT_IDS,
    ELK_COMPUTED_CONSTANT_IDS = 2 * ELK_FILE_CONSTANT_IDS
};

/* What the `create` calls of one load have in common. */
typedef struct elk_creation {
    elk_region *memory; /* the module's */
    elk_hash_table shared_memory, variable_names;
    elk_region keys; /* of those tables */
    size_t variable_count;
    size_t once_variable_count; /* those that are hash tables, or flags of CALL_ONCE */
    uint32_t last_constant_id;
    const struct elk_create_pass *pass; /* of the subgraph that is being created */
} elk_creation;

/* Refers to itself, so it is never copied. */
typedef struct elk_step_builder {
    elk_step step;
    const elk_created_op *operation;
    const elk_build_context *context;
    elk_budget *budget;
    elk_region *memory;     /* receives what the step allocates; the caller may change it */
    elk_creation *creation; /* only during `create` */
    bool is_over_budget;
    elk_reader options_reader;

    /* Copies of the operands, which the caller may change before `reshape`. */
    elk_tensor *inputs, *outputs;
    elk_region temporary;
} elk_step_builder;

/* `tensors` are what the operation's indices refer to. Call elk_builder_end() even on failure. */
elk_status elk_builder_begin(elk_step_builder *builder, const elk_build_context *context,
                             const elk_created_op *operation, const elk_tensor *const *tensors,
                             elk_budget *budget, elk_region *memory);
void elk_builder_end(elk_step_builder *builder);

/* Each first checks what operator.h promises to that call. */
elk_status elk_builder_create(elk_step_builder *builder, elk_creation *creation);
elk_status elk_builder_reshape(elk_step_builder *builder);

/* Whether the reshaped step needs the data of this input when it runs. */
bool elk_builder_reads(const elk_step_builder *builder, size_t input);

/* Whether the reshaped step reads only constants, and the budget allows running it now. If so, its
 * work is taken from the budget. */
bool elk_builder_can_fold(elk_step_builder *builder);

/* Runs the reshaped step on its inputs' `data`, and sets its outputs' `data`. Output i is allocated
 * from `regions[i]`, or from the builder's `memory` if `regions` is NULL. */
elk_status elk_builder_evaluate(elk_step_builder *builder, elk_region *const *regions);

/* Packing or folding a large model's weights takes seconds, so ask this before each operator. */
static inline elk_status elk_poll_interrupt(int64_t *next_poll_ns)
{
    if (elk_coarse_now_ns() < *next_poll_ns) return ELK_OK;
    *next_poll_ns = elk_deadline_in(ELK_INTERRUPT_POLL_NS);
    return elk_check_interrupt();
}

static inline uint64_t elk_step_work(const elk_step *step)
{
    return step->multiply_adds + step->other_work;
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

#endif
