/* Parsing a layer of a DWN1 package, and turning its layout into a list of runs. */
#include "format/dwn1/parser.h"

/* Field ids and values from schema/dwn1.fbs. */
enum {
    LAYER_NAME,
    LAYER_PADDED_BYTES,
    LAYER_Y,
    LAYER_X,
    LAYER_Z,
    LAYER_QUANTIZATION,
    LAYER_TYPE,
    LAYER_SIDE_TYPE,
    LAYER_SIDE,
    LAYER_EXECUTIONS,
    LAYER_SHAPE = 11,
};
enum { QUANTIZATION_ZERO_POINT, QUANTIZATION_SCALE };
enum { SIDE_OUTPUT = 1, OUTPUT_TILES = 0, OUTPUT_SLICES = 2 };
enum { Y_TILE, X_TILE, TILE_START, X_OFFSET, Y_ROW, X_ROW_LENGTH, TILE_TABLES };
enum { SLICES_LIST, SLICES_OFFSETS };
enum { SLICE_BOX, SLICE_STRIDES };
enum { BOX_AXES = 0, RANGE_BYTES = 8 };

enum { WORK_OF_A_PIECE = 4 };

/* Collects pieces into runs. A first pass, with `runs` NULL, only counts them. */
typedef struct run_builder {
    elk_dwn1_parser *parser;
    size_t raw_bytes;
    elk_layout_run piece; /* grows while what follows it is contiguous on both sides */
    elk_layout_run run;   /* grows while pieces are alike and evenly spaced */
    elk_layout_run *runs;
    size_t count;
} run_builder;

typedef struct box {
    int rank;
    int64_t first[ELK_MAX_RANK], extent[ELK_MAX_RANK];
} box;

static void end_run(run_builder *builder)
{
    if (builder->run.count == 0) return;
    if (builder->runs) builder->runs[builder->count] = builder->run;
    builder->count++;
}

static void end_piece(run_builder *builder)
{
    const elk_layout_run piece = builder->piece;
    elk_layout_run *run = &builder->run;
    if (piece.count == 0) return;
    if (run->count == 1 && piece.raw >= run->raw && piece.dense >= run->dense) {
        run->raw_stride = piece.raw - run->raw;
        run->dense_stride = piece.dense - run->dense;
    }
    if (run->count > 0 && piece.bytes == run->bytes &&
        piece.raw == run->raw + (uint64_t)run->count * run->raw_stride &&
        piece.dense == run->dense + (uint64_t)run->count * run->dense_stride) {
        run->count++;
        return;
    }
    end_run(builder);
    *run = piece;
}

/* Before they are added, so that too many are refused at once. */
static elk_status expect_pieces(run_builder *builder, uint64_t count)
{
    return elk_dwn1_spend(builder->parser, count * WORK_OF_A_PIECE);
}

static elk_status add_piece(run_builder *builder, int64_t raw, size_t dense, size_t bytes)
{
    if (raw < 0 || (uint64_t)raw + bytes > builder->raw_bytes)
        return elk_dwn1_invalid("has a layout that puts %zu bytes at offset %lld of %zu", bytes,
                                (long long)raw, builder->raw_bytes);
    elk_layout_run *piece = &builder->piece;
    if (piece->count && raw == piece->raw + piece->bytes && dense == piece->dense + piece->bytes) {
        piece->bytes += (uint32_t)bytes;
        return ELK_OK;
    }
    end_piece(builder);
    *piece = (elk_layout_run){
        .raw = (uint32_t)raw, .dense = (uint32_t)dense, .bytes = (uint32_t)bytes, .count = 1};
    return ELK_OK;
}

static elk_status add_dense(run_builder *builder, const elk_dwn1_layer *layer)
{
    const size_t count = (size_t)layer->executions;
    const size_t raw_block = layer->raw_bytes / count, dense_block = layer->dense_bytes / count;
    ELK_TRY(expect_pieces(builder, count));
    for (size_t i = 0; i < count; i++)
        ELK_TRY(add_piece(builder, (int64_t)(i * raw_block), i * dense_block, dense_block));
    return ELK_OK;
}

