/* One instance of a loaded model: the shared model, with a state and a description of its own. */
#ifndef ELK_EDGETPU_PROGRAM_H
#define ELK_EDGETPU_PROGRAM_H

#include "backends/edgetpu/loaded_model.h"
#include "backends/host_program.h"

/* The chip keeps no state between runs. A compiled recurrent layer takes its state as an input and
 * returns the next as an output, so each instance's state stays on the host. */
typedef struct elk_tpu_program {
    elk_host_program host;
    elk_tpu_loaded_model *loaded;
} elk_tpu_program;

static inline elk_tpu_program *elk_tpu_program_of(elk_program *program)
{
    return ELK_CONTAINER(program, elk_tpu_program, host.base);
}

static inline elk_tpu_loaded_model *elk_tpu_loaded_model_of(const elk_job *job)
{
    return elk_tpu_program_of(job->program)->loaded;
}

#endif
