/* Parsing a DWN1 package: its nesting, executables, address fields and hints. */
#include "elkhorn/device.h"

#include "base/log.h"
#include "format/dwn1/parser.h"
#include "format/flat/flexbuffer.h"
#include "format/flat/text.h"

/* Field ids and values from schema/dwn1.fbs. */
enum { PACKAGE_VERSION = 0, PACKAGE_LIST = 1, PACKAGE_COMPILER = 4, PACKAGE_CHIP = 5 };
enum { PACKAGE_IDENTIFIER = 7, LIST_EXECUTABLES = 0 };
enum {
    EXECUTABLE_BATCH = 3,
    EXECUTABLE_SCRATCH = 4,
    EXECUTABLE_CHUNKS = 5,
    EXECUTABLE_PARAMETERS = 6,
    EXECUTABLE_HINTS = 7,
    EXECUTABLE_INPUTS = 8,
    EXECUTABLE_OUTPUTS = 9,
    EXECUTABLE_ROLE = 13,
    EXECUTABLE_TOKEN = 14,
    EXECUTABLE_CYCLES = 16,
};
enum { CHUNK_CODE, CHUNK_FIELDS };
enum { FIELD_BUFFER, FIELD_BIT };
enum { BUFFER_KIND, BUFFER_SLOT, BUFFER_LAYER, BUFFER_HALF };
enum { HINTS_LIST, HINTS_COMPLETE };
enum { HINT_ACTION_TYPE, HINT_ACTION, HINT_DIRECTION };
enum { DATA_BUFFER, DATA_OFFSET, DATA_BYTES };
enum { CHUNK_HINT_INDEX };
enum { ACTION_DATA = 1, ACTION_CHUNK, ACTION_INTERRUPT, ACTION_FENCE };
enum { ROLE_STAND_ALONE, ROLE_CACHING, ROLE_EXECUTION, ROLE_COUNT };
enum { TO_HOST = 1, SEVERAL_CHIPS = -1, OLDEST_KNOWN_VERSION = 10 };

/* The bookkeeping of one allocation, which keeps many small ones within the budget too. */
enum { ALLOCATION_OVERHEAD = 2 * ELK_ALIGNMENT };

elk_status elk_dwn1_allocate(elk_dwn1_parser *parser, size_t count, size_t size, void **out_memory)
{
    ELK_TRY(elk_dwn1_spend(parser, (uint64_t)count * size + ALLOCATION_OVERHEAD));
    *out_memory = elk_region_allocate(parser->memory, count, size);
    return *out_memory ? ELK_OK : elk_out_of_memory();
}

elk_status elk_dwn1_text(elk_dwn1_parser *parser, elk_bytes bytes, const char **out_text)
{
    ELK_TRY(elk_dwn1_spend(parser, bytes.size + ALLOCATION_OVERHEAD));
    *out_text = elk_text_copy(parser->memory, bytes);
    return *out_text ? ELK_OK : elk_out_of_memory();
}

size_t elk_dma_buffer_bytes(const elk_executable *executable, elk_dma_buffer buffer)
{
    switch (buffer.kind) {
    case ELK_DMA_OUTPUT: return executable->outputs[buffer.index].raw_bytes;
    case ELK_DMA_INPUT: return executable->inputs[buffer.index].raw_bytes;
    case ELK_DMA_PARAMETERS: return executable->parameters.size;
    case ELK_DMA_SCRATCH: return executable->scratch_bytes;
    case ELK_DMA_INSTRUCTIONS: return executable->chunks[buffer.index].code.size;
    }
    return 0;
}

const char *elk_dma_name(const elk_dma *dma)
{
    static const char *const names[] = {"output", "input", "parameters", "scratch", "instructions"};
    if (dma->action == ELK_DMA_FENCE) return "fence";
    return dma->action == ELK_DMA_INTERRUPT ? "interrupt" : names[dma->buffer.kind];
}