/* The element at which pixel (y, x) starts, or -1 if the tables make no sense. */
static int64_t pixel_start(const elk_vector tables[TILE_TABLES], size_t y, size_t x)
{
    const int64_t tile =
        elk_vector_integer(tables[Y_TILE], y) + elk_vector_integer(tables[X_TILE], x);
    if (tile < 0 || (uint64_t)tile >= tables[TILE_START].count) return -1;
    const int64_t start =
        elk_vector_integer(tables[TILE_START], (size_t)tile) +
        elk_vector_integer(tables[Y_ROW], y) * elk_vector_integer(tables[X_ROW_LENGTH], x) +
        elk_vector_integer(tables[X_OFFSET], x);
    return start > ELK_MAX_RUN_BYTES ? -1 : start;
}

static elk_status add_tiles(run_builder *builder, const elk_dwn1_layer *layer, elk_table table)
{
    const size_t height = (size_t)layer->y, width = (size_t)layer->x;
    elk_vector tables[TILE_TABLES];
    for (int i = 0; i < TILE_TABLES; i++) {
        tables[i] = elk_table_vector(table, i, sizeof(int32_t));
        if (i != TILE_START && tables[i].count < (i == Y_TILE || i == Y_ROW ? height : width))
            return elk_dwn1_invalid("has tile tables too short for %zu by %zu pixels", height,
                                    width);
    }
    const size_t element = elk_dtype_size(layer->dtype), pixel = element * (size_t)layer->z;
    const size_t block = layer->raw_bytes / (size_t)layer->executions;
    ELK_TRY(expect_pieces(builder, layer->dense_bytes / pixel));
    for (size_t i = 0; i < layer->dense_bytes / pixel; i++) {
        const size_t x = i % width, y = i / width % height, execution = i / width / height;
        const int64_t start = pixel_start(tables, y, x);
        if (start < 0) return elk_dwn1_invalid("has no valid place for pixel (%zu, %zu)", y, x);
        ELK_TRY(add_piece(builder, (int64_t)(execution * block) + start * (int64_t)element,
                          i * pixel, pixel));
    }
    return ELK_OK;
}

/* The rank is 0 if the box is absent, empty or has too many axes. */
static box read_box(elk_table table)
{
    const elk_vector axes = elk_table_vector(table, BOX_AXES, RANGE_BYTES);
    if (axes.count > ELK_MAX_RANK) return (box){0};
    box result = {.rank = (int)axes.count};
    for (size_t i = 0; i < axes.count; i++) {
        const uint64_t range = (uint64_t)elk_vector_integer(axes, i);
        result.first[i] = (int32_t)(uint32_t)range;
        result.extent[i] = (int32_t)(uint32_t)(range >> 32) - result.first[i] + 1;
        if (result.extent[i] < 1) return (box){0};
    }
    return result;
}

/* Saturates above ELK_MAX_RUN_BYTES. */
static int64_t volume(const box *shape)
{
    int64_t product = 1;
    for (int i = 0; i < shape->rank && product <= ELK_MAX_RUN_BYTES; i++)
        product *= shape->extent[i];
    return product;
}

static bool contains(const box *outer, const box *inner)
{
    if (outer->rank != inner->rank) return false;
    for (int i = 0; i < outer->rank; i++)
        if (inner->first[i] < outer->first[i] ||
            inner->first[i] + inner->extent[i] > outer->first[i] + outer->extent[i])
            return false;
    return true;
}

static bool overlap(const box *a, const box *b)
{
    for (int i = 0; i < a->rank; i++)
        if (a->first[i] >= b->first[i] + b->extent[i] || b->first[i] >= a->first[i] + a->extent[i])
            return false;
    return true;
}

