/* The tensors of a ModelInferRequest, matched by name to a model's. The runtime checks their types
 * and shapes, when the request is submitted. */
#ifndef ELK_SERVER_INFERENCE_OPERANDS_H
#define ELK_SERVER_INFERENCE_OPERANDS_H

#include "server/models/model.h"
#include "server/transport/call.h"

/* The arrays are in the request's arena. */
struct operands {
    elk_tensor_view *inputs; /* in the model's order */
    size_t *input_order;     /* for each of the request's inputs, its index in the model */
    size_t *output_order;    /* likewise for the reply's outputs */
    size_t output_count;

    uint32_t items; /* 1 unless it is a batch */
    uint64_t input_bytes;
    bool has_known_outputs; /* their sizes are known before the run */
    uint64_t output_bytes;  /* of all the model's outputs, if so; else 0 */
};

/* Checks names, and that each input has as many elements as its shape says. Touches no data. */
bool operands_match(struct request *request, const struct entry *entry, bool forces_shapes,
                    struct operands *operands, struct problem *problem);

/* Copies the inputs into the request's arena, and points the views at them. */
bool operands_copy_inputs(struct request *request, struct operands *operands,
                          struct problem *problem);

#endif
