/* A model as a list of steps with a memory plan, and the running of it. */
#ifndef ELK_GRAPH_GRAPH_H
#define ELK_GRAPH_GRAPH_H

#include "base/thread_pool.h"
#include "format/description.h"
#include "format/tflite/model.h"

/* Shapes, packed weights and the plan: all that load computes. Never changes afterwards. */
typedef struct elk_graph elk_graph;

/* The working memory of one run. A graph may have several, in use on different threads. */
typedef struct elk_frame elk_frame;

/* The variable tensors that a stateful graph carries from one run to the next. */
typedef struct elk_graph_state elk_graph_state;

typedef struct elk_graph_options {
    int threads; /* the most that a run will use, for sizing scratch memory */

    /* Custom operators of this name become external steps, which the caller performs. Their
     * operands have the sizes in the file, and they may rewrite inputs that are variables. */
    const char *external_operator;

    /* If `outputs` is not NULL, the graph is only the part of the model that computes these
     * tensors from those. Both are indices into the model's tensors. */
    const int32_t *inputs, *outputs;
    size_t input_count, output_count;
} elk_graph_options;

/* `model` must outlive the graph. ELK_UNSUPPORTED lists every operator that is missing. */
elk_status elk_graph_create(const elk_model *model, const elk_graph_options *options,
                            elk_graph **out_graph);
void elk_graph_destroy(elk_graph *graph);

/* A new description, with one plan entry for each step, in order. */
elk_status elk_graph_describe(const elk_graph *graph, elk_description **out_description);

/* The same for a model that cannot become a graph because operators are missing: the file's own
 * shapes, one plan entry for each operator, and `unsupported`. */
elk_status elk_graph_describe_unsupported(const elk_model *model, const elk_graph_options *options,
                                          elk_description **out_description);

/* Starts in the initial state. `*out_state` is NULL for a graph without variables. */
elk_status elk_graph_state_create(const elk_graph *graph, elk_graph_state **out_state);
void elk_graph_state_reset(elk_graph_state *state);
void elk_graph_state_destroy(elk_graph_state *state);

/* A copy of a state that is not NULL, to be put back later. Release it with free(). */
elk_status elk_graph_state_save(const elk_graph_state *state, void **out_snapshot);
void elk_graph_state_restore(elk_graph_state *state, const void *snapshot);

elk_status elk_frame_create(const elk_graph *graph, elk_frame **out_frame);
void elk_frame_destroy(elk_frame *frame);

/* Prepares a run on item `item` of buffers that hold items end to end. The buffers are touched
 * only inside elk_frame_advance(), or by the caller through elk_frame_tensor(): never outside
 * their exact bytes, and inputs are never written. `state` may be NULL and is copied. */
void elk_frame_begin(elk_frame *frame, const void *const *inputs, void *const *outputs, size_t item,
                     const elk_graph_state *state);

typedef struct elk_run_context {
    elk_thread_pool *pool; /* may be NULL */

    /* Optional. Called after each host step; a failure ends the run. */
    elk_status (*after_step)(void *user_data, size_t step);
    void *user_data;
} elk_run_context;

/* Runs host steps up to the next external one and sets `*out_external` to its operator; the caller
 * performs it and calls again. At the end, with the outputs written, `*out_external` is NULL. */
elk_status elk_frame_advance(elk_frame *frame, const elk_run_context *context,
                             const elk_operator **out_external);

/* The dense bytes of an input or output of the current external step, which may be the caller's
 * buffer; or of a variable, at any time after elk_frame_begin(). NULL for a variable that the graph
 * does not use. */
void *elk_frame_tensor(elk_frame *frame, int32_t tensor_index);

/* After a run that succeeded, makes its variables the state for the next. NULL is ignored. */
void elk_frame_commit(const elk_frame *frame, elk_graph_state *state);

#endif