static elk_status add_slice(run_builder *builder, const box *whole, const box *slice,
                            elk_vector stored_strides, int64_t offset, int64_t element)
{
    const int last = slice->rank - 1;
    int64_t strides[ELK_MAX_RANK] = {0};
    if (last < 0 || stored_strides.count != (size_t)slice->rank || offset % element != 0)
        return elk_dwn1_invalid("has a slice with the wrong strides or a misaligned offset");
    for (int axis = 0; axis <= last; axis++) {
        strides[axis] = elk_vector_integer(stored_strides, (size_t)axis);
        if (strides[axis] < 0 || strides[axis] * (slice->extent[axis] - 1) > ELK_MAX_RUN_BYTES)
            return elk_dwn1_invalid("has a slice with the stride %lld", (long long)strides[axis]);
    }
    const int64_t length = strides[last] == 1 ? slice->extent[last] : 1;
    const int64_t count = volume(slice);
    ELK_TRY(expect_pieces(builder, (uint64_t)(count / length)));
    for (int64_t index = 0; index < count; index += length) {
        int64_t raw = 0, dense = 0, dense_stride = 1, rest = index;
        for (int axis = last; axis >= 0; axis--) {
            const int64_t position = rest % slice->extent[axis];
            rest /= slice->extent[axis];
            raw += position * strides[axis];
            dense += (slice->first[axis] - whole->first[axis] + position) * dense_stride;
            dense_stride *= whole->extent[axis];
        }
        ELK_TRY(add_piece(builder, offset + raw * element, (size_t)(dense * element),
                          (size_t)(length * element)));
    }
    return ELK_OK;
}

static elk_status add_slices(run_builder *builder, const elk_dwn1_layer *layer, const box *whole,
                             elk_table table)
{
    const elk_vector list = elk_table_vector(table, SLICES_LIST, ELK_REFERENCE_BYTES);
    const elk_vector offsets = elk_table_vector(table, SLICES_OFFSETS, sizeof(int32_t));
    const int64_t element = (int64_t)elk_dtype_size(layer->dtype);
    if (list.count > ELK_MAX_SLICES)
        return elk_dwn1_invalid("has %zu slices, and the limit is %d", list.count, ELK_MAX_SLICES);
    if (whole->rank == 0 || layer->executions != 1 || offsets.count != list.count)
        return elk_dwn1_invalid("has slices that do not match its shape, executions or offsets");
    void *memory;
    ELK_TRY(elk_dwn1_allocate(builder->parser, list.count, sizeof(box), &memory));
    box *slices = memory;
    int64_t covered = 0;
    for (size_t i = 0; i < list.count; i++) {
        const elk_table slice = elk_vector_table(list, i);
        slices[i] = read_box(elk_table_child(slice, SLICE_BOX));
        if (!contains(whole, &slices[i])) return elk_dwn1_invalid("has a slice outside its shape");
        ELK_TRY(elk_dwn1_spend(builder->parser, i));
        for (size_t earlier = 0; earlier < i; earlier++)
            if (overlap(&slices[earlier], &slices[i]))
                return elk_dwn1_invalid("has slices that overlap");
        covered += volume(&slices[i]);
        ELK_TRY(add_slice(builder, whole, &slices[i],
                          elk_table_vector(slice, SLICE_STRIDES, sizeof(int32_t)),
                          elk_vector_integer(offsets, i), element));
    }
    return covered == volume(whole) ? ELK_OK : elk_dwn1_invalid("has slices that leave a gap");
}

static elk_status build_runs(run_builder *builder, const elk_dwn1_layer *layer, const box *shape,
                             elk_table side)
{
    if (layer->layout == ELK_LAYOUT_SLICED)
        ELK_TRY(add_slices(builder, layer, shape, elk_table_child(side, OUTPUT_SLICES)));
    else if (layer->layout == ELK_LAYOUT_TILED)
        ELK_TRY(add_tiles(builder, layer, elk_table_child(side, OUTPUT_TILES)));
    else
        ELK_TRY(add_dense(builder, layer));
    end_piece(builder);
    end_run(builder);
    return ELK_OK;
}

static elk_status parse_layout(elk_dwn1_parser *parser, elk_table table, bool is_output,
                               elk_dwn1_layer *layer)
{
    const bool has_side = is_output && elk_table_uint8(table, LAYER_SIDE_TYPE, 0) == SIDE_OUTPUT;
    const elk_table side = has_side ? elk_table_child(table, LAYER_SIDE) : (elk_table){0};
    layer->layout = elk_table_has(side, OUTPUT_SLICES)            ? ELK_LAYOUT_SLICED
                    : is_output && (layer->y > 1 || layer->x > 1) ? ELK_LAYOUT_TILED
                                                                  : ELK_LAYOUT_DENSE;
    box shape = read_box(elk_table_child(table, LAYER_SHAPE));
    if (volume(&shape) != (int64_t)layer->y * layer->x * layer->z) shape.rank = 0;
    layer->shape = (elk_shape){3, {layer->y, layer->x, layer->z}};
    if (shape.rank > 0) layer->shape = (elk_shape){.rank = shape.rank};
    for (int i = 0; i < shape.rank; i++) layer->shape.dims[i] = (int32_t)shape.extent[i];

    run_builder counter = {.parser = parser, .raw_bytes = layer->raw_bytes}, builder = counter;
    ELK_TRY(build_runs(&counter, layer, &shape, side));
    void *memory;
    ELK_TRY(elk_dwn1_allocate(parser, counter.count, sizeof *layer->runs, &memory));
    layer->runs = builder.runs = memory;
    layer->run_count = counter.count;
    return build_runs(&builder, layer, &shape, side);
}

