/* Sizes and names of element types. */
#include "base/status.h"

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [ELK_FLOAT32] = {"float32", 4},
    [ELK_FLOAT16] = {"float16", 2},
    [ELK_INT32] = {"int32", 4},
    [ELK_UINT8] = {"uint8", 1},
    [ELK_INT64] = {"int64", 8},
    [ELK_BOOL] = {"bool", 1},
    [ELK_INT16] = {"int16", 2},
    [ELK_INT8] = {"int8", 1},
    [ELK_UINT16] = {"uint16", 2},
    [ELK_UINT32] = {"uint32", 4},
    [ELK_UINT64] = {"uint64", 8},
    [ELK_FLOAT64] = {"float64", 8},
    [ELK_COMPLEX64] = {"complex64", 8},
    [ELK_COMPLEX128] = {"complex128", 16},
    [ELK_STRING] = {"string", sizeof(elk_string)},
    [ELK_BFLOAT16] = {"bfloat16", 2},
    [ELK_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1},
    [ELK_FLOAT8_E5M2] = {"float8_e5m2", 1},
};

size_t elk_dtype_size(elk_dtype dtype)
{
    return (size_t)dtype < ELK_COUNT_OF(dtypes) ? dtypes[dtype].size : 0;
}

const char *elk_dtype_name(elk_dtype dtype)
{
    return (size_t)dtype < ELK_COUNT_OF(dtypes) ? dtypes[dtype].name : "unknown";
}