static elk_status find_layer(elk_dwn1_parser *parser, const elk_dwn1_layer *layers, size_t count,
                             elk_bytes key, uint32_t *out_index)
{
    for (uint32_t i = 0; i < count; i++) {
        const bool same_length = layers[i].key.size == key.size;
        ELK_TRY(elk_dwn1_spend(parser, same_length ? key.size + 1 : 1));
        if (same_length && (!key.size || !memcmp(layers[i].key.data, key.data, key.size))) {
            *out_index = i;
            return ELK_OK;
        }
    }
    const char *name;
    ELK_TRY(elk_dwn1_text(parser, key, &name));
    return elk_dwn1_invalid("it refers to the layer '%.200s', which does not exist", name);
}

static elk_status parse_buffer(elk_dwn1_parser *parser, const elk_executable *executable,
                               elk_table table, elk_dma_buffer *out_buffer)
{
    const int kind = elk_table_int16(table, BUFFER_KIND, 0);
    if (kind < ELK_DMA_OUTPUT || kind > ELK_DMA_SCRATCH)
        return elk_dwn1_invalid("it refers to a buffer of the unknown kind %d", kind);
    *out_buffer = (elk_dma_buffer){.kind = (elk_dma_buffer_kind)kind};
    if (kind != ELK_DMA_OUTPUT && kind != ELK_DMA_INPUT) return ELK_OK;

    const int32_t slot = elk_table_int32(table, BUFFER_SLOT, 0);
    if (slot < 0 || (uint32_t)slot >= executable->batch)
        return elk_dwn1_invalid("it refers to item %d of a batch of %u", slot, executable->batch);
    out_buffer->slot = (uint32_t)slot;
    const bool is_input = kind == ELK_DMA_INPUT;
    return find_layer(parser, is_input ? executable->inputs : executable->outputs,
                      is_input ? executable->input_count : executable->output_count,
                      elk_table_bytes(table, BUFFER_LAYER), &out_buffer->index);
}

static elk_status parse_chunk(elk_dwn1_parser *parser, const elk_executable *executable,
                              elk_table table, elk_chunk *chunk)
{
    chunk->code = elk_table_bytes(table, CHUNK_CODE);
    if (chunk->code.size == 0) return elk_dwn1_invalid("an instruction chunk is empty");

    const elk_vector list = elk_table_vector(table, CHUNK_FIELDS, ELK_REFERENCE_BYTES);
    void *memory;
    ELK_TRY(elk_dwn1_allocate(parser, list.count, sizeof *chunk->fields, &memory));
    elk_address_field *fields = memory;
    chunk->fields = fields;
    for (size_t i = 0; i < list.count; i++) {
        const elk_table entry = elk_vector_table(list, i);
        const elk_table buffer = elk_table_child(entry, FIELD_BUFFER);
        const int32_t bit = elk_table_int32(entry, FIELD_BIT, 0);
        if (bit < 0 || (uint64_t)bit + 32 > (uint64_t)chunk->code.size * 8)
            return elk_dwn1_invalid("an address field at bit %d lies outside its %zu-byte chunk",
                                    bit, chunk->code.size);
        elk_address_field field = {.bit = (uint32_t)bit,
                                   .high = elk_table_int16(buffer, BUFFER_HALF, 0) != 0};
        ELK_TRY(parse_buffer(parser, executable, buffer, &field.buffer));
        if (elk_dma_buffer_bytes(executable, field.buffer) > 0)
            fields[chunk->field_count++] = field;
    }
    return ELK_OK;
}

static elk_status parse_chunks(elk_dwn1_parser *parser, elk_table root, elk_executable *executable)
{
    const elk_vector list = elk_table_vector(root, EXECUTABLE_CHUNKS, ELK_REFERENCE_BYTES);
    if (list.count == 0) return elk_dwn1_invalid("an executable has no instructions");
    void *memory;
    ELK_TRY(elk_dwn1_allocate(parser, list.count, sizeof *executable->chunks, &memory));
    elk_chunk *chunks = memory;
    uint64_t total = 0;
    for (size_t i = 0; i < list.count; i++) {
        ELK_TRY(parse_chunk(parser, executable, elk_vector_table(list, i), &chunks[i]));
        total += chunks[i].code.size;
    }
    /* Linking copies every chunk, so they must not multiply by sharing their bytes. */
    if (total > root.reader->size) return elk_dwn1_invalid("its instruction chunks overlap");
    executable->chunks = chunks;
    executable->chunk_count = list.count;
    return ELK_OK;
}

