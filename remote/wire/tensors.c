/* Translates element types and shapes. */
#include "wire/tensors.h"

#include <string.h>

static const struct {
    char *name;
    Inference__DataType number;
} datatypes[] = {
    [ELK_FLOAT32] = {"FP32", INFERENCE__DATA_TYPE__TYPE_FP32},
    [ELK_FLOAT16] = {"FP16", INFERENCE__DATA_TYPE__TYPE_FP16},
    [ELK_INT32] = {"INT32", INFERENCE__DATA_TYPE__TYPE_INT32},
    [ELK_UINT8] = {"UINT8", INFERENCE__DATA_TYPE__TYPE_UINT8},
    [ELK_INT64] = {"INT64", INFERENCE__DATA_TYPE__TYPE_INT64},
    [ELK_BOOL] = {"BOOL", INFERENCE__DATA_TYPE__TYPE_BOOL},
    [ELK_INT16] = {"INT16", INFERENCE__DATA_TYPE__TYPE_INT16},
    [ELK_INT8] = {"INT8", INFERENCE__DATA_TYPE__TYPE_INT8},
    [ELK_UINT16] = {"UINT16", INFERENCE__DATA_TYPE__TYPE_UINT16},
    [ELK_UINT32] = {"UINT32", INFERENCE__DATA_TYPE__TYPE_UINT32},
    [ELK_UINT64] = {"UINT64", INFERENCE__DATA_TYPE__TYPE_UINT64},
    [ELK_FLOAT64] = {"FP64", INFERENCE__DATA_TYPE__TYPE_FP64},
    [ELK_STRING] = {"BYTES", INFERENCE__DATA_TYPE__TYPE_STRING},
    [ELK_BFLOAT16] = {"BF16", INFERENCE__DATA_TYPE__TYPE_BF16},
    /* The protocol lacks these. */
    [ELK_COMPLEX64] = {"COMPLEX64", INFERENCE__DATA_TYPE__TYPE_INVALID},
    [ELK_COMPLEX128] = {"COMPLEX128", INFERENCE__DATA_TYPE__TYPE_INVALID},
    [ELK_FLOAT8_E4M3FN] = {"FP8_E4M3FN", INFERENCE__DATA_TYPE__TYPE_INVALID},
    [ELK_FLOAT8_E5M2] = {"FP8_E5M2", INFERENCE__DATA_TYPE__TYPE_INVALID},
};

Inference__DataType elk_wire_data_type(elk_dtype dtype)
{
    return datatypes[dtype].number;
}

char *elk_wire_datatype(elk_dtype dtype)
{
    return datatypes[dtype].name;
}

bool elk_wire_is_open(const elk_tensor_info *tensor)
{
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape_signature[axis] < 0) return true;
    return false;
}

bool elk_wire_set_view(Inference__InferTensor *message, const char *name,
                       const elk_tensor_view *view, elk_arena *arena)
{
    message->name = (char *)name;
    message->datatype = elk_wire_datatype(view->dtype);
    message->n_shape = (size_t)view->rank;
    message->shape = elk_arena_allocate(arena, message->n_shape, sizeof *message->shape);
    for (int32_t axis = 0; message->shape && axis < view->rank; axis++)
        message->shape[axis] = view->shape[axis];
    return message->shape != NULL;
}

size_t elk_wire_view_count(const elk_tensor_view *view)
{
    size_t count = 1;
    for (int32_t axis = 0; axis < view->rank; axis++) count *= (size_t)view->shape[axis];
    return count;
}

size_t elk_wire_view_bytes(const elk_tensor_view *view)
{
    return elk_wire_view_count(view) * elk_dtype_size(view->dtype);
}

static bool read_dtype(const char *name, elk_dtype *out_dtype)
{
    for (size_t i = 0; i < sizeof datatypes / sizeof *datatypes; i++) {
        *out_dtype = (elk_dtype)i;
        if (!strcmp(datatypes[i].name, name)) return true;
    }
    return false;
}

bool elk_wire_read_view(const Inference__InferTensor *message, elk_tensor_view *out_view,
                        size_t *out_bytes)
{
    elk_tensor_view view = {.rank = (int32_t)message->n_shape};
    if (message->n_shape > ELK_MAX_RANK || !read_dtype(message->datatype, &view.dtype))
        return false;
    int64_t bytes = (int64_t)elk_dtype_size(view.dtype);
    for (int32_t axis = 0; axis < view.rank; axis++) {
        const int64_t size = message->shape[axis];
        if (size < 0 || size > INT32_MAX / bytes) return false;
        view.shape[axis] = (int32_t)size;
        if (size) bytes *= size;
    }
    *out_view = view;
    *out_bytes = elk_wire_view_bytes(&view);
    return true;
}
