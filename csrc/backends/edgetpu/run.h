/* The host memory of one run of an executable, and the linking of its instructions. */
#ifndef ELK_EDGETPU_RUN_H
#define ELK_EDGETPU_RUN_H

#include "format/dwn1/package.h"

/* The chip's page size. */
enum { ELK_TPU_PAGE = 4096 };

/* Whole pages; `data` is valid even if `bytes` is 0. */
typedef struct elk_tpu_block {
    uint8_t *data;
    size_t bytes;
} elk_tpu_block;

/* Zeroed pages for at least `bytes`, which a forked child does not inherit. Freeing a block that is
 * {0} does nothing. */
elk_status elk_tpu_block_allocate(elk_tpu_block *out_block, size_t bytes);
void elk_tpu_block_free(elk_tpu_block block);

/* Made once and used again and again. The only memory that hardware writes to. Each buffer starts
 * on a page of its own, at a fixed address, and a forked child inherits none of it. */
typedef struct elk_tpu_run {
    const elk_executable *executable;
    elk_tpu_block inputs, outputs, scratch; /* end to end */
    size_t *offsets; /* of slot 0 of each input layer, then of each output layer, in its block */
    void *bus_data;  /* the bus's own; NULL at first */
} elk_tpu_run;

/* `run` starts zeroed. Releasing is safe after a failure, and for one that was never initialised.
 */
elk_status elk_tpu_run_init(elk_tpu_run *run, const elk_executable *executable);
void elk_tpu_run_release(elk_tpu_run *run);

/* An input, an output or scratch. */
uint8_t *elk_tpu_run_buffer(const elk_tpu_run *run, elk_dma_buffer buffer);

/* Any buffer. Parameters and instructions lie in the model's file, unaligned and unlinked. */
const uint8_t *elk_tpu_run_source(const elk_tpu_run *run, elk_dma_buffer buffer);

/* Fills the outputs with `prefill`, and the gaps around them with a pattern. */
void elk_tpu_run_set_guards(elk_tpu_run *run, uint8_t prefill);

/* ELK_DEVICE_FAULT if that pattern has been written over. */
elk_status elk_tpu_run_check_guards(const elk_tpu_run *run);

/* Where the chip is to see `buffer`. */
typedef uint64_t (*elk_tpu_address_of)(const void *context, elk_dma_buffer buffer);

/* Copies a chunk's code to `out_code` with its address fields filled in. */
void elk_tpu_link(const elk_chunk *chunk, elk_tpu_address_of address_of, const void *context,
                  uint8_t *out_code);

#endif