static elk_status parse_data_hint(elk_dwn1_parser *parser, const elk_executable *executable,
                                  elk_table action, bool to_host, elk_dma *dma)
{
    ELK_TRY(parse_buffer(parser, executable, elk_table_child(action, DATA_BUFFER), &dma->buffer));
    const elk_dma_buffer_kind kind = dma->buffer.kind;
    const bool receives = kind == ELK_DMA_OUTPUT || (kind == ELK_DMA_SCRATCH && to_host);
    dma->action = receives ? ELK_DMA_RECEIVE : ELK_DMA_SEND;

    const int32_t offset = elk_table_int32(action, DATA_OFFSET, 0);
    const int32_t bytes = elk_table_int32(action, DATA_BYTES, 0);
    const size_t room = elk_dma_buffer_bytes(executable, dma->buffer);
    if (offset < 0 || bytes <= 0 || (uint64_t)offset + (uint64_t)bytes > room)
        return elk_dwn1_invalid("a hint moves %d bytes at offset %d of %s that has %zu", bytes,
                                offset, elk_dma_name(dma), room);
    dma->offset = (uint32_t)offset;
    dma->bytes = (uint32_t)bytes;
    return ELK_OK;
}

static elk_status parse_hint(elk_dwn1_parser *parser, const elk_executable *executable,
                             elk_table table, elk_dma *dma)
{
    const int type = elk_table_uint8(table, HINT_ACTION_TYPE, 0);
    const elk_table action = elk_table_child(table, HINT_ACTION);
    switch (type) {
    case ACTION_DATA:
        return parse_data_hint(parser, executable, action,
                               elk_table_int16(table, HINT_DIRECTION, 0) == TO_HOST, dma);
    case ACTION_CHUNK: {
        const int32_t index = elk_table_int32(action, CHUNK_HINT_INDEX, 0);
        if (index < 0 || (size_t)index >= executable->chunk_count)
            return elk_dwn1_invalid("a hint names instruction chunk %d of %zu", index,
                                    executable->chunk_count);
        *dma = (elk_dma){.action = ELK_DMA_SEND,
                         .buffer = {.kind = ELK_DMA_INSTRUCTIONS, .index = (uint32_t)index},
                         .bytes = (uint32_t)executable->chunks[index].code.size};
        return ELK_OK;
    }
    case ACTION_INTERRUPT: dma->action = ELK_DMA_INTERRUPT; return ELK_OK;
    case ACTION_FENCE: dma->action = ELK_DMA_FENCE; return ELK_OK;
    default: return elk_dwn1_invalid("a hint has the unknown type %d", type);
    }
}

static elk_status parse_hints(elk_dwn1_parser *parser, elk_table table, elk_executable *executable)
{
    const elk_vector list = elk_table_vector(table, HINTS_LIST, ELK_REFERENCE_BYTES);
    void *memory;
    ELK_TRY(elk_dwn1_allocate(parser, list.count, sizeof *executable->hints, &memory));
    elk_dma *hints = memory;
    uint64_t total = 0;
    for (size_t i = 0; i < list.count; i++) {
        ELK_TRY(parse_hint(parser, executable, elk_vector_table(list, i), &hints[i]));
        total += hints[i].bytes;
    }
    if (total > ELK_MAX_HINTED_BYTES)
        return elk_dwn1_invalid("one run moves %llu bytes, and the limit is %d",
                                (unsigned long long)total, ELK_MAX_HINTED_BYTES);
    executable->hints = hints;
    executable->hint_count = list.count;
    executable->hints_complete = elk_table_bool(table, HINTS_COMPLETE, false);
    return ELK_OK;
}

/* Adds the bytes of one item to `*total_bytes`. */
static elk_status parse_layers(elk_dwn1_parser *parser, elk_table root, int field,
                               const elk_dwn1_layer **out_layers, size_t *out_count,
                               uint64_t *total_bytes)
{
    const elk_vector list = elk_table_vector(root, field, ELK_REFERENCE_BYTES);
    if (list.count > ELK_MAX_LAYERS)
        return elk_dwn1_invalid("an executable has %zu layers, and the limit is %d", list.count,
                                ELK_MAX_LAYERS);
    void *memory;
    ELK_TRY(elk_dwn1_allocate(parser, list.count, sizeof **out_layers, &memory));
    elk_dwn1_layer *layers = memory;
    for (size_t i = 0; i < list.count; i++) {
        ELK_TRY(elk_dwn1_parse_layer(parser, elk_vector_table(list, i), field == EXECUTABLE_OUTPUTS,
                                     &layers[i]));
        /* Each buffer gets pages of its own. */
        *total_bytes += elk_round_up(layers[i].raw_bytes, 4096);
    }
    *out_layers = layers;
    *out_count = list.count;
    return ELK_OK;
}

