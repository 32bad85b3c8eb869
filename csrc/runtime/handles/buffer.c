/* The public buffer handle, which wraps shared memory. */
#include "elkhorn/buffer.h"

#include "base/memory.h"
#include "base/os/shared_memory.h"

struct elk_buffer {
    elk_shared_memory memory;
};

size_t elk_buffer_alignment(void)
{
    return elk_page_bytes();
}

/* Takes over `memory`, whatever happens. */
static elk_status wrap(elk_shared_memory *memory, elk_buffer **out_buffer)
{
    elk_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        elk_shared_memory_release(memory);
        return elk_out_of_memory();
    }
    buffer->memory = *memory;
    *out_buffer = buffer;
    return ELK_OK;
}

elk_status elk_buffer_create(size_t bytes, elk_buffer **out_buffer)
{
    elk_shared_memory memory;
    ELK_TRY(elk_shared_memory_create(bytes, &memory));
    return wrap(&memory, out_buffer);
}

elk_status elk_buffer_import(int descriptor, size_t bytes, elk_buffer **out_buffer)
{
    elk_shared_memory memory;
    ELK_TRY(elk_shared_memory_import(descriptor, bytes, &memory));
    return wrap(&memory, out_buffer);
}

elk_status elk_buffer_export(const elk_buffer *buffer, int *out_descriptor)
{
    return elk_shared_memory_export(&buffer->memory, out_descriptor);
}

void *elk_buffer_data(const elk_buffer *buffer)
{
    return buffer->memory.data;
}

void elk_buffer_free(elk_buffer *buffer)
{
    if (!buffer) return;
    elk_shared_memory_release(&buffer->memory);
    free(buffer);
}
