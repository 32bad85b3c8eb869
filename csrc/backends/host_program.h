/* What the backends that run a module on the host have in common: its state, and its jobs. */
#ifndef ELK_BACKENDS_HOST_PROGRAM_H
#define ELK_BACKENDS_HOST_PROGRAM_H

#include "graph/frame.h"
#include "runtime/backend.h"

/* A backend embeds this in a program of its own, and owns the module and the instance. */
typedef struct elk_host_program {
    elk_program base;
    elk_module *module;
    elk_instance *instance; /* NULL if the module is stateless */
} elk_host_program;

/* Entries of elk_backend_ops, for programs that are all of this kind. */
elk_status elk_host_reset_state(elk_backend *backend, elk_program *program);
elk_status elk_host_save_state(elk_backend *backend, elk_program *program, void **out_snapshot);
void elk_host_restore_state(elk_backend *backend, elk_program *program, void *snapshot);
void elk_host_free_snapshot(void *snapshot);
elk_status elk_host_describe(elk_backend *backend, elk_program *program,
                             const elk_description *entry, const elk_shape *input_shapes,
                             elk_description **out_description);

/* For the first item of a job. */
elk_invocation elk_host_invocation(elk_job *job);

#endif
