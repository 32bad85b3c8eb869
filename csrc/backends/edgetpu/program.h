/* A model loaded on an Edge TPU, and the host's share of running it. */
#ifndef ELK_EDGETPU_PROGRAM_H
#define ELK_EDGETPU_PROGRAM_H

#include "backends/edgetpu/hardware.h"
#include "backends/host_program.h"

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

typedef struct elk_tpu_program {
    elk_host_program host;
    elk_tpu_model *model;
    elk_tpu_residency *residencies; /* one for each step; the hardware's holder uses them */
    elk_tpu_workspace workspaces[ELK_TPU_PASSES];
    bool unhinted; /* an executable has incomplete hints */

    size_t largest_output_bytes;

    /* Indices into the description's plan. */
    int32_t *plan_indices;             /* by step of the main graph */
    int32_t *accelerator_plan_indices; /* by step of the model */
    elk_region memory;
} elk_tpu_program;

elk_status elk_tpu_program_create(const elk_model_source *source, int threads,
                                  elk_tpu_program **out_program);

/* Leaves the description to its owner. */
void elk_tpu_program_destroy(elk_tpu_program *program);

/* Calls `visit` for each run that the program has made. */
void elk_tpu_program_visit_runs(elk_tpu_program *program, elk_tpu_bus *bus,
                                void (*visit)(elk_tpu_bus *bus, elk_tpu_run *run));

/* Makes what `workspace` lacks for a pass of `items`. */
elk_status elk_tpu_workspace_prepare(elk_tpu_program *program, elk_tpu_workspace *workspace,
                                     size_t items, bool raw);

static inline elk_tpu_program *elk_tpu_program_of(const elk_job *job)
{
    return ELK_CONTAINER(job->program, elk_tpu_program, host.base);
}

#endif