static elk_status parse_executable(elk_dwn1_parser *parser, elk_table root,
                                   elk_executable *executable)
{
    const int32_t batch = elk_table_int32(root, EXECUTABLE_BATCH, 0);
    const int32_t scratch = elk_table_int32(root, EXECUTABLE_SCRATCH, 0);
    const int64_t cycles = elk_table_int64(root, EXECUTABLE_CYCLES, 0);
    if (batch < 1 || batch > ELK_MAX_NATIVE_BATCH)
        return elk_dwn1_invalid("its batch size is %d, not from 1 to %d", batch,
                                ELK_MAX_NATIVE_BATCH);
    if (scratch < 0) return elk_dwn1_invalid("it wants %d bytes of scratch", scratch);
    executable->batch = (uint32_t)batch;
    executable->scratch_bytes = (size_t)scratch;
    executable->parameters = elk_table_bytes(root, EXECUTABLE_PARAMETERS);
    executable->cache_token = elk_table_uint64(root, EXECUTABLE_TOKEN, 0);
    executable->cycles = cycles > 0 ? (uint64_t)cycles : 0;

    uint64_t item_bytes = 0;
    ELK_TRY(parse_layers(parser, root, EXECUTABLE_INPUTS, &executable->inputs,
                         &executable->input_count, &item_bytes));
    ELK_TRY(parse_layers(parser, root, EXECUTABLE_OUTPUTS, &executable->outputs,
                         &executable->output_count, &item_bytes));
    const uint64_t run_bytes = item_bytes * executable->batch + executable->scratch_bytes;
    if (run_bytes > ELK_MAX_RUN_BYTES)
        return elk_dwn1_invalid("one run needs %llu bytes of buffers, and the limit is %d",
                                (unsigned long long)run_bytes, ELK_MAX_RUN_BYTES);
    ELK_TRY(parse_chunks(parser, root, executable));
    return parse_hints(parser, elk_table_child(root, EXECUTABLE_HINTS), executable);
}

/* Damage reads as zeros, so it explains whatever else a parser complained of. */
static elk_status unless_damaged(const elk_reader *reader, elk_status status)
{
    if (reader->damage == ELK_DAMAGE_NONE) return status;
    return elk_dwn1_invalid("it is %s", reader->damage == ELK_DAMAGE_PAST_END
                                            ? "truncated or damaged: a part lies beyond its end"
                                            : "damaged");
}

static elk_status add_executable(elk_dwn1_parser *parser, elk_table root,
                                 const elk_executable *by_role[ROLE_COUNT])
{
    const int role = elk_table_int16(root, EXECUTABLE_ROLE, ROLE_STAND_ALONE);
    if (role < 0 || role >= ROLE_COUNT)
        return elk_dwn1_invalid("an executable has the unknown type %d", role);
    if (by_role[role]) return elk_dwn1_invalid("two executables have the type %d", role);
    void *executable;
    ELK_TRY(elk_dwn1_allocate(parser, 1, sizeof(elk_executable), &executable));
    by_role[role] = executable;
    return parse_executable(parser, root, executable);
}

static elk_status choose_executables(const elk_executable *const by_role[ROLE_COUNT], size_t count,
                                     elk_dwn1 *package)
{
    if (count == 0) return elk_dwn1_invalid("it has no executable");
    if (count != 2) {
        for (int role = ROLE_COUNT - 1; role >= 0; role--)
            if (by_role[role]) package->main = by_role[role];
        return ELK_OK;
    }
    package->main = by_role[ROLE_EXECUTION];
    package->caching = by_role[ROLE_CACHING];
    if (!package->main || !package->caching)
        return elk_dwn1_invalid("of two executables, one must cache parameters for the other");
    if (package->caching->cache_token == 0)
        return elk_dwn1_invalid("its caching executable has no token");
    if (package->caching->input_count || package->caching->output_count)
        return elk_dwn1_invalid("its caching executable has inputs or outputs");
    return ELK_OK;
}

