/* HASHTABLE, HASHTABLE_IMPORT, HASHTABLE_FIND and HASHTABLE_SIZE.
 *
 * A table is a variable, which the first import sets. If that imports constants, the dictionary is
 * built at load and the variable holds only its address, so all instances share it. An instance
 * runs only with the module that it was made for. Otherwise the variable holds the bytes. */
#include "format/string_copy.h"
#include "graph/operators/operands.h"
#include "graph/operators/resource/dictionary.h"
#include "graph/operators/resource/resource.h"

enum { FIELD_TABLE_ID, FIELD_KEY_TYPE, FIELD_VALUE_TYPE };
enum { SCHEMA_INT64 = 4, SCHEMA_STRING = 5 };
enum { IN_HANDLE, IN_KEYS, IN_VALUES, IN_DEFAULT = IN_VALUES };

#define KEY_TYPES (ELK_TYPE(ELK_INT64) | ELK_TYPE(ELK_STRING))

static elk_status create_handle(elk_step *step)
{
    const int key = elk_table_int8(step->options, FIELD_KEY_TYPE, 0);
    const int value = elk_table_int8(step->options, FIELD_VALUE_TYPE, 0);
    ELK_SUPPORT((key == SCHEMA_INT64 && value == SCHEMA_STRING) ||
                    (key == SCHEMA_STRING && value == SCHEMA_INT64),
                "its table must map int64 to strings, or strings to int64");
    int32_t variable;
    ELK_TRY(elk_numbered_variable(step, ELK_VARIABLE_TABLE,
                                  elk_table_int32(step->options, FIELD_TABLE_ID, 0), &variable));
    return elk_keep_handle(step, ~variable);
}

static elk_status expect_operands(const elk_step *step, size_t output_count)
{
    ELK_TRY(elk_expect_output_count(step, output_count));
    ELK_REQUIRE(step->inputs[IN_HANDLE]->is_resource, "input '%s' must have the type resource",
                step->inputs[IN_HANDLE]->name);
    if (step->input_count <= IN_KEYS) return ELK_OK;
    return elk_expect_type(step->inputs[IN_VALUES],
                           KEY_TYPES & ~ELK_TYPE(step->inputs[IN_KEYS]->dtype));
}

/* Gives NULL for a table that has had no import. */
static elk_status open_table(const elk_dynamic_step *step, int32_t *out_variable,
                             const elk_dictionary **out_dictionary)
{
    *out_variable = ~*(const int32_t *)step->inputs[IN_HANDLE].data;
    *out_dictionary = NULL;
    ELK_REQUIRE(*out_variable >= 0, "its resource is a variable, and must be a hash table");
    const elk_array *value = elk_variables_read(step->variables, *out_variable);
    if (!value) return ELK_OK;
    const elk_dictionary *dictionary =
        value->dtype == ELK_UINT8 ? value->data : *(const elk_dictionary *const *)value->data;
    ELK_REQUIRE(step->input_count <= IN_KEYS || elk_dictionary_has_string_keys(dictionary) ==
                                                    (step->inputs[IN_KEYS].dtype == ELK_STRING),
                "its keys are %s, but its table's are not",
                elk_dtype_name(step->inputs[IN_KEYS].dtype));
    *out_dictionary = dictionary;
    return ELK_OK;
}

static elk_status pair_up(const elk_array *keys, const elk_array *values, elk_status blame,
                          elk_dictionary_pairs *out_pairs)
{
    const bool has_string_keys = keys->dtype == ELK_STRING;
    *out_pairs = (elk_dictionary_pairs){
        .numbers = has_string_keys ? values->data : keys->data,
        .strings = has_string_keys ? keys->data : values->data,
        .count = keys->bytes / elk_dtype_size(keys->dtype),
        .has_string_keys = has_string_keys,
    };
    if (elk_shape_equal(&keys->shape, &values->shape)) return ELK_OK;
    return elk_fail(blame, "its keys are %s and its values %s, and must have one shape",
                    elk_shape_text(&keys->shape).text, elk_shape_text(&values->shape).text);
}

static elk_status create_import(elk_step *step)
{
    ELK_TRY(expect_operands(step, 0));
    const elk_tensor *keys = step->inputs[IN_KEYS], *values = step->inputs[IN_VALUES];
    if (!keys->constant_id || !values->constant_id) return ELK_OK;
    const elk_array key_array = elk_array_borrow(keys->dtype, &keys->shape, keys->data);
    const elk_array value_array = elk_array_borrow(values->dtype, &values->shape, values->data);
    elk_dictionary_pairs pairs;
    size_t bytes;
    ELK_TRY(pair_up(&key_array, &value_array, ELK_INVALID_MODEL, &pairs));
    ELK_TRY(elk_dictionary_measure(&pairs, &bytes));
    void *memory = elk_step_allocate(step, 1, bytes);
    if (!memory) return elk_out_of_memory();
    step->created = elk_dictionary_build(&pairs, memory);
    return ELK_OK;
}

