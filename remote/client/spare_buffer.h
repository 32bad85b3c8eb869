/* Keeps the memory of one input that has been sent, for the next request.
 *
 * Otherwise, when a caller frees an output of about the same size, glibc returns both blocks to the
 * system, and each request pays for their page faults again. */
#ifndef ELK_CLIENT_SPARE_BUFFER_H
#define ELK_CLIENT_SPARE_BUFFER_H

#include <grpc/slice.h>
#include <stdbool.h>

typedef struct elk_spare_buffer elk_spare_buffer;

/* NULL if there is no memory. */
elk_spare_buffer *elk_spare_buffer_create(void);

/* Its slices stay valid. NULL is ignored. */
void elk_spare_buffer_release(elk_spare_buffer *spare);

/* As elk_wire_allocate_slice(). Any thread may call it. */
bool elk_spare_buffer_take(elk_spare_buffer *spare, size_t size, grpc_slice *out_slice);

#endif
