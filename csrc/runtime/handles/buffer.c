/* Buffers, as sealed memory files. */
#include "elkhorn/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

struct elk_buffer {
    int descriptor;
    void *data;
    size_t bytes;
};

size_t elk_buffer_alignment(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static elk_status system_failure(const char *what, size_t bytes)
{
    return elk_fail(errno == EBADF || errno == EACCES ? ELK_INVALID_ARGUMENT : ELK_OUT_OF_MEMORY,
                    "cannot %s a buffer of %zu bytes: %s", what, bytes, strerror(errno));
}

/* Takes over `descriptor`, whatever happens. */
static elk_status map(int descriptor, size_t bytes, elk_buffer **out_buffer)
{
    elk_buffer *buffer = malloc(sizeof *buffer);
    void *data =
        buffer ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0) : MAP_FAILED;
    if (data == MAP_FAILED) {
        const elk_status status = system_failure("map", bytes);
        free(buffer);
        close(descriptor);
        return status;
    }
    *buffer = (elk_buffer){descriptor, data, bytes};
    *out_buffer = buffer;
    return ELK_OK;
}

elk_status elk_buffer_create(size_t bytes, elk_buffer **out_buffer)
{
    /* Pages come when first touched, and then there is no way left to refuse. */
    if (bytes / elk_buffer_alignment() > (size_t)sysconf(_SC_PHYS_PAGES))
        return elk_fail(ELK_OUT_OF_MEMORY, "a buffer of %zu bytes exceeds this machine's memory",
                        bytes);
    bytes = elk_max_size(bytes, 1);
    const int descriptor = memfd_create("elkhorn-buffer", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0) return system_failure("create", bytes);
    /* A mapping of a file that somebody shrinks kills its reader. */
    if (ftruncate(descriptor, (off_t)bytes) != 0 ||
        fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        const elk_status status = system_failure("create", bytes);
        close(descriptor);
        return status;
    }
    return map(descriptor, bytes, out_buffer);
}

elk_status elk_buffer_import(int descriptor, size_t bytes, elk_buffer **out_buffer)
{
    struct stat file;
    const int seals = fcntl(descriptor, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(descriptor, &file) != 0)
        return elk_fail(ELK_INVALID_ARGUMENT, "descriptor %d is not an exported buffer",
                        descriptor);
    if ((uint64_t)file.st_size < bytes)
        return elk_fail(ELK_INVALID_ARGUMENT, "the exported buffer has %lld bytes, not %zu",
                        (long long)file.st_size, bytes);
    const int own = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (own < 0) return system_failure("import", bytes);
    return map(own, elk_max_size(bytes, 1), out_buffer);
}

elk_status elk_buffer_export(const elk_buffer *buffer, int *out_descriptor)
{
    *out_descriptor = fcntl(buffer->descriptor, F_DUPFD_CLOEXEC, 0);
    return *out_descriptor < 0 ? system_failure("export", buffer->bytes) : ELK_OK;
}

void *elk_buffer_data(const elk_buffer *buffer)
{
    return buffer->data;
}

void elk_buffer_free(elk_buffer *buffer)
{
    if (!buffer) return;
    munmap(buffer->data, buffer->bytes);
    close(buffer->descriptor);
    free(buffer);
}
