/* Translates element types and shapes. */
#include "wire/tensors.h"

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
};

Inference__DataType elk_wire_data_type(elk_dtype dtype)
{
    return datatypes[dtype].number;
}

char *elk_wire_datatype(elk_dtype dtype)
{
    return datatypes[dtype].name;
}

int64_t *elk_wire_shape(const elk_tensor_info *tensor, int64_t batch, elk_arena *arena)
{
    int64_t *shape = elk_arena_allocate(arena, (size_t)tensor->rank, sizeof *shape);
    if (!shape) return NULL;
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        shape[axis] = axis == 0 && batch != 1 ? batch : tensor->shape[axis];
    return shape;
}

bool elk_wire_set_tensor(Inference__InferTensor *message, const elk_tensor_info *tensor,
                         uint32_t batch, elk_arena *arena)
{
    message->name = (char *)tensor->name;
    message->datatype = elk_wire_datatype(tensor->dtype);
    message->n_shape = (size_t)tensor->rank;
    message->shape = elk_wire_shape(tensor, batch, arena);
    return message->shape != NULL;
}
