/* Mutations of models that leave their offsets whole, and so get past the parsers.
 *
 * Most of a file is offsets, whose damage shows at once. These change what operators look at, and
 * often every copy of a number at once, so that shapes and types still agree with each other. */
#include "base/memory.h"
#include "format/flat/flatbuffer.h"
#include "target.h"

/* Field ids of schema/tflite.fbs. */
enum { MODEL_CODES = 1, MODEL_SUBGRAPHS = 2, MODEL_BUFFERS = 4, BUFFER_DATA = 0 };
enum { CODE_NARROW = 0, CODE_WIDE = 3 };
enum { GRAPH_TENSORS = 0, GRAPH_INPUTS = 1, GRAPH_OUTPUTS = 2, GRAPH_OPERATORS = 3 };
enum { TENSOR_SHAPE = 0, TENSOR_TYPE = 1, TENSOR_BUFFER = 2, TENSOR_QUANTIZATION = 4 };
enum { TENSOR_SIGNATURE = 7 };
enum { QUANTIZATION_SCALES = 2, QUANTIZATION_ZERO_POINTS = 3, QUANTIZATION_BLOCKS = 5 };
enum { QUANTIZATION_DIMENSION = 6, BLOCKS_SHAPE = 3 };
enum { OPERATOR_INPUTS = 1, OPERATOR_OUTPUTS = 2, OPERATOR_OPTIONS = 4, OPERATOR_CUSTOM = 5 };
enum { OPERATOR_INTERMEDIATES = 8, OPERATOR_OPTIONS_2 = 12 };

enum { WORD = 4, MOST_OPTIONS = 8, MOST_CODE = 209, MOST_TYPE = 22 };

typedef struct editor {
    uint8_t *data;
    elk_reader reader;
    elk_table root, graph;
    uint64_t seed;
} editor;

#define PICK(edit, choices) ((choices)[random_next(&(edit)->seed) % ELK_COUNT_OF(choices)])

static int between(editor *edit, int low, int high)
{
    return random_between(&edit->seed, low, high);
}

static int32_t some_integer(editor *edit)
{
    static const int32_t extremes[] = {INT32_MAX, INT32_MIN, INT32_MAX - 1, -INT32_MAX, 1 << 30,
                                       1 << 24,   1 << 16,   65535,         -(1 << 16), 46341};
    switch (between(edit, 0, 7)) {
    case 0: return PICK(edit, extremes);
    case 1: return (1 << between(edit, 3, 12)) + between(edit, -1, 1);
    case 2: return between(edit, -130, 260);
    default: return between(edit, -2, 9);
    }
}

/* As bits: zeros, infinity, NaN, -1, the least and the greatest; or of any size. */
static int32_t some_real(editor *edit)
{
    static const uint32_t extremes[] = {0,          0x80000000, 0x7f800000, 0x7fc00000,
                                        0xbf800000, 1,          0x7f7fffff, 0x00800000};
    if (between(edit, 0, 3) == 0) return (int32_t)PICK(edit, extremes);
    const int exponent = between(edit, 0, 1) ? between(edit, 1, 254) : between(edit, 95, 159);
    return exponent << 23 | (between(edit, 0, 1) ? between(edit, 0, (1 << 23) - 1) : 0);
}

/* Position 0 stands for something absent. */
static void store(editor *edit, size_t position, int64_t value, size_t width)
{
    if (position && position + width <= edit->reader.size)
        memcpy(edit->data + position, &value, width);
}

static size_t field_at(elk_table table, int field)
{
    if (!elk_table_has(table, field)) return 0;
    return table.position + elk_reader_unsigned(table.reader, table.vtable + WORD + 2 * field, 2);
}

static size_t any_element(editor *edit, elk_vector vector)
{
    if (!vector.count) return 0;
    return vector.position + random_next(&edit->seed) % vector.count * vector.element_bytes;
}

static elk_vector words_of(elk_table table, int field)
{
    return elk_table_vector(table, field, WORD);
}

static elk_table any_table(editor *edit, elk_table parent, int field)
{
    const elk_vector tables = words_of(parent, field);
    return elk_vector_table(tables, tables.count ? random_next(&edit->seed) % tables.count : 0);
}

static elk_vector data_of(editor *edit, elk_table tensor)
{
    const uint32_t index = elk_table_uint32(tensor, TENSOR_BUFFER, 0);
    return elk_table_vector(elk_vector_table(words_of(edit->root, MODEL_BUFFERS), index),
                            BUFFER_DATA, 1);
}

