/* Passes a pipeline's jobs from segment to segment, and completes them in order. */
#ifndef ELK_BACKENDS_COMPOSITE_PIPELINE_RUNNER_H
#define ELK_BACKENDS_COMPOSITE_PIPELINE_RUNNER_H

#include "backends/composite/pipeline/model.h"

typedef struct elk_pipeline_runner elk_pipeline_runner;

/* For up to `capacity` jobs at once, which bounds every segment's queue. `model` outlives it. */
elk_status elk_pipeline_runner_create(const elk_pipeline_model *model, size_t capacity,
                                      elk_pipeline_runner **out_runner);

/* Every job has been completed. NULL is ignored. */
void elk_pipeline_runner_destroy(elk_pipeline_runner *runner);

/* As a backend's `start`. `segments` must stay valid until the job is complete. */
elk_status elk_pipeline_runner_start(elk_pipeline_runner *runner, elk_package *const *segments,
                                     elk_job *job);

#endif
