/* The tensors of a ModelInferRequest, checked against a model's. */
#ifndef ELK_SERVER_OPERANDS_H
#define ELK_SERVER_OPERANDS_H

#include "server/call.h"
#include "server/models.h"

/* The arrays are in the request's arena. */
struct operands {
    uint32_t batch;
    size_t *input_order;  /* for each of the request's inputs, its index in the model */
    size_t *output_order; /* likewise for the reply's outputs */
    size_t output_count;
};

/* Checks names, types, shapes and sizes. Touches no tensor's data. */
bool operands_match(struct request *request, const struct model *model, struct operands *operands,
                    struct problem *problem);

/* Copies the inputs into the request's arena. `inputs` gets them in the model's order. */
bool operands_copy_inputs(struct request *request, const struct model *model,
                          const struct operands *operands, const void **inputs,
                          struct problem *problem);

#endif