/* A constant that grows takes its values from whatever follows it. */
static void lengthen_data(editor *edit, elk_table tensor)
{
    const elk_vector data = data_of(edit, tensor);
    if (data.count)
        store(edit, data.position - WORD, (int64_t)(edit->reader.size - data.position), WORD);
}

static void change_dimension(editor *edit)
{
    const elk_table chosen = any_table(edit, edit->graph, GRAPH_TENSORS);
    const size_t position = any_element(edit, words_of(chosen, TENSOR_SHAPE));
    const int64_t old = elk_reader_signed(&edit->reader, position, WORD), new = some_integer(edit);
    store(edit, position, new, WORD);
    lengthen_data(edit, chosen);
    const elk_vector tensors = words_of(edit->graph, GRAPH_TENSORS);
    for (size_t i = 0, count = between(edit, 0, 2) ? tensors.count : 0; i < count; i++) {
        const elk_table tensor = elk_vector_table(tensors, i);
        const elk_vector shape = words_of(tensor, TENSOR_SHAPE);
        for (size_t axis = 0; axis < shape.count; axis++) {
            if (elk_vector_integer(shape, axis) != old) continue;
            store(edit, shape.position + axis * WORD, new, WORD);
            lengthen_data(edit, tensor);
        }
    }
}

static void change_type(editor *edit)
{
    const elk_table chosen = any_table(edit, edit->graph, GRAPH_TENSORS);
    const int old = elk_table_uint8(chosen, TENSOR_TYPE, 0), new = between(edit, 0, MOST_TYPE);
    store(edit, field_at(chosen, TENSOR_TYPE), new, 1);
    lengthen_data(edit, chosen);
    const elk_vector tensors = words_of(edit->graph, GRAPH_TENSORS);
    for (size_t i = 0, count = between(edit, 0, 1) ? tensors.count : 0; i < count; i++) {
        const elk_table tensor = elk_vector_table(tensors, i);
        if (elk_table_uint8(tensor, TENSOR_TYPE, 0) != old) continue;
        store(edit, field_at(tensor, TENSOR_TYPE), new, 1);
        lengthen_data(edit, tensor);
    }
}

static void change_quantization(editor *edit)
{
    const elk_table table =
        elk_table_child(any_table(edit, edit->graph, GRAPH_TENSORS), TENSOR_QUANTIZATION);
    static const int zero_points[] = {0, 127, -128, 255, 128, 32767, -32768, INT32_MAX, INT32_MIN};
    if (between(edit, 0, 2))
        store(edit, any_element(edit, words_of(table, QUANTIZATION_SCALES)), some_real(edit), WORD);
    else
        store(edit, any_element(edit, elk_table_vector(table, QUANTIZATION_ZERO_POINTS, 8)),
              PICK(edit, zero_points), 8);
}

/* How the scales are spread over a tensor. */
static void change_blocks(editor *edit)
{
    const elk_table table =
        elk_table_child(any_table(edit, edit->graph, GRAPH_TENSORS), TENSOR_QUANTIZATION);
    const elk_table blocks = elk_table_child(table, QUANTIZATION_BLOCKS);
    const size_t positions[] = {field_at(table, QUANTIZATION_DIMENSION),
                                field_at(blocks, between(edit, 0, BLOCKS_SHAPE - 1)),
                                any_element(edit, words_of(blocks, BLOCKS_SHAPE))};
    store(edit, PICK(edit, positions), some_integer(edit), WORD);
}

/* Mostly near its start, since shapes, axes and paddings are short. */
static void change_constant(editor *edit)
{
    const elk_vector data = data_of(edit, any_table(edit, edit->graph, GRAPH_TENSORS));
    const size_t words = elk_min_size(elk_divide_up(data.count, WORD), 16);
    if (words)
        store(edit, data.position + random_next(&edit->seed) % words * WORD,
              between(edit, 0, 5) ? some_integer(edit) : some_real(edit), WORD);
}

static void change_option(editor *edit)
{
    const elk_table op = any_table(edit, edit->graph, GRAPH_OPERATORS);
    const elk_table options = elk_table_child(op, OPERATOR_OPTIONS);
    size_t position = any_element(edit, elk_table_vector(op, OPERATOR_CUSTOM, 1));
    for (int tries = 0; !position && tries < MOST_OPTIONS; tries++)
        position = field_at(options, between(edit, 0, MOST_OPTIONS - 1));
    store(edit, position, between(edit, 0, 3) ? some_integer(edit) : some_real(edit),
          position % WORD ? 1 : WORD);
}

