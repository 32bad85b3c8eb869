/* Slices whose memory goes back to one shared place when gRPC has finished with them. */
#include "client/spare_buffer.h"

#include <stdlib.h>

#include "base/refcount.h"
#include "wire/transport.h"

/* A smaller block is cheap to allocate, and a larger one is too much to keep. */
enum { SMALLEST_BYTES = 64 << 10, LARGEST_BYTES = 4 << 20 };

typedef struct block {
    elk_spare_buffer *owner;
    size_t capacity;
    uint8_t bytes[];
} block;

struct elk_spare_buffer {
    elk_refcount references; /* its creator's, and one for each slice */
    _Atomic(block *) unused;
};

elk_spare_buffer *elk_spare_buffer_create(void)
{
    elk_spare_buffer *spare = malloc(sizeof *spare);
    if (spare) *spare = (elk_spare_buffer){.references = 1};
    return spare;
}

void elk_spare_buffer_release(elk_spare_buffer *spare)
{
    if (!spare || !elk_refcount_release(&spare->references)) return;
    free(spare->unused);
    free(spare);
}

static void give_back(void *used)
{
    elk_spare_buffer *spare = ((block *)used)->owner;
    free(atomic_exchange(&spare->unused, used));
    elk_spare_buffer_release(spare);
}

bool elk_spare_buffer_take(elk_spare_buffer *spare, size_t size, grpc_slice *out_slice)
{
    if (size < SMALLEST_BYTES || size > LARGEST_BYTES)
        return elk_wire_allocate_slice(size, out_slice);
    block *taken = atomic_exchange(&spare->unused, NULL);
    if (!taken || taken->capacity < size) {
        free(taken);
        taken = malloc(sizeof *taken + size);
        if (!taken) return false;
        *taken = (block){.owner = spare, .capacity = size};
    }
    elk_refcount_retain(&spare->references);
    *out_slice = grpc_slice_new_with_user_data(taken->bytes, size, give_back, taken);
    return true;
}
