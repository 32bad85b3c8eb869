/* Reading a .tflite file: its buffers, operator codes and main subgraph. */
#include "format/tflite/model.h"

#include <stdio.h>

#include "format/identify.h"
#include "format/tflite/parser.h"

enum { SCHEMA_VERSION = 3 };

/* What the parser may copy: a multiple of the file's size, and a little more for tiny files. */
enum { COPY_FACTOR = 4, COPY_ALLOWANCE = 1 << 20 };

/* Reading a scale is cheap, and an unrolled recurrent layer uses its weights many times. */
enum { SCALES_FOR_A_BYTE = 64 };

enum {
    MODEL_VERSION = 0,
    MODEL_OPERATOR_CODES = 1,
    MODEL_SUBGRAPHS = 2,
    MODEL_DESCRIPTION = 3,
    MODEL_BUFFERS = 4,
};
enum { BUFFER_DATA = 0, BUFFER_OFFSET = 1, BUFFER_SIZE = 2 };
enum { CODE_NARROW_BUILTIN = 0, CODE_CUSTOM = 1, CODE_BUILTIN = 3 };
enum { SUBGRAPH_TENSORS = 0, SUBGRAPH_INPUTS = 1, SUBGRAPH_OUTPUTS = 2, SUBGRAPH_OPERATORS = 3 };
enum {
    OPERATOR_CODE_INDEX = 0,
    OPERATOR_INPUTS = 1,
    OPERATOR_OUTPUTS = 2,
    OPERATOR_OPTIONS_TYPE = 3,
    OPERATOR_OPTIONS = 4,
    OPERATOR_CUSTOM_OPTIONS = 5,
    OPERATOR_INTERMEDIATES = 8,
    OPERATOR_CUSTOM_OFFSET = 9,
    OPERATOR_CUSTOM_SIZE = 10,
};

#define BUILTIN_ENTRY(name, code, options) [code] = {#name, options},
static const struct {
    const char *name;
    uint8_t options_type;
} builtins[] = {ELK_BUILTINS(BUILTIN_ENTRY)};

const char *elk_builtin_name(int32_t code)
{
    return code >= 0 && (size_t)code < ELK_COUNT_OF(builtins) ? builtins[code].name : NULL;
}

static elk_status expect_count(elk_vector vector, size_t limit, const char *what)
{
    ELK_REQUIRE(vector.count <= limit, "it has a list of %zu %s, and the limit is %zu",
                vector.count, what, limit);
    return ELK_OK;
}

/* Bytes that lie either in the table or, in a large model, after the FlatBuffer. */
static elk_bytes payload(elk_parser *parser, elk_table table, int inline_field, int offset_field,
                         int size_field)
{
    const uint64_t offset = elk_table_uint64(table, offset_field, 0);
    if (offset <= 1) return elk_table_bytes(table, inline_field);
    return elk_reader_bytes(&parser->reader, offset, elk_table_uint64(table, size_field, 0));
}

static elk_status parse_buffers(elk_parser *parser, elk_vector tables)
{
    ELK_TRY(expect_count(tables, (size_t)2 * ELK_MAX_TENSORS, "buffers"));
    parser->buffers = elk_region_allocate(parser->memory, tables.count, sizeof *parser->buffers);
    if (!parser->buffers) return elk_out_of_memory();
    parser->buffer_count = tables.count;
    for (size_t i = 0; i < tables.count; i++)
        parser->buffers[i] =
            payload(parser, elk_vector_table(tables, i), BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE);
    return ELK_OK;
}

/* Fills in the code and the name. */
static elk_status parse_code(elk_parser *parser, elk_table table, elk_operator *op)
{
    /* Old files have only the narrow field; in new ones it stops at 127. */
    const int32_t narrow = elk_table_int8(table, CODE_NARROW_BUILTIN, 0);
    const int32_t wide = elk_table_int32(table, CODE_BUILTIN, 0);
    op->code = narrow > wide ? narrow : wide;
    if (op->code == ELK_OP_CUSTOM) {
        const elk_bytes name = elk_table_bytes(table, CODE_CUSTOM);
        if (name.size) return elk_parse_name(parser, name, &op->name);
    }
    op->name = elk_builtin_name(op->code);
    if (op->name) return ELK_OK;
    char name[sizeof "builtin operator -2147483648"];
    const int length = snprintf(name, sizeof name, "builtin operator %d", op->code);
    return elk_parse_name(parser, (elk_bytes){(const uint8_t *)name, (size_t)length}, &op->name);
}