/* Most of the second kind of options are lists of int64. */
static void change_option_2(editor *edit)
{
    const elk_table options =
        elk_table_child(any_table(edit, edit->graph, GRAPH_OPERATORS), OPERATOR_OPTIONS_2);
    const int field = between(edit, 0, MOST_OPTIONS - 1);
    const elk_vector list = elk_table_vector(options, field, sizeof(int64_t));
    const int64_t value = some_integer(edit) * (between(edit, 0, 15) ? 1 : INT64_C(1) << 32);
    if (!list.count)
        store(edit, field_at(options, field), value, field_at(options, field) % WORD ? 1 : WORD);
    else if (between(edit, 0, 7))
        store(edit, any_element(edit, list), value, sizeof value);
    else
        store(edit, list.position - WORD, between(edit, 0, (int)list.count + 1), WORD);
}

static elk_vector any_operands(editor *edit)
{
    const elk_table op = any_table(edit, edit->graph, GRAPH_OPERATORS);
    switch (between(edit, 0, 7)) {
    case 0: return words_of(edit->graph, GRAPH_INPUTS);
    case 1: return words_of(edit->graph, GRAPH_OUTPUTS);
    case 2: return words_of(op, OPERATOR_OUTPUTS);
    case 3: return words_of(op, OPERATOR_INTERMEDIATES);
    default: return words_of(op, OPERATOR_INPUTS);
    }
}

static void rewire(editor *edit)
{
    const size_t count = words_of(edit->graph, GRAPH_TENSORS).count;
    store(edit, any_element(edit, any_operands(edit)), between(edit, -1, (int)count - 1), WORD);
}

static void change_length(editor *edit)
{
    const elk_table tensor = any_table(edit, edit->graph, GRAPH_TENSORS);
    const elk_vector vectors[] = {
        any_operands(edit), words_of(tensor, TENSOR_SHAPE), words_of(tensor, TENSOR_SHAPE),
        words_of(tensor, TENSOR_SIGNATURE),
        words_of(elk_table_child(tensor, TENSOR_QUANTIZATION), QUANTIZATION_SCALES)};
    const elk_vector vector = PICK(edit, vectors);
    if (vector.reader)
        store(edit, vector.position - WORD, between(edit, 0, (int)vector.count + 1), WORD);
}

static void change_operator(editor *edit)
{
    const elk_table table = any_table(edit, edit->root, MODEL_CODES);
    const int code = between(edit, 0, MOST_CODE);
    store(edit, field_at(table, CODE_NARROW), code < INT8_MAX ? code : INT8_MAX, 1);
    store(edit, field_at(table, CODE_WIDE), code, WORD);
}

/* Without the schema, so it also reaches an Edge TPU package, however it is aligned. */
static void change_small_number(editor *edit)
{
    const size_t places = edit->reader.size - WORD + 1, start = random_next(&edit->seed) % places;
    for (size_t i = 0; i < places; i++) {
        const size_t position = (start + i) % places;
        const int64_t old = elk_reader_signed(&edit->reader, position, WORD);
        if (old < 1 || old > UINT8_MAX) continue;
        const int64_t new = between(edit, 0, 2) ? some_integer(edit) : old + between(edit, -8, 8);
        store(edit, position, new, WORD);
        for (size_t at = position % WORD; old % WORD && i % 2 && at < places; at += WORD)
            if (elk_reader_signed(&edit->reader, at, WORD) == old) store(edit, at, new, WORD);
        return;
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    static void (*const changes[])(editor *) = {
        change_dimension,    change_dimension, change_type,
        change_quantization, change_constant,  change_constant,
        change_option,       change_option,    rewire,
        change_length,       change_operator,  change_quantization,
        change_small_number, change_blocks,    change_option_2};
    editor edit = {.data = data, .reader = {.data = data, .size = size}, .seed = seed};
    if (size < (size_t)2 * WORD || between(&edit, 0, 7) == 0)
        return LLVMFuzzerMutate(data, size, capacity);
    const bool is_tflite = elk_flatbuffer_has_identifier(data, size, "TFL3");
    const bool is_compiled = memmem(data, size, "DWN1", WORD) != NULL;
    edit.root = elk_flatbuffer_root(&edit.reader);
    edit.graph = any_table(&edit, edit.root, MODEL_SUBGRAPHS);
    for (int count = between(&edit, 1, 2); count > 0; count--) {
        const bool by_schema = is_tflite && (!is_compiled || between(&edit, 0, 1));
        (by_schema ? PICK(&edit, changes) : change_small_number)(&edit);
    }
    return size;
}
