/* Joins the runtime's programs and jobs to the graph's instances and invocations. */
#include "backends/host_program.h"

static elk_host_program *host_of(elk_program *program)
{
    return ELK_CONTAINER(program, elk_host_program, base);
}

elk_status elk_host_reset_state(elk_backend *backend, elk_program *program)
{
    (void)backend;
    elk_instance_reset(host_of(program)->instance);
    return ELK_OK;
}

elk_status elk_host_save_state(elk_backend *backend, elk_program *program, void **out_snapshot)
{
    (void)backend;
    elk_instance *copy;
    ELK_TRY(elk_instance_copy(host_of(program)->instance, &copy));
    *out_snapshot = copy;
    return ELK_OK;
}

void elk_host_restore_state(elk_backend *backend, elk_program *program, void *snapshot)
{
    (void)backend;
    elk_instance_swap(host_of(program)->instance, snapshot);
}

void elk_host_free_snapshot(void *snapshot)
{
    elk_instance_destroy(snapshot);
}

elk_status elk_host_describe(elk_backend *backend, elk_program *program,
                             const elk_description *entry, const elk_shape *input_shapes,
                             elk_description **out_description)
{
    (void)backend;
    return elk_module_describe_entry(host_of(program)->module, entry->entry_index, input_shapes,
                                     out_description);
}

static elk_status allocate_output(void *job, size_t index, const elk_shape *shape, void **out_data)
{
    return elk_job_output(job, index, shape, out_data);
}

static elk_status allocate_string_bytes(void *job, size_t size, char **out_bytes)
{
    return elk_job_string_bytes(job, size, out_bytes);
}

elk_invocation elk_host_invocation(elk_job *job)
{
    return (elk_invocation){
        .entry = job->description->entry_index,
        .inputs = job->inputs,
        .input_shapes = job->input_shapes,
        .outputs = job->outputs,
        .allocate_output = allocate_output,
        .allocate_string_bytes = allocate_string_bytes,
        .user_data = job,
        .instance = host_of(job->program)->instance,
    };
}
