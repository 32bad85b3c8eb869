/* A depthwise convolution run together with the layers on either side of it, a band at a time.
 *
 * The images between them are the largest in most networks. Here they never leave one core's cache,
 * the first layer writes the depthwise layer's staged input directly, and threads meet once, not
 * three times. Each thread has a strip of rows, and computes for itself the few lines that its
 * neighbour also needs. The results are those of the separate layers. */
#ifndef ELK_KERNELS_MATRIX_CONVOLUTION_CHAIN_H
#define ELK_KERNELS_MATRIX_CONVOLUTION_CHAIN_H

#include "kernels/matrix/convolution.h"

typedef struct elk_packed_layer {
    elk_convolution plan;
    const uint8_t *packed;
} elk_packed_layer;

enum { ELK_CHAIN_BEFORE, ELK_CHAIN_DEPTHWISE, ELK_CHAIN_AFTER, ELK_CHAIN_LINKS };

typedef struct elk_chain {
    size_t offset_count, scratch_bytes, task_count; /* as for one layer */

    elk_packed_layer links[ELK_CHAIN_LINKS]; /* `packed` is NULL for one that is left out */
    size_t scratch_offsets[ELK_CHAIN_LINKS]; /* after a band of the depthwise layer's results */
    const uint32_t *staged_offsets;          /* where each of the first layer's pixels goes */
} elk_chain;

/* Each layer takes the output of the one before, and the first and last may be NULL. Leaves out
 * either of them if it does not fit or would not pay; false if that leaves no chain. */
bool elk_chain_plan(const elk_packed_layer *const layers[ELK_CHAIN_LINKS], int threads,
                    elk_chain *out_chain);

/* Completes the chain, which keeps `offsets`. */
void elk_chain_set_offsets(elk_chain *chain, uint32_t *offsets);

/* Like elk_convolution_run(), and ignores the call's `plan` and `packed`. */
void elk_chain_run(const elk_chain *chain, const elk_convolution_call *call, size_t task,
                   uint8_t *scratch);

#endif
