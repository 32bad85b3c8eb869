/* A plain model, ready to run on the host. */
#ifndef ELK_BACKENDS_CPU_PROGRAM_H
#define ELK_BACKENDS_CPU_PROGRAM_H

#include "graph/graph.h"
#include "runtime/backend.h"

typedef struct elk_cpu_program {
    elk_program base;
    elk_model *model;
    elk_graph *graph;
    elk_frame *frame;       /* one is enough: the device runs one job at a time */
    elk_graph_state *state; /* NULL if it has none */
} elk_cpu_program;

/* `data` must outlive the program. The caller owns `base.description`. */
elk_status elk_cpu_program_create(const uint8_t *data, size_t size, int threads,
                                  elk_cpu_program **out_program);
void elk_cpu_program_destroy(elk_cpu_program *program);

/* Runs a pinned job of a CPU program to its end, or until it is abandoned. */
elk_status elk_cpu_run_job(elk_job *job, elk_thread_pool *pool);

#endif
