/* A tensor's value during a run, and the memory that such values take. */
#ifndef ELK_GRAPH_ARRAY_H
#define ELK_GRAPH_ARRAY_H

#include "base/status.h"
#include "format/tensor.h"

/* Starts as {0}, with no value. Arrays share their bytes, so nothing rewrites those. */
typedef struct elk_array {
    const void *data; /* NULL if it has no value, and never for having no elements */
    size_t bytes;
    elk_shape shape;
    elk_dtype dtype;

    /* Holds the bytes. If NULL they are borrowed for the length of the run, and have no slack. */
    struct elk_block *block;
} elk_array;

/* Four for each power of two up to ELK_MAX_TENSOR_BYTES. */
enum { ELK_BLOCK_SIZE_CLASSES = 4 * 31 };

/* Keeps released blocks for reuse, so that a warm run allocates nothing. For one thread at a time.
 * Starts as {0}. */
typedef struct elk_array_store {
    struct elk_block *unused[ELK_BLOCK_SIZE_CLASSES];
    size_t bytes; /* of all blocks, in use or not */

    /* The blocks that hold the run's new strings, and the room that is left in the first. */
    struct elk_block *strings;
    size_t string_room;
} elk_array_store;

/* All the arrays that a run holds at one time, outside its arena. */
#define ELK_MAX_ARRAY_STORE_BYTES ((size_t)INT32_MAX)

/* Frees the blocks that are not in use. */
void elk_array_store_trim(elk_array_store *store);

/* Room for the bytes of new strings. It lasts until elk_array_store_release_strings(), which is
 * called once a run's outputs and variables have been copied. */
elk_status elk_array_store_string_bytes(elk_array_store *store, size_t size, char **out_bytes);
void elk_array_store_release_strings(elk_array_store *store);

/* An array on someone else's bytes, which may be NULL if it has no elements. */
elk_array elk_array_borrow(elk_dtype dtype, const elk_shape *shape, const void *data);

/* These release what `array` held before. */

/* New bytes with slack and arbitrary contents, which the caller fills before it shares them. */
elk_status elk_array_allocate(elk_array_store *store, elk_array *array, elk_dtype dtype,
                              const elk_shape *shape);
elk_status elk_array_copy(elk_array_store *store, elk_array *array, const elk_array *from);
void elk_array_share(elk_array_store *store, elk_array *array, const elk_array *from);
void elk_array_release(elk_array_store *store, elk_array *array);

#endif
