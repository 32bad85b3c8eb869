/* Shared memory, as Linux's sealed memory files. */
#include "base/os/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/pages.h"

static elk_status system_failure(const char *what, size_t bytes)
{
    return elk_fail(errno == EBADF || errno == EACCES ? ELK_INVALID_ARGUMENT : ELK_OUT_OF_MEMORY,
                    "cannot %s a buffer of %zu bytes: %s", what, bytes, strerror(errno));
}

/* Takes over `descriptor`, whatever happens. */
static elk_status map(int descriptor, size_t bytes, elk_shared_memory *out_memory)
{
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED) {
        const elk_status status = system_failure("map", bytes);
        close(descriptor);
        return status;
    }
    *out_memory = (elk_shared_memory){descriptor, data, bytes};
    return ELK_OK;
}

elk_status elk_shared_memory_create(size_t bytes, elk_shared_memory *out_memory)
{
    /* Pages are allocated when first touched, which is too late to report a failure. */
    if (bytes / elk_page_bytes() > elk_physical_pages())
        return elk_fail(ELK_OUT_OF_MEMORY, "a buffer of %zu bytes exceeds this machine's memory",
                        bytes);
    if (bytes == 0) bytes = 1;
    const int descriptor = memfd_create("elkhorn-buffer", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0) return system_failure("create", bytes);
    /* Shrinking a mapped file would crash the processes that read it. */
    if (ftruncate(descriptor, (off_t)bytes) != 0 ||
        fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        const elk_status status = system_failure("create", bytes);
        close(descriptor);
        return status;
    }
    return map(descriptor, bytes, out_memory);
}

elk_status elk_shared_memory_import(int descriptor, size_t bytes, elk_shared_memory *out_memory)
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
    return map(own, bytes ? bytes : 1, out_memory);
}

elk_status elk_shared_memory_export(const elk_shared_memory *memory, int *out_descriptor)
{
    *out_descriptor = fcntl(memory->descriptor, F_DUPFD_CLOEXEC, 0);
    return *out_descriptor < 0 ? system_failure("export", memory->bytes) : ELK_OK;
}

void elk_shared_memory_release(elk_shared_memory *memory)
{
    munmap(memory->data, memory->bytes);
    close(memory->descriptor);
}
