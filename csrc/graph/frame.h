/* The working memory for running a module, and the running of one request's item in it. A module
 * may have several frames, in use on different threads. Instances may take turns with one. */
#ifndef ELK_GRAPH_FRAME_H
#define ELK_GRAPH_FRAME_H

#include "graph/instance.h"
#include "graph/module.h"
#include "graph/run_context.h"

typedef struct elk_frame elk_frame;

/* The buffers are touched only inside elk_frame_advance(), or by the caller through
 * elk_frame_operand(): never outside their exact bytes, and inputs are never written. */
typedef struct elk_invocation {
    int32_t entry; /* ELK_MAIN_ENTRY, or the index of an entry point */
    const void *const *inputs;
    const elk_shape *input_shapes; /* valid for tensors; NULL for the described ones */

    /* For the described shapes: the run fails if a result has another. If NULL, the run calls
     * `allocate_output` once for each. */
    void *const *outputs;
    elk_status (*allocate_output)(void *user_data, size_t index, const elk_shape *shape,
                                  void **out_data);

    /* Called at the end of the run for each output of strings, whose bytes are then copied there.
     */
    elk_status (*allocate_string_bytes)(void *user_data, size_t size, char **out_bytes);
    void *user_data;

    size_t item;                  /* of buffers that hold items end to end */
    const elk_instance *instance; /* unchanged until the run ends; NULL for the initial state */
} elk_invocation;

/* With the memory that the main graph's described shapes need. */
elk_status elk_frame_create(elk_module *module, elk_frame **out_frame);
void elk_frame_destroy(elk_frame *frame);

/* Prepares a run, and drops any that is unfinished. The invocation's lists must last until it ends.
 */
elk_status elk_frame_begin(elk_frame *frame, const elk_invocation *invocation);

/* Runs host steps up to the next external one and sets `*out_external` to its operator; the caller
 * performs it and calls again. At the end, with the outputs written, `*out_external` is NULL. */
elk_status elk_frame_advance(elk_frame *frame, const elk_run_context *context,
                             const elk_operator **out_external);

/* The dense bytes of an input or output of the current external step. They may be the caller's. */
void *elk_frame_operand(elk_frame *frame, int32_t tensor_index);

/* The bytes of one of the main graph's variable tensors, at any time after elk_frame_begin(). NULL
 * for one that the module does not use. */
elk_status elk_frame_variable(elk_frame *frame, int32_t tensor_index, void **out_data);

/* After a run that succeeded, stores the variables that it changed: all, or on failure none. The
 * bytes of string inputs must still be valid. */
elk_status elk_frame_commit(const elk_frame *frame, elk_instance *instance);

#endif