static elk_status parse_list(elk_dwn1_parser *parser, elk_table root, elk_dwn1 *package)
{
    const elk_vector list = elk_table_vector(root, LIST_EXECUTABLES, ELK_REFERENCE_BYTES);
    const elk_executable *by_role[ROLE_COUNT] = {0};
    for (size_t i = 0; i < list.count; i++) {
        const elk_bytes bytes = elk_vector_bytes(list, i);
        elk_reader reader = {.data = bytes.data, .size = bytes.size};
        const elk_status status = add_executable(parser, elk_flatbuffer_root(&reader), by_role);
        ELK_TRY(unless_damaged(&reader, status));
    }
    return choose_executables(by_role, list.count, package);
}

static elk_status parse_package(elk_dwn1_parser *parser, elk_table root, elk_dwn1 *package)
{
    const int32_t version = elk_table_int32(root, PACKAGE_VERSION, 0);
    if (version > ELK_RUNTIME_VERSION)
        return elk_fail(ELK_UNSUPPORTED,
                        "it needs runtime version %d, and this is %d. Compile the model with "
                        "--min_runtime_version %d",
                        version, ELK_RUNTIME_VERSION, ELK_RUNTIME_VERSION);
    if (elk_table_int32(root, PACKAGE_CHIP, 0) == SEVERAL_CHIPS)
        return elk_fail(ELK_UNSUPPORTED, "it is a bundle for several chips");
    ELK_TRY(elk_dwn1_text(parser, elk_table_bytes(root, PACKAGE_IDENTIFIER), &package->identifier));
    ELK_TRY(
        elk_dwn1_text(parser, elk_table_bytes(root, PACKAGE_COMPILER), &package->compiler_version));

    const elk_bytes list = elk_table_bytes(root, PACKAGE_LIST);
    if (list.size == 0) return elk_dwn1_invalid("it has no executable");
    elk_reader reader = {.data = list.data, .size = list.size};
    const elk_status status = parse_list(parser, elk_flatbuffer_root(&reader), package);
    ELK_TRY(unless_damaged(&reader, status));
    if (version < OLDEST_KNOWN_VERSION)
        elk_log(ELK_LOG_WARNING,
                "the model was compiled for runtime version %d; compile it again if it misbehaves",
                version);
    return ELK_OK;
}

bool elk_dwn1_is_package(elk_bytes file)
{
    return elk_flatbuffer_has_identifier(file.data, file.size, "DWN1");
}

elk_status elk_dwn1_parse(elk_bytes bytes, elk_region *memory, elk_dwn1 *out_package)
{
    elk_dwn1_parser parser = {.memory = memory};
    elk_reader reader = {.data = bytes.data, .size = bytes.size};
    *out_package = (elk_dwn1){.bytes = bytes};
    elk_status status = elk_dwn1_is_package(bytes)
                            ? parse_package(&parser, elk_flatbuffer_root(&reader), out_package)
                            : elk_dwn1_invalid("it lacks the identifier DWN1");
    status = unless_damaged(&reader, status);
    if (status == ELK_OK || status == ELK_OUT_OF_MEMORY) return status;
    return elk_fail(status, "cannot use the Edge TPU package: %s", elk_last_error());
}

elk_status elk_dwn1_unwrap(elk_bytes custom_options, elk_bytes *out_package)
{
    elk_reader reader = {.data = custom_options.data, .size = custom_options.size};
    const elk_flex map = elk_flex_root(&reader);
    *out_package = elk_flex_bytes(elk_flex_lookup(map, "4"));
    const size_t chip_ids = elk_flex_length(elk_flex_lookup(map, "6"));
    const size_t further_packages = elk_flex_length(elk_flex_lookup(map, "7"));
    if (reader.damage != ELK_DAMAGE_NONE || out_package->size == 0)
        return elk_dwn1_invalid("the Edge TPU operator's options are damaged or hold no package");
    if (chip_ids > 1 || further_packages > 0)
        return elk_fail(ELK_UNSUPPORTED, "the Edge TPU operator holds packages for several chips");
    return ELK_OK;
}
