/* A loaded model's scripts: the DMAs that the simulated chip replays instead of executing code. */
#ifndef ELK_SIM_SCRIPT_H
#define ELK_SIM_SCRIPT_H

#include "backends/edgetpu/sim/twin.h"
#include "format/isa/footprint.h"

/* The chip's side of one executable. */
typedef struct elk_sim_script {
    const elk_executable *executable;
    const elk_tpu_step *step;
    struct elk_sim_script *upload; /* what must be resident for this to run, or NULL */
    bool is_upload;
    const elk_footprint *footprint; /* of the step's package */
    uint64_t resident_epoch;        /* of an upload: the chip's when it last ran */

    /* The hints; after incomplete ones, each layer that they leave out. Ends with an interrupt. */
    elk_dma *dmas;
    size_t dma_count, hinted_count;

    elk_tpu_run memory;  /* inputs as they arrived, and outputs as they will leave */
    uint8_t *code;       /* the chunk that is arriving, and then room to link its original */
    uint64_t *addresses; /* as linked, by elk_sim_buffer_number() */
    elk_twin_step twin;  /* its `frame` is NULL for pattern outputs */
} elk_sim_script;

typedef struct elk_sim_model {
    elk_link link;
    const elk_tpu_model *model;
    elk_twin twin;
    elk_sim_script *scripts; /* two for each step: its upload, perhaps unused, and its inference */
    elk_region memory;
} elk_sim_model;

elk_status elk_sim_model_create(const elk_tpu_model *model, const elk_model_source *source,
                                bool wants_pattern, elk_sim_model **out_model);
void elk_sim_model_destroy(elk_sim_model *model);

/* NULL if `executable` is not one of this model's. */
elk_sim_script *elk_sim_model_find(elk_sim_model *model, const elk_executable *executable);

/* Numbers the buffers that an address field can name, from 0. */
size_t elk_sim_buffer_number(const elk_executable *executable, elk_dma_buffer buffer);

/* Never 0, so that the chip can tell the scratch that it wrote from the rest. */
void elk_sim_fill_pattern(uint8_t *data, size_t bytes, uint64_t seed);

#endif