static elk_status parse_indices(elk_parser *parser, const elk_model *model, elk_table table,
                                int field, int32_t lowest, const int32_t **out_indices,
                                size_t *out_count)
{
    const elk_vector vector = elk_table_vector(table, field, sizeof(int32_t));
    if (vector.count == 0) return ELK_OK;
    ELK_TRY(expect_count(vector, ELK_MAX_OPERANDS, "inputs or outputs"));
    ELK_TRY(elk_parser_spend(parser, vector.count * sizeof(int32_t)));
    int32_t *indices = elk_region_allocate(parser->memory, vector.count, sizeof *indices);
    if (!indices) return elk_out_of_memory();
    for (size_t i = 0; i < vector.count; i++) {
        indices[i] = (int32_t)elk_vector_integer(vector, i);
        ELK_REQUIRE(indices[i] >= lowest && indices[i] < (int32_t)model->tensor_count,
                    "it refers to tensor %d of %zu", indices[i], model->tensor_count);
    }
    *out_indices = indices;
    *out_count = vector.count;
    return ELK_OK;
}

/* Each operator reads its options and its inputs' scales anew, and many may share the same ones. */
static elk_status spend_on_rereading(elk_parser *parser, const elk_model *model,
                                     const elk_operator *op)
{
    uint64_t scales = 0;
    for (size_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] != ELK_NO_TENSOR) scales += model->tensors[op->inputs[i]].scale_count;
    return elk_parser_spend(parser, op->custom_options.size + scales / SCALES_FOR_A_BYTE);
}

static elk_status parse_operator(elk_parser *parser, const elk_model *model, elk_table table,
                                 elk_operator *op)
{
    ELK_TRY(parse_indices(parser, model, table, OPERATOR_INPUTS, ELK_NO_TENSOR, &op->inputs,
                          &op->input_count));
    ELK_TRY(
        parse_indices(parser, model, table, OPERATOR_OUTPUTS, 0, &op->outputs, &op->output_count));
    ELK_TRY(parse_indices(parser, model, table, OPERATOR_INTERMEDIATES, 0, &op->intermediates,
                          &op->intermediate_count));
    const uint8_t options_type = elk_builtin_name(op->code) ? builtins[op->code].options_type : 0;
    if (options_type && elk_table_uint8(table, OPERATOR_OPTIONS_TYPE, 0) == options_type)
        op->options_position = elk_table_child(table, OPERATOR_OPTIONS).position;
    op->custom_options = payload(parser, table, OPERATOR_CUSTOM_OPTIONS, OPERATOR_CUSTOM_OFFSET,
                                 OPERATOR_CUSTOM_SIZE);
    return spend_on_rereading(parser, model, op);
}

static elk_status parse_operators(elk_parser *parser, elk_vector code_tables, elk_vector tables,
                                  elk_model *model)
{
    ELK_TRY(expect_count(code_tables, ELK_MAX_OPERATORS, "operator codes"));
    ELK_TRY(expect_count(tables, ELK_MAX_OPERATORS, "operators"));
    elk_operator *codes = elk_region_allocate(parser->memory, code_tables.count, sizeof *codes);
    elk_operator *operators = elk_region_allocate(parser->memory, tables.count, sizeof *operators);
    if (!codes || !operators) return elk_out_of_memory();
    for (size_t i = 0; i < code_tables.count; i++)
        ELK_TRY(parse_code(parser, elk_vector_table(code_tables, i), &codes[i]));
    for (size_t i = 0; i < tables.count; i++) {
        const elk_table table = elk_vector_table(tables, i);
        const uint32_t code = elk_table_uint32(table, OPERATOR_CODE_INDEX, 0);
        ELK_REQUIRE(code < code_tables.count, "operator %zu has code number %u of %zu", i, code,
                    code_tables.count);
        operators[i] = codes[code];
        ELK_TRY(parse_operator(parser, model, table, &operators[i]));
    }
    model->operators = operators;
    model->operator_count = tables.count;
    return ELK_OK;
}

