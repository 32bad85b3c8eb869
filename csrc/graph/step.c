/* The services that an operator uses in `create` and `reshape`. */
#include <math.h>
#include <stdio.h>

#include "graph/dynamic_step.h"
#include "graph/step_builder.h"

/* An entry of a table in elk_creation. */
typedef struct keyed_item {
    elk_hash_item link;
    void *memory;
    int32_t variable;
    size_t key_bytes;
    uint8_t key[];
} keyed_item;

static void *allocate_in(elk_step_builder *builder, elk_region *memory, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > builder->budget->bytes) {
        builder->is_over_budget = true;
        return NULL;
    }
    builder->budget->bytes -= bytes;
    return elk_region_allocate(memory, bytes + ELK_TENSOR_SLACK, 1);
}

void *elk_step_allocate(elk_step *step, size_t count, size_t size)
{
    return allocate_in(step->builder, step->builder->memory, count, size);
}

/* A new item has no memory and no variable. NULL if one cannot be added. */
static keyed_item *find_or_add(elk_step_builder *builder, elk_hash_table *table, const void *key,
                               size_t key_bytes)
{
    const uint64_t hash = elk_hash_bytes((uintptr_t)table, key, key_bytes);
    for (elk_hash_item *link = elk_hash_table_chain(table, hash); link; link = link->next) {
        keyed_item *item = (keyed_item *)link;
        if (item->key_bytes == key_bytes && !memcmp(item->key, key, key_bytes)) return item;
    }
    keyed_item *item = allocate_in(builder, &builder->creation->keys, 1, sizeof *item + key_bytes);
    if (!item || elk_hash_table_insert(table, &item->link, hash) != ELK_OK) return NULL;
    item->variable = ELK_NONE;
    item->key_bytes = key_bytes;
    memcpy(item->key, key, key_bytes);
    return item;
}

void *elk_step_share(elk_step *step, const void *key, size_t key_bytes, size_t bytes,
                     bool *out_is_new)
{
    elk_step_builder *builder = step->builder;
    keyed_item *item = find_or_add(builder, &builder->creation->shared_memory, key, key_bytes);
    if (!item) return NULL;
    *out_is_new = !item->memory;
    if (!item->memory) item->memory = allocate_in(builder, builder->creation->memory, 1, bytes);
    return item->memory;
}

elk_status elk_step_variable(elk_step *step, elk_bytes name, int32_t *out_variable)
{
    elk_creation *creation = step->builder->creation;
    keyed_item *item = find_or_add(step->builder, &creation->variable_names, name.data, name.size);
    if (!item) return elk_out_of_memory();
    if (item->variable == ELK_NONE) {
        item->variable = (int32_t)creation->variable_count++;
        creation->once_variable_count +=
            name.data[0] == ELK_VARIABLE_TABLE || name.data[0] == ELK_VARIABLE_CALL_ONCE;
    }
    *out_variable = item->variable;
    return ELK_OK;
}

elk_status elk_step_subgraph(elk_step *step, int32_t index, const elk_subgraph **out_subgraph)
{
    const elk_model *model = step->builder->context->model;
    ELK_REQUIRE(index >= 0 && (size_t)index < model->subgraph_count, "it calls subgraph %d of %zu",
                index, model->subgraph_count);
    *out_subgraph = &model->subgraphs[index];
    return ELK_OK;
}

elk_status elk_step_callee(elk_step *step, int option, int32_t *out_index,
                           const elk_subgraph **out_subgraph)
{
    *out_index = elk_table_int32(step->options, option, 0);
    return elk_step_subgraph(step, *out_index, out_subgraph);
}

elk_status elk_step_keep(elk_step *step, const void *created, size_t size)
{
    void *copy = elk_step_allocate(step, 1, size);
    if (!copy) return elk_out_of_memory();
    step->created = memcpy(copy, created, size);
    return ELK_OK;
}

elk_status elk_step_finish(elk_step *step, elk_run_function run, const void *parameters,
                           size_t size)
{
    step->run = run;
    if (size == 0) return ELK_OK;
    void *copy = elk_step_allocate(step, 1, size);
    if (!copy) return elk_out_of_memory();
    step->parameters = memcpy(copy, parameters, size);
    return ELK_OK;
}

