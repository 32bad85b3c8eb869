/* A model that is loaded on an Edge TPU: everything that its instances share. */
#ifndef ELK_EDGETPU_LOADED_MODEL_H
#define ELK_EDGETPU_LOADED_MODEL_H

#include "backends/edgetpu/hardware.h"
#include "base/refcount.h"
#include "graph/frame.h"

/* One is on the chip while the host works on the other. */
enum { ELK_TPU_PASSES = 2 };

/* The memory of one pass. Its parts are made when first needed. */
typedef struct elk_tpu_workspace {
    elk_frame **frames;  /* one for each item of a native batch */
    elk_tpu_run *runs;   /* one for each step */
    const void **inputs; /* for each frame of a raw job, where its item of each buffer is */
    void **outputs;
    void *discarded; /* takes the dense form of outputs that are wanted raw */
} elk_tpu_workspace;

typedef struct elk_tpu_loaded_model {
    elk_refcount references; /* one for each program */
    elk_tpu_model *model;
    elk_module *module;
    elk_tpu_residency *residencies; /* one for each step; the hardware's holder uses them */
    bool unhinted;                  /* an executable has incomplete hints */

    /* One for each of the executor's pass slots. So two passes never share one, even if they
     * belong to different instances. */
    elk_tpu_workspace workspaces[ELK_TPU_PASSES];
    size_t largest_output_bytes;

    elk_cost cost;
    uint64_t cache_token;

    /* Indices into the description's plan. */
    int32_t *plan_indices;             /* by step of the main graph */
    int32_t *accelerator_plan_indices; /* by step of the model */
    elk_region memory;
} elk_tpu_loaded_model;

/* It starts with one reference. The caller owns the description. */
elk_status elk_tpu_loaded_model_create(const elk_model_source *source, int threads,
                                       elk_tpu_loaded_model **out_loaded,
                                       elk_description **out_description);
void elk_tpu_loaded_model_destroy(elk_tpu_loaded_model *loaded);

/* Calls `visit` for each run that has been allocated. */
void elk_tpu_loaded_model_visit_runs(elk_tpu_loaded_model *loaded, elk_tpu_bus *bus,
                                     void (*visit)(elk_tpu_bus *bus, elk_tpu_run *run));

/* Allocates what `workspace` lacks for a pass of `items`. */
elk_status elk_tpu_workspace_prepare(elk_tpu_loaded_model *loaded, elk_tpu_workspace *workspace,
                                     size_t items, bool raw);

#endif
