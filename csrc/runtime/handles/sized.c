/* Copying structs that start with their size. */
#include "runtime/handles/sized.h"

#include <string.h>

#include "base/memory.h"

/* Far above any struct of ours: a larger `size` was never initialised. */
enum { MAX_STRUCT_BYTES = 4096 };

static elk_status size_of(const void *theirs, const char *type_name, size_t *out_size)
{
    *out_size = theirs ? *(const size_t *)theirs : 0;
    if (*out_size >= sizeof(size_t) && *out_size <= MAX_STRUCT_BYTES) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT, "the size field is %zu: set it to sizeof(%s)", *out_size,
                    type_name);
}

elk_status elk_read_sized(void *ours, size_t our_size, const void *theirs, const char *type_name)
{
    memset(ours, 0, our_size);
    if (theirs) {
        size_t size;
        ELK_TRY(size_of(theirs, type_name, &size));
        for (size_t i = our_size; i < size; i++)
            if (((const uint8_t *)theirs)[i])
                return elk_fail(ELK_UNSUPPORTED, "this %s sets a field of a later elkhorn",
                                type_name);
        memcpy(ours, theirs, elk_min_size(size, our_size));
    }
    *(size_t *)ours = our_size;
    return ELK_OK;
}

elk_status elk_write_sized(const void *ours, size_t our_size, void *theirs, const char *type_name)
{
    size_t size;
    ELK_TRY(size_of(theirs, type_name, &size));
    memset(theirs, 0, size);
    memcpy(theirs, ours, elk_min_size(size, our_size));
    *(size_t *)theirs = size;
    return ELK_OK;
}