static elk_status parse_type(elk_table table, elk_dwn1_layer *layer)
{
    static const struct {
        int code;
        elk_dtype dtype;
        uint32_t sign_bit; /* if the chip inverts it */
    } types[] = {
        {0, ELK_UINT8, 0},   {1, ELK_INT16, 0},   {2, ELK_INT32, 0},      {4, ELK_FLOAT16, 0},
        {5, ELK_FLOAT32, 0}, {8, ELK_INT8, 0x80}, {9, ELK_INT16, 0x8000},
    };
    const int code = elk_table_int16(table, LAYER_TYPE, 0);
    const elk_table quantization = elk_table_child(table, LAYER_QUANTIZATION);
    for (size_t i = 0; i < ELK_COUNT_OF(types); i++) {
        if (types[i].code != code) continue;
        layer->dtype = types[i].dtype;
        layer->flips_sign = types[i].sign_bit != 0;
        layer->scale = elk_table_float(quantization, QUANTIZATION_SCALE, 0);
        layer->zero_point = (int32_t)(elk_table_uint32(quantization, QUANTIZATION_ZERO_POINT, 0) -
                                      types[i].sign_bit);
        return ELK_OK;
    }
    return elk_fail(ELK_UNSUPPORTED, "has the element type %d%s, which no tensor can hold", code,
                    code == 3 ? " (bfloat16)" : "");
}

static elk_status parse_sizes(elk_table table, elk_dwn1_layer *layer)
{
    const int32_t padded = elk_table_int32(table, LAYER_PADDED_BYTES, 0);
    layer->y = elk_table_int32(table, LAYER_Y, 0);
    layer->x = elk_table_int32(table, LAYER_X, 0);
    layer->z = elk_table_int32(table, LAYER_Z, 0);
    layer->executions = elk_table_int32(table, LAYER_EXECUTIONS, 1);
    const box bytes = {
        .rank = 4, .extent = {(int64_t)elk_dtype_size(layer->dtype), layer->y, layer->x, layer->z}};
    if (layer->y < 1 || layer->x < 1 || layer->z < 1 || volume(&bytes) > padded)
        return elk_dwn1_invalid("cannot hold %d by %d by %d elements in %d bytes", layer->y,
                                layer->x, layer->z, padded);
    if (layer->executions < 1 || (int64_t)padded * layer->executions > ELK_MAX_RUN_BYTES)
        return elk_dwn1_invalid("has %d executions of %d bytes, and the limit is %d in all",
                                layer->executions, padded, ELK_MAX_RUN_BYTES);
    layer->raw_bytes = (size_t)padded * (size_t)layer->executions;
    layer->dense_bytes = (size_t)volume(&bytes) * (size_t)layer->executions;
    return ELK_OK;
}

elk_status elk_dwn1_parse_layer(elk_dwn1_parser *parser, elk_table table, bool is_output,
                                elk_dwn1_layer *out_layer)
{
    out_layer->key = elk_table_bytes(table, LAYER_NAME);
    ELK_TRY(elk_dwn1_text(parser, out_layer->key, &out_layer->name));
    elk_status status = parse_type(table, out_layer);
    if (status == ELK_OK) status = parse_sizes(table, out_layer);
    if (status == ELK_OK) status = parse_layout(parser, table, is_output, out_layer);
    if (status == ELK_OK) return ELK_OK;
    return elk_fail(status, "the layer '%.200s' %s", out_layer->name, elk_last_error());
}