static elk_status parse_tensors(elk_parser *parser, elk_vector tables, elk_model *model)
{
    ELK_TRY(expect_count(tables, ELK_MAX_TENSORS, "tensors"));
    elk_tensor *tensors = elk_region_allocate(parser->memory, tables.count, sizeof *tensors);
    if (!tensors) return elk_out_of_memory();
    for (size_t i = 0; i < tables.count; i++)
        ELK_TRY(elk_parse_tensor(parser, elk_vector_table(tables, i), &tensors[i]));
    model->tensors = tensors;
    model->tensor_count = tables.count;
    return ELK_OK;
}

static elk_vector tables_of(elk_table table, int field)
{
    return elk_table_vector(table, field, ELK_REFERENCE_BYTES);
}

static elk_status parse_model(elk_parser *parser, elk_model *model)
{
    const elk_table root = elk_flatbuffer_root(&parser->reader);
    const uint32_t version = elk_table_uint32(root, MODEL_VERSION, 0);
    ELK_REQUIRE(version == SCHEMA_VERSION, "it has schema version %u instead of %d", version,
                SCHEMA_VERSION);
    /* Unused, but it may be the last thing in the file, where truncation shows. */
    elk_table_bytes(root, MODEL_DESCRIPTION);
    ELK_TRY(parse_buffers(parser, tables_of(root, MODEL_BUFFERS)));

    const elk_vector subgraphs = tables_of(root, MODEL_SUBGRAPHS);
    ELK_REQUIRE(subgraphs.count > 0, "it has no subgraph");
    const elk_table subgraph = elk_vector_table(subgraphs, 0);
    ELK_TRY(parse_tensors(parser, tables_of(subgraph, SUBGRAPH_TENSORS), model));
    ELK_TRY(parse_indices(parser, model, subgraph, SUBGRAPH_INPUTS, 0, &model->inputs,
                          &model->input_count));
    ELK_TRY(parse_indices(parser, model, subgraph, SUBGRAPH_OUTPUTS, 0, &model->outputs,
                          &model->output_count));
    ELK_REQUIRE(model->output_count > 0, "it has no outputs");
    return parse_operators(parser, tables_of(root, MODEL_OPERATOR_CODES),
                           tables_of(subgraph, SUBGRAPH_OPERATORS), model);
}

/* Damage comes first, since what was read after it means nothing. */
static elk_status explain(const elk_reader *reader, elk_status status)
{
    if (reader->damage == ELK_DAMAGE_PAST_END)
        return elk_fail(ELK_INVALID_MODEL,
                        "the model file is truncated or damaged: it refers to data beyond its %zu "
                        "bytes. Download or copy it again",
                        reader->size);
    if (reader->damage == ELK_DAMAGE_NONE && status != ELK_INVALID_MODEL) return status;
    return elk_fail(ELK_INVALID_MODEL,
                    "the model file is damaged: %s. Download or convert it again",
                    reader->damage ? "it has an impossible offset" : elk_last_error());
}

elk_status elk_model_parse(const void *data, size_t size, elk_model **out_model)
{
    const elk_bytes file = {data, size};
    ELK_TRY(elk_expect_tflite(file));
    if (size > ELK_MAX_MODEL_BYTES)
        return elk_fail(ELK_INVALID_MODEL, "the model file has %zu bytes, and the limit is %d",
                        size, ELK_MAX_MODEL_BYTES);
    elk_model *model = calloc(1, sizeof *model);
    if (!model) return elk_out_of_memory();
    model->file = file;
    elk_parser parser = {
        .reader = {.data = data, .size = size},
        .memory = &model->memory,
        .budget = (uint64_t)size * COPY_FACTOR + COPY_ALLOWANCE,
    };
    const elk_status status = explain(&parser.reader, parse_model(&parser, model));
    if (status == ELK_OK)
        *out_model = model;
    else
        elk_model_destroy(model);
    return status;
}

void elk_model_destroy(elk_model *model)
{
    if (!model) return;
    elk_region_free(&model->memory);
    free(model);
}

int32_t elk_model_find_tensor(const elk_model *model, const char *name)
{
    for (size_t i = 0; i < model->tensor_count; i++)
        if (!strcmp(model->tensors[i].name, name)) return (int32_t)i;
    return ELK_NO_TENSOR;
}

bool elk_operator_is_custom(const elk_operator *op, const char *name)
{
    return name && op->code == ELK_OP_CUSTOM && !strcmp(op->name, name);
}