static elk_status import_computed(elk_dynamic_step *step, int32_t variable)
{
    elk_dictionary_pairs pairs;
    size_t bytes;
    ELK_TRY(
        pair_up(&step->inputs[IN_KEYS], &step->inputs[IN_VALUES], ELK_INVALID_ARGUMENT, &pairs));
    ELK_TRY(elk_dictionary_measure(&pairs, &bytes));
    elk_array table = {0};
    ELK_TRY(elk_array_allocate(step->store, &table, ELK_UINT8, &(elk_shape){1, {(int32_t)bytes}}));
    elk_dictionary_build(&pairs, (void *)table.data);
    const elk_status status = elk_variables_assign(step->variables, variable, &table);
    elk_array_release(step->store, &table);
    return status;
}

static elk_status perform_import(elk_dynamic_step *step)
{
    int32_t variable;
    const elk_dictionary *dictionary;
    ELK_TRY(open_table(step, &variable, &dictionary));
    if (dictionary) return ELK_OK;
    if (!step->created) return import_computed(step, variable);
    const union {
        const void *pointer;
        uint64_t room;
    } address = {step->created};
    const elk_array value = elk_array_borrow(ELK_UINT64, &(elk_shape){0}, &address);
    return elk_variables_assign(step->variables, variable, &value);
}

static elk_status create_find(elk_step *step)
{
    ELK_TRY(expect_operands(step, 1));
    return elk_expect_output(step, 0, step->inputs[IN_DEFAULT]->dtype);
}

static elk_status find_numbers(elk_dynamic_step *step, const elk_dictionary *dictionary,
                               int64_t fallback, int64_t *numbers)
{
    const elk_array *keys = &step->inputs[IN_KEYS];
    const elk_string *strings = keys->data;
    const size_t count = keys->bytes / sizeof *strings;
    step->text_bytes = elk_strings_size(strings, count);
    ELK_SUPPORT(step->text_bytes <= ELK_MAX_TENSOR_BYTES,
                "its keys have more than the limit of %d bytes", ELK_MAX_TENSOR_BYTES);
    for (size_t i = 0; i < count; i++)
        numbers[i] = elk_dictionary_find_number(dictionary, strings[i], fallback);
    return ELK_OK;
}

static elk_status perform_find(elk_dynamic_step *step)
{
    int32_t variable;
    const elk_dictionary *dictionary;
    ELK_TRY(open_table(step, &variable, &dictionary));
    if (!dictionary)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "its table is not filled yet: run the entry point that imports it first");
    const elk_array *keys = &step->inputs[IN_KEYS], *fallback = &step->inputs[IN_DEFAULT];
    if (fallback->bytes == 0) return elk_fail(ELK_INVALID_ARGUMENT, "its default value is empty");
    const size_t count = keys->bytes / elk_dtype_size(keys->dtype);
    ELK_SUPPORT(count <= ELK_MAX_TENSOR_BYTES / sizeof(elk_string),
                "its output would take more than the limit of %d bytes", ELK_MAX_TENSOR_BYTES);
    ELK_TRY(elk_array_allocate(step->store, &step->outputs[0], fallback->dtype, &keys->shape));
    void *output = (void *)step->outputs[0].data;
    if (keys->dtype == ELK_STRING)
        return find_numbers(step, dictionary, *(const int64_t *)fallback->data, output);
    for (size_t i = 0; i < count; i++)
        ((elk_string *)output)[i] = elk_dictionary_find_string(
            dictionary, ((const int64_t *)keys->data)[i], *(const elk_string *)fallback->data);
    return ELK_OK;
}

static elk_status create_size(elk_step *step)
{
    ELK_TRY(expect_operands(step, 1));
    return elk_expect_output(step, 0, ELK_INT64);
}

static elk_status perform_size(elk_dynamic_step *step)
{
    int32_t variable;
    const elk_dictionary *dictionary;
    ELK_TRY(open_table(step, &variable, &dictionary));
    ELK_TRY(elk_array_allocate(step->store, &step->outputs[0], ELK_INT64, &(elk_shape){1, {1}}));
    *(int64_t *)step->outputs[0].data =
        dictionary ? (int64_t)elk_dictionary_key_count(dictionary) : 0;
    return ELK_OK;
}

const elk_operator_definition elk_table_handle_operator = {
    .code = ELK_OP_HASHTABLE,
    .create = create_handle,
    .reshape = elk_reshape_handle,
    .types = KEY_TYPES,
    .note = "maps one of the two types to the other",
};

const elk_operator_definition elk_table_import_operator = {
    .code = ELK_OP_HASHTABLE_IMPORT,
    .create = create_import,
    .perform = perform_import,
    .min_inputs = 3,
    .types = KEY_TYPES,
    .typed_input = IN_KEYS,
    .note = "only a table's first import counts",
};

const elk_operator_definition elk_table_find_operator = {
    .code = ELK_OP_HASHTABLE_FIND,
    .create = create_find,
    .perform = perform_find,
    .min_inputs = 3,
    .types = KEY_TYPES,
    .typed_input = IN_KEYS,
};

const elk_operator_definition elk_table_size_operator = {
    .code = ELK_OP_HASHTABLE_SIZE,
    .create = create_size,
    .perform = perform_size,
    .min_inputs = 1,
    .types = KEY_TYPES,
    .typed_input = IN_KEYS,
};
