/* Buffers that other processes can map, and staged use of a package. */
#ifndef ELKHORN_BUFFER_H
#define ELKHORN_BUFFER_H

#include "elkhorn/request.h"

typedef struct elk_buffer elk_buffer;

/* What the address of every buffer is a multiple of. */
ELK_API size_t elk_buffer_alignment(void);

/* Zeroed host memory at a fixed address, usable with any device. */
ELK_API elk_status elk_buffer_create(size_t bytes, elk_buffer **out_buffer);

/* Maps `bytes` of what elk_buffer_export() gave another process. The caller keeps `descriptor`. */
ELK_API elk_status elk_buffer_import(int descriptor, size_t bytes, elk_buffer **out_buffer);

/* A new file descriptor for the same memory, which the caller closes. Its size is sealed. */
ELK_API elk_status elk_buffer_export(const elk_buffer *buffer, int *out_descriptor);

ELK_API void *elk_buffer_data(const elk_buffer *buffer);
ELK_API void elk_buffer_free(elk_buffer *buffer);

/* Fixed inputs and outputs for one package. For one thread at a time. */
typedef struct elk_binding elk_binding;

/* With `raw_layout`, tensors have `padded_bytes`, in the device's own order and encoding.
 * ELK_UNSUPPORTED if one holds strings, which have no fixed size. */
ELK_API elk_status elk_binding_create(elk_package *package, bool raw_layout,
                                      elk_binding **out_binding);

/* Aborts a run that is under way. NULL is ignored. */
ELK_API void elk_binding_free(elk_binding *binding);

/* Fixed for the life of the binding. NULL if `index` is out of range. */
ELK_API void *elk_binding_input(const elk_binding *binding, size_t index);
ELK_API void *elk_binding_output(const elk_binding *binding, size_t index);

/* Takes the inputs for the runs that follow, after which they may be refilled. */
ELK_API elk_status elk_binding_upload(elk_binding *binding);

/* Starts a run on what was last uploaded. */
ELK_API elk_status elk_binding_start(elk_binding *binding);

/* The outcome of the run. After `timeout_ns` it gives ELK_DEADLINE_EXCEEDED, and the run goes on.
 */
ELK_API elk_status elk_binding_wait(elk_binding *binding, int64_t timeout_ns);

/* Whether a run has been started and is not complete. */
ELK_API bool elk_binding_is_running(const elk_binding *binding);

/* The latest run, which lives until the next starts; NULL before the first. It is undoable. */
ELK_API elk_request *elk_binding_request(const elk_binding *binding);

/* Start and wait. If the thread is interrupted, the run is retracted. */
ELK_API elk_status elk_binding_execute(elk_binding *binding);

/* Brings the last run's results into the outputs, which nothing else changes. */
ELK_API elk_status elk_binding_download(elk_binding *binding);

#endif