elk_status elk_step_output(elk_step *step, size_t output, elk_dtype dtype, const elk_shape *shape)
{
    ELK_REQUIRE(output < step->output_count, "it has %zu outputs, and needs at least %zu",
                step->output_count, output + 1);
    elk_tensor *tensor = &step->builder->outputs[output];
    ELK_REQUIRE(tensor->dtype == dtype, "output '%s' is %s, and must be %s", tensor->name,
                elk_dtype_name(tensor->dtype), elk_dtype_name(dtype));
    ELK_REQUIRE(elk_tensor_set_shape(tensor, shape),
                "output '%s' would have the shape %s, which is negative or over %d bytes",
                tensor->name, elk_shape_text(shape).text, ELK_MAX_TENSOR_BYTES);
    return ELK_OK;
}

elk_status elk_expect_type(const elk_tensor *tensor, uint32_t types)
{
    if (types & ELK_TYPE(tensor->dtype)) return ELK_OK;
    char wanted[(ELK_FLOAT8_E5M2 + 1) * sizeof "float8_e4m3fn, "] = "";
    size_t length = 0;
    for (elk_dtype dtype = 0; elk_dtype_size(dtype); dtype++)
        if (types & ELK_TYPE(dtype))
            length += (size_t)snprintf(wanted + length, sizeof wanted - length, "%s%s",
                                       length ? ", " : "", elk_dtype_name(dtype));
    return elk_fail(ELK_UNSUPPORTED, "tensor '%s' is %s, where only these are supported: %s",
                    tensor->name, elk_dtype_name(tensor->dtype), wanted);
}

elk_status elk_expect_rank(const elk_tensor *tensor, int lowest, int highest)
{
    const elk_shape *shape = &tensor->shape;
    if (shape->rank >= lowest && shape->rank <= highest) return ELK_OK;
    ELK_REQUIRE(lowest != highest, "tensor '%s' has the shape %s, and must have %d dimensions",
                tensor->name, elk_shape_text(shape).text, lowest);
    return elk_fail(ELK_INVALID_MODEL,
                    "tensor '%s' has the shape %s, and must have %d to %d dimensions", tensor->name,
                    elk_shape_text(shape).text, lowest, highest);
}

elk_status elk_expect_constant(const elk_tensor *tensor)
{
    ELK_SUPPORT(tensor->data,
                "tensor '%s' is known only at run time, and must be a constant; convert the model "
                "with fixed weights",
                tensor->name);
    return ELK_OK;
}

elk_status elk_expect_scale(const elk_tensor *tensor)
{
    ELK_REQUIRE(tensor->scale_count > 0, "tensor '%s' is %s but has no scale", tensor->name,
                elk_dtype_name(tensor->dtype));
    for (size_t i = 0; i < tensor->scale_count; i++)
        ELK_REQUIRE(isfinite(tensor->scales[i]) && tensor->scales[i] > 0,
                    "tensor '%s' has the scale %g, which must be finite and positive", tensor->name,
                    (double)tensor->scales[i]);
    return ELK_OK;
}

elk_status elk_constant_integers(const elk_tensor *tensor, size_t capacity, int32_t *out_values)
{
    ELK_TRY(elk_expect_type(tensor, ELK_TYPES_INDEX));
    ELK_TRY(elk_expect_constant(tensor));
    ELK_REQUIRE(tensor->count <= capacity, "tensor '%s' has %zu values, and may have at most %zu",
                tensor->name, tensor->count, capacity);
    for (size_t i = 0; i < tensor->count; i++) {
        const int64_t value = tensor->dtype == ELK_INT32 ? ((const int32_t *)tensor->data)[i]
                                                         : ((const int64_t *)tensor->data)[i];
        out_values[i] = value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : value;
    }
    return ELK_OK;
}

elk_status elk_resolve_axis(int32_t axis, int rank, int *out_axis)
{
    ELK_REQUIRE(axis >= -rank && axis < rank, "the axis is %d, but there are %d dimensions", axis,
                rank);
    *out_axis = axis < 0 ? axis + rank : axis;
    return ELK_OK;
}

elk_status elk_broadcast_shapes(const elk_shape *a, const elk_shape *b, elk_shape *out_shape)
{
    elk_shape shape = {.rank = a->rank > b->rank ? a->rank : b->rank};
    for (int back = 1; back <= shape.rank; back++) {
        const int32_t of_a = back <= a->rank ? a->dims[a->rank - back] : 1;
        const int32_t of_b = back <= b->rank ? b->dims[b->rank - back] : 1;
        ELK_REQUIRE(of_a == of_b || of_a == 1 || of_b == 1, "the shapes %s and %s do not broadcast",
                    elk_shape_text(a).text, elk_shape_text(b).text);
        shape.dims[shape.rank - back] = of_a == 1 ? of_b : of_a;
    }
    *out_shape = shape;
    return ELK_OK;
}
