/* Checks of operands, options and results that several indexing operators make. */
#include "graph/operators/indexing/indexing.h"

elk_status elk_expect_one_type(const elk_step *step, size_t source, size_t other)
{
    const elk_tensor *first = step->inputs[source], *second = step->inputs[other];
    ELK_REQUIRE(second->dtype == first->dtype, "tensor '%s' is %s, and must be %s as '%s' is",
                second->name, elk_dtype_name(second->dtype), elk_dtype_name(first->dtype),
                first->name);
    return elk_expect_type_kept(step, source);
}

elk_status elk_option_list(const elk_step *step, int option, const char *name, int count,
                           int32_t fallback, int32_t *out_values)
{
    const elk_vector list = elk_table_vector(step->options, option, sizeof(int64_t));
    ELK_REQUIRE(list.count == 0 || list.count == (size_t)count,
                "its option %s has %zu values, and must have %d", name, list.count, count);
    for (int i = 0; i < count; i++) {
        const int64_t value = list.count ? elk_vector_integer(list, (size_t)i) : fallback;
        ELK_REQUIRE(value >= INT32_MIN && value <= INT32_MAX,
                    "its option %s has the value %lld, which does not fit 32 bits", name,
                    (long long)value);
        out_values[i] = (int32_t)value;
    }
    return ELK_OK;
}

elk_status elk_allocate_result(elk_dynamic_step *step, elk_array *array, elk_dtype dtype,
                               const elk_shape *shape)
{
    if (!elk_tensor_set_shape(&(elk_tensor){.dtype = dtype}, shape))
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "it would need %s of the shape %s, which is negative or over %d bytes",
                        elk_dtype_name(dtype), elk_shape_text(shape).text, ELK_MAX_TENSOR_BYTES);
    return elk_array_allocate(step->store, array, dtype, shape);
}
