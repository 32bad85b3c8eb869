/* An instance's variables, each in memory of its own. */
#include "graph/instance.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "format/string_copy.h"

typedef struct variable {
    elk_array value; /* its `data` is NULL or `memory` */
    void *memory;
    size_t capacity;

    /* What the value's strings refer to, and the same for the value that is being stored. Any new
     * value may refer to any old one's bytes, so those are freed last. */
    char *string_bytes, *next_string_bytes;
    size_t string_size;
} variable;

struct elk_instance {
    size_t count;
    variable variables[];
};

elk_status elk_instance_create(size_t variable_count, elk_instance **out_instance)
{
    *out_instance = NULL;
    if (variable_count == 0) return ELK_OK;
    elk_instance *instance = calloc(1, sizeof *instance + variable_count * sizeof(variable));
    if (!instance) return elk_out_of_memory();
    instance->count = variable_count;
    *out_instance = instance;
    return ELK_OK;
}

void elk_instance_destroy(elk_instance *instance)
{
    for (size_t i = 0; instance && i < instance->count; i++) {
        free(instance->variables[i].memory);
        free(instance->variables[i].string_bytes);
    }
    free(instance);
}

void elk_instance_reset(elk_instance *instance)
{
    for (size_t i = 0; instance && i < instance->count; i++)
        instance->variables[i].value = (elk_array){0};
}

static size_t string_size_of(const elk_array *value)
{
    if (value->dtype != ELK_STRING) return 0;
    return elk_strings_size(value->data, value->bytes / sizeof(elk_string));
}

/* Makes room for `value`, and keeps the old one whether or not it succeeds. */
static elk_status reserve(variable *own, const elk_array *value)
{
    if (value->dtype == ELK_STRING) {
        own->next_string_bytes = malloc(string_size_of(value) + 1);
        if (!own->next_string_bytes) return elk_out_of_memory();
    }
    const size_t bytes = value->bytes;
    if (own->memory && bytes <= own->capacity) return ELK_OK;
    void *memory = realloc(own->memory, bytes ? bytes : 1);
    if (!memory) return elk_out_of_memory();
    if (own->value.data) own->value.data = memory;
    own->memory = memory;
    own->capacity = bytes;
    return ELK_OK;
}

static void assign(variable *own, const elk_array *value)
{
    own->value = *value;
    own->value.data = memcpy(own->memory, value->data, value->bytes);
    own->value.block = NULL;
    own->string_size = string_size_of(value);
    if (value->dtype == ELK_STRING)
        elk_strings_move(own->memory, value->bytes / sizeof(elk_string), own->next_string_bytes);
}

/* Follows reserve(), once every variable has been assigned or none will be. */
static void settle_strings(variable *own, bool is_assigned)
{
    if (!own->string_bytes && !own->next_string_bytes) return;
    free(is_assigned ? own->string_bytes : own->next_string_bytes);
    if (is_assigned) own->string_bytes = own->next_string_bytes;
    own->next_string_bytes = NULL;
}

elk_status elk_instance_copy(const elk_instance *instance, elk_instance **out_copy)
{
    elk_instance *copy;
    ELK_TRY(elk_instance_create(instance ? instance->count : 0, &copy));
    for (size_t i = 0; copy && i < copy->count; i++) {
        const elk_array *value = &instance->variables[i].value;
        if (!value->data) continue;
        const bool has_room = reserve(&copy->variables[i], value) == ELK_OK;
        if (has_room) assign(&copy->variables[i], value);
        settle_strings(&copy->variables[i], has_room);
        if (!has_room) {
            elk_instance_destroy(copy);
            return ELK_OUT_OF_MEMORY;
        }
    }
    *out_copy = copy;
    return ELK_OK;
}

void elk_instance_swap(elk_instance *instance, elk_instance *other)
{
    for (size_t i = 0; instance && i < instance->count; i++) {
        const variable own = instance->variables[i];
        instance->variables[i] = other->variables[i];
        other->variables[i] = own;
    }
}

const elk_array *elk_instance_value(const elk_instance *instance, int32_t variable_index)
{
    const elk_array *value = instance ? &instance->variables[variable_index].value : NULL;
    return value && value->data ? value : NULL;
}

/* Memory that a variable once needed stays with it, so the limit counts that. */
static elk_status expect_room(const elk_instance *instance, const elk_array *values,
                              const int32_t *variables, size_t count)
{
    uint64_t bytes = 0, freed = 0;
    for (size_t i = 0; i < count; i++) {
        const elk_array *value = &values[variables[i]];
        const variable *own = &instance->variables[variables[i]];
        if (value->bytes > own->capacity) bytes += value->bytes - own->capacity;
        bytes += elk_min_size(string_size_of(value), UINT32_MAX);
        freed += own->string_size;
    }
    if (bytes == 0) return ELK_OK;
    for (size_t i = 0; i < instance->count; i++)
        bytes += instance->variables[i].capacity + instance->variables[i].string_size;
    bytes -= freed;
    if (bytes <= ELK_MAX_INSTANCE_BYTES) return ELK_OK;
    return elk_fail(ELK_UNSUPPORTED, "the model's variables need %llu bytes, and the limit is %zu",
                    (unsigned long long)bytes, ELK_MAX_INSTANCE_BYTES);
}

elk_status elk_instance_store(elk_instance *instance, const elk_array *values,
                              const int32_t *variables, size_t count)
{
    if (!instance) return ELK_OK;
    ELK_TRY(expect_room(instance, values, variables, count));
    elk_status status = ELK_OK;
    for (size_t i = 0; status == ELK_OK && i < count; i++)
        status = reserve(&instance->variables[variables[i]], &values[variables[i]]);
    for (size_t i = 0; status == ELK_OK && i < count; i++)
        assign(&instance->variables[variables[i]], &values[variables[i]]);
    for (size_t i = 0; i < count; i++)
        settle_strings(&instance->variables[variables[i]], status == ELK_OK);
    return status;
}
