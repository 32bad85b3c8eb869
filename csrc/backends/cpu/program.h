/* A plain model, ready to run on the host. */
#ifndef ELK_BACKENDS_CPU_PROGRAM_H
#define ELK_BACKENDS_CPU_PROGRAM_H

#include "backends/host_program.h"
#include "base/refcount.h"

/* What the instances of one load share. */
typedef struct elk_cpu_model {
    elk_refcount references;
    elk_model *file;
    elk_module *module;
    elk_frame *frame; /* one is enough: the device runs one job at a time */
} elk_cpu_model;

typedef struct elk_cpu_program {
    elk_host_program host;
    elk_cpu_model *model;
} elk_cpu_program;

/* `data` must outlive the program and its instances. The caller owns the description of each. */
elk_status elk_cpu_program_create(const uint8_t *data, size_t size,
                                  const elk_module_options *options, elk_cpu_program **out_program);
elk_status elk_cpu_program_instantiate(elk_cpu_model *model, elk_description *description,
                                       elk_cpu_program **out_program);
void elk_cpu_program_destroy(elk_cpu_program *program);

/* Runs a pinned job of a CPU program to its end, or until it is abandoned. */
elk_status elk_cpu_run_job(elk_job *job, elk_thread_pool *pool);

static inline elk_cpu_program *elk_cpu_program_of(elk_program *program)
{
    return ELK_CONTAINER(program, elk_cpu_program, host.base);
}

#endif
