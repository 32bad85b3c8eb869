/* The library's copy of a model's file, which a package shares with its instances and its views. */
#ifndef ELK_FORMAT_MODEL_BYTES_H
#define ELK_FORMAT_MODEL_BYTES_H

#include "base/memory.h"
#include "base/refcount.h"
#include "elkhorn/model_file.h"

typedef struct elk_model_bytes {
    elk_refcount references;
    uint8_t *data; /* from elk_allocate_aligned() */
    size_t size;
} elk_model_bytes;

static inline void elk_model_bytes_release(elk_model_bytes *model)
{
    if (!model || !elk_refcount_release(&model->references)) return;
    elk_free_aligned(model->data);
    free(model);
}

/* As elk_model_file_open(), and the result keeps a reference to `bytes`. */
elk_status elk_model_file_open_shared(elk_model_bytes *bytes, elk_model_file **out_file);

#endif
