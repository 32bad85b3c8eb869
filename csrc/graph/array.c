/* Reference-counted blocks of memory, recycled by size class. */
#include "graph/array.h"

#include <string.h>

#include "base/memory.h"

typedef struct elk_block {
    struct elk_block *next; /* among the unused, or among those that hold strings */
    size_t references, size_class;
    _Alignas(ELK_ALIGNMENT) uint8_t data[];
} elk_block;

/* 64, 80, 96, 112, 128, 160 and so on, so a block wastes under a quarter. */
static size_t capacity_of(size_t size_class)
{
    return (4 + size_class % 4) << (4 + size_class / 4);
}

static size_t class_for(size_t bytes)
{
    size_t size_class = 0;
    while (capacity_of(size_class + 4) < bytes) size_class += 4;
    while (capacity_of(size_class) < bytes) size_class++;
    return size_class;
}

void elk_array_store_trim(elk_array_store *store)
{
    for (size_t i = 0; i < ELK_BLOCK_SIZE_CLASSES; i++) {
        while (store->unused[i]) {
            elk_block *block = store->unused[i];
            store->unused[i] = block->next;
            store->bytes -= capacity_of(i);
            elk_free_aligned(block);
        }
    }
}

static elk_status take_block(elk_array_store *store, size_t bytes, elk_block **out_block)
{
    const size_t size_class = class_for(bytes), capacity = capacity_of(size_class);
    elk_block *block = store->unused[size_class];
    if (block) {
        store->unused[size_class] = block->next;
    } else {
        if (capacity > ELK_MAX_ARRAY_STORE_BYTES - store->bytes) elk_array_store_trim(store);
        if (capacity > ELK_MAX_ARRAY_STORE_BYTES - store->bytes)
            return elk_fail(ELK_UNSUPPORTED,
                            "the model's loops and variables need more than the limit of %zu bytes",
                            ELK_MAX_ARRAY_STORE_BYTES);
        block = elk_allocate_aligned(sizeof *block + capacity + ELK_TENSOR_SLACK);
        if (!block) return elk_out_of_memory();
        block->size_class = size_class;
        store->bytes += capacity;
    }
    block->references = 1;
    *out_block = block;
    return ELK_OK;
}

static void put_back(elk_array_store *store, elk_block *block)
{
    block->next = store->unused[block->size_class];
    store->unused[block->size_class] = block;
}

elk_status elk_array_store_string_bytes(elk_array_store *store, size_t size, char **out_bytes)
{
    enum { LEAST_BLOCK_BYTES = 4096 };
    if (size > ELK_MAX_TENSOR_BYTES)
        return elk_fail(ELK_UNSUPPORTED, "its strings have %zu bytes, and the limit is %d", size,
                        ELK_MAX_TENSOR_BYTES);
    if (!store->strings || size > store->string_room) {
        elk_block *block;
        ELK_TRY(take_block(store, elk_max_size(size, LEAST_BLOCK_BYTES), &block));
        block->next = store->strings;
        store->strings = block;
        store->string_room = capacity_of(block->size_class);
    }
    store->string_room -= size;
    *out_bytes = (char *)store->strings->data + store->string_room;
    return ELK_OK;
}

void elk_array_store_release_strings(elk_array_store *store)
{
    while (store->strings) {
        elk_block *block = store->strings;
        store->strings = block->next;
        put_back(store, block);
    }
}

elk_array elk_array_borrow(elk_dtype dtype, const elk_shape *shape, const void *data)
{
    static const _Alignas(ELK_ALIGNMENT) uint8_t no_elements[ELK_TENSOR_SLACK];
    const size_t bytes = elk_shape_product(shape, 0, shape->rank) * elk_dtype_size(dtype);
    return (elk_array){
        .data = bytes ? data : no_elements, .bytes = bytes, .shape = *shape, .dtype = dtype};
}

elk_status elk_array_allocate(elk_array_store *store, elk_array *array, elk_dtype dtype,
                              const elk_shape *shape)
{
    elk_array made = elk_array_borrow(dtype, shape, NULL);
    ELK_TRY(take_block(store, made.bytes, &made.block));
    made.data = made.block->data;
    elk_array_release(store, array);
    *array = made;
    return ELK_OK;
}

elk_status elk_array_copy(elk_array_store *store, elk_array *array, const elk_array *from)
{
    ELK_TRY(elk_array_allocate(store, array, from->dtype, &from->shape));
    memcpy(array->block->data, from->data, from->bytes);
    return ELK_OK;
}

void elk_array_share(elk_array_store *store, elk_array *array, const elk_array *from)
{
    const elk_array shared = *from;
    if (shared.block) shared.block->references++;
    elk_array_release(store, array);
    *array = shared;
}

void elk_array_release(elk_array_store *store, elk_array *array)
{
    elk_block *block = array->block;
    array->data = NULL;
    array->block = NULL;
    if (block && --block->references == 0) put_back(store, block);
}
