/* Runs an element-wise operator in dense blocks. */
#include "graph/operators/elementwise/mapping.h"

#include "graph/operators/parallel.h"
#include "graph/operators/strided_copy.h"
#include "kernels/kernels.h"

enum { BUFFER_BYTES = sizeof(elk_block_buffer) };

/* What `create` leaves. */
typedef struct element_function {
    elk_block_function function;
    const void *parameters;
    const uint8_t *table; /* instead, from 8 bits to 8 bits */
} element_function;

typedef struct operand {
    size_t width;
    bool is_broadcast;
    size_t strides[ELK_MAX_RANK]; /* in bytes, along the output's axes; 0 repeats */
} operand;

/* A block has one index on each axis before `axis`, up to `span` on it, and all of the rest. */
typedef struct mapping {
    elk_block_function function;
    elk_block common; /* what every block has in common */
    operand inputs[ELK_MAX_MAPPED_INPUTS];
    size_t input_count, output_width;
    elk_shape shape; /* of the output, with at least one axis */
    int axis;
    size_t span, inner, blocks_along_axis, block_count;
} mapping;

typedef struct place {
    size_t outer; /* counts the indices on the axes before the mapping's, in order */
    size_t first, span;
} place;

static size_t offset_in(const mapping *map, const operand *input, place at)
{
    size_t offset = at.first * input->strides[map->axis];
    for (int axis = map->axis - 1; at.outer > 0; axis--) {
        offset += at.outer % (size_t)map->shape.dims[axis] * input->strides[axis];
        at.outer /= (size_t)map->shape.dims[axis];
    }
    return offset;
}

/* Writes out a block of a broadcast input in full. */
static void expand(const mapping *map, const operand *input, const uint8_t *from, size_t span,
                   uint8_t *buffer)
{
    elk_copy copy = {.unit = input->width};
    size_t stride = span * map->inner * input->width;
    for (int axis = map->axis; axis < map->shape.rank; axis++) {
        const size_t size = axis == map->axis ? span : (size_t)map->shape.dims[axis];
        stride /= size;
        elk_copy_add_axis(&copy, (int64_t)size, (int64_t)input->strides[axis], (int64_t)stride);
    }
    elk_copy_optimize(&copy);
    elk_copy_run(&copy, from, buffer, NULL);
}

/* Moves a block, which is whole rows or part of one, to an output whose rows lie apart. */
static void scatter(const elk_run *run, const elk_block *block, size_t start)
{
    const mapping *map = run->parameters;
    const size_t row = (size_t)map->shape.dims[map->shape.rank - 1];
    const size_t length = elk_min_size(block->count, row);
    elk_copy copy = {.unit = length * map->output_width,
                     .to_offset = (ptrdiff_t)(start / row * run->output_stride +
                                              start % row * map->output_width)};
    elk_copy_add_axis(&copy, (int64_t)(block->count / length), (int64_t)copy.unit,
                      (int64_t)run->output_stride);
    elk_copy_run(&copy, block->output, run->outputs[0], NULL);
}

static const char *map_blocks(const elk_run *run, size_t first, size_t end, int worker)
{
    const mapping *map = run->parameters;
    const size_t size = (size_t)map->shape.dims[map->axis];
    const size_t row_bytes = (size_t)map->shape.dims[map->shape.rank - 1] * map->output_width;
    const bool is_dense = run->output_stride == row_bytes;
    uint8_t *buffers = elk_run_scratch(run, worker);
    const uint8_t *expanded_from[ELK_MAX_MAPPED_INPUTS] = {NULL}; /* for a whole span */
    elk_block block = map->common;
    for (size_t index = first; index < end; index++) {
        place at = {index / map->blocks_along_axis, index % map->blocks_along_axis * map->span, 0};
        at.span = elk_min_size(map->span, size - at.first);
        const size_t start = (at.outer * size + at.first) * map->inner;
        block.count = at.span * map->inner;
        for (size_t i = 0; i < map->input_count; i++) {
            const operand *input = &map->inputs[i];
            const uint8_t *from = (const uint8_t *)run->inputs[i] + offset_in(map, input, at);
            uint8_t *buffer = buffers + (i + 1) * BUFFER_BYTES;
            block.inputs[i] = input->is_broadcast ? buffer : from;
            if (!input->is_broadcast || from == expanded_from[i]) continue;
            expand(map, input, from, at.span, buffer);
            expanded_from[i] = at.span == map->span ? from : NULL;
        }
        block.output = is_dense ? (uint8_t *)run->outputs[0] + start * map->output_width : buffers;
        const char *problem = map->function(&block);
        if (problem) return problem;
        if (run->output_table)
            block.kernels->lookup(block.output, block.output, block.count, run->output_table);
        if (!is_dense) scatter(run, &block, start);
    }
    return NULL;
}

static elk_status run_mapping(const elk_run *run)
{
    const mapping *map = run->parameters;
    return elk_parallel_for(run, map->block_count, map->span * map->inner, map_blocks);
}

static operand describe_input(const elk_shape *shape, elk_dtype dtype, const elk_shape *result)
{
    operand input = {.width = elk_dtype_size(dtype)};
    size_t stride = input.width;
    for (int back = 1; back <= result->rank; back++) {
        const int32_t size = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        input.is_broadcast |= size != result->dims[result->rank - back];
        input.strides[result->rank - back] = size == 1 ? 0 : stride;
        stride *= (size_t)size;
    }
    return input;
}

static void cut_into_blocks(mapping *map)
{
    const elk_shape *shape = &map->shape;
    size_t widest = map->output_width;
    for (size_t i = 0; i < map->input_count; i++)
        widest = elk_max_size(widest, map->inputs[i].width);
    while (elk_shape_product(shape, map->axis + 1, shape->rank) * widest > ELK_BLOCK_BYTES)
        map->axis++;
    const size_t size = (size_t)shape->dims[map->axis];
    map->inner = elk_shape_product(shape, map->axis + 1, shape->rank);
    map->span = elk_max_size(1, elk_min_size(size, ELK_BLOCK_BYTES / widest / map->inner));
    map->blocks_along_axis = elk_divide_up(size, map->span);
    map->block_count = elk_shape_product(shape, 0, map->axis) * map->blocks_along_axis;
}

elk_status elk_reshape_mapping_as(elk_step *step, const elk_shape *shapes)
{
    const element_function *created = step->created;
    const elk_dtype dtype = step->outputs[0]->dtype;
    elk_shape shape = shapes[0];
    for (size_t i = 1; i < step->input_count; i++)
        ELK_TRY(elk_broadcast_shapes(&shape, &shapes[i], &shape));
    ELK_TRY(elk_step_output(step, 0, dtype, &shape));
    step->table = created->table;
    if (step->table) return ELK_OK;

    mapping map = {.function = created->function,
                   .common = {.parameters = created->parameters,
                              .kernels = &step->kernels->elementwise,
                              .input_type = step->inputs[step->input_count - 1]->dtype,
                              .output_type = dtype},
                   .input_count = step->input_count,
                   .output_width = elk_dtype_size(dtype),
                   .shape = shape.rank ? shape : (elk_shape){1, {1}}};
    for (size_t i = 0; i < step->input_count; i++) {
        map.inputs[i] = describe_input(&shapes[i], step->inputs[i]->dtype, &map.shape);
        if (!map.inputs[i].is_broadcast && map.inputs[i].width == map.output_width)
            step->in_place_inputs |= 1U << i;
    }
    if (step->outputs[0]->count > 0) cut_into_blocks(&map);
    step->worker_scratch_bytes = (step->input_count + 1) * BUFFER_BYTES;
    step->accepts_output_table = elk_is_8_bit(dtype);
    step->accepts_output_stride = true;
    return elk_step_finish(step, run_mapping, &map, sizeof map);
}

elk_status elk_reshape_mapping(elk_step *step)
{
    elk_shape shapes[ELK_MAX_MAPPED_INPUTS] = {0};
    for (size_t i = 0; i < step->input_count; i++) shapes[i] = step->inputs[i]->shape;
    return elk_reshape_mapping_as(step, shapes);
}

elk_status elk_map(elk_step *step, elk_dtype dtype, elk_block_function function,
                   const void *parameters, size_t size)
{
    ELK_TRY(elk_expect_output(step, 0, dtype));
    element_function *created = elk_step_allocate(step, 1, sizeof *created + size);
    if (!created) return elk_out_of_memory();
    created->function = function;
    if (size) created->parameters = memcpy(created + 1, parameters, size);
    step->created = created;
    return ELK_OK;
}

typedef struct float_function {
    element_function inner;
    size_t input_count;
    elk_dtype input_types[ELK_MAX_MAPPED_INPUTS];
} float_function;

static elk_dtype widened(elk_dtype dtype)
{
    return elk_is_half(dtype) ? ELK_FLOAT32 : dtype;
}

static const char *map_as_floats(const elk_block *block)
{
    const float_function *how = block->parameters;
    elk_block_buffer inputs[ELK_MAX_MAPPED_INPUTS], output;
    const bool narrows = elk_is_half(block->output_type);
    elk_block part = {.parameters = how->inner.parameters,
                      .kernels = block->kernels,
                      .input_type = widened(block->input_type),
                      .output_type = widened(block->output_type)};
    for (size_t first = 0; first < block->count; first += part.count) {
        part.count = elk_min_size(block->count - first, ELK_COUNT_OF(output.floats));
        for (size_t i = 0; i < how->input_count; i++) {
            const elk_dtype dtype = how->input_types[i];
            part.inputs[i] = (const uint8_t *)block->inputs[i] + first * elk_dtype_size(dtype);
            if (!elk_is_half(dtype)) continue;
            elk_convert(part.kernels, dtype, part.inputs[i], ELK_FLOAT32, &inputs[i], part.count);
            part.inputs[i] = &inputs[i];
        }
        void *to = (uint8_t *)block->output + first * elk_dtype_size(block->output_type);
        part.output = narrows ? &output : to;
        const char *problem = how->inner.function(&part);
        if (problem) return problem;
        if (narrows)
            elk_convert(part.kernels, ELK_FLOAT32, &output, block->output_type, to, part.count);
    }
    return NULL;
}

elk_status elk_map_as_floats(elk_step *step, elk_dtype dtype, elk_block_function function,
                             const void *parameters, size_t size)
{
    ELK_TRY(elk_map(step, dtype, function, parameters, size));
    float_function how = {.inner = *(const element_function *)step->created,
                          .input_count = step->input_count};
    bool has_halves = elk_is_half(dtype);
    for (size_t i = 0; i < step->input_count; i++) {
        how.input_types[i] = step->inputs[i]->dtype;
        has_halves |= elk_is_half(how.input_types[i]);
    }
    return has_halves ? elk_map(step, dtype, map_as_floats, &how, sizeof how) : ELK_OK;
}

/* The table has the output's type, and is indexed by the input's bits. */
static const char *look_up(const elk_block *block)
{
    const void *table = *(const void *const *)block->parameters;
    const size_t mask = elk_is_8_bit(block->input_type) ? UINT8_MAX : UINT16_MAX;
    for (size_t i = 0; i < block->count; i++) {
        const size_t bits = (size_t)elk_integer_at(block->inputs[0], block->input_type, i) & mask;
        elk_set_integer(block->output, block->output_type, i,
                        elk_integer_at(table, block->output_type, bits));
    }
    return NULL;
}

elk_status elk_map_by_table(elk_step *step, uint32_t option, elk_value_function function,
                            const void *context)
{
    const elk_tensor *input = step->inputs[0], *output = step->outputs[0];
    const elk_dtype dtype = output->dtype;
    const elk_integer_range values = elk_range_of(input->dtype), results = elk_range_of(dtype);
    const size_t mask = (size_t)(values.high - values.low);
    const uint32_t key[] = {ELK_SHARED_TABLE,
                            (uint32_t)step->op->code,
                            option,
                            input->dtype,
                            elk_float_bits(input->scale),
                            (uint32_t)input->zero_point,
                            dtype,
                            elk_float_bits(output->scale),
                            (uint32_t)output->zero_point};
    bool is_new;
    void *table =
        elk_step_share(step, key, sizeof key, (mask + 1) * elk_dtype_size(dtype), &is_new);
    if (!table) return elk_out_of_memory();
    for (int64_t value = values.low; is_new && value <= values.high; value++)
        elk_set_integer(table, dtype, (size_t)value & mask,
                        elk_clamp_to(function(context, (int32_t)value), results));
    if (!elk_is_8_bit(input->dtype) || !elk_is_8_bit(dtype))
        return elk_map(step, dtype, look_up, &table, sizeof table);
    return elk_step_keep(step, &(element_function){.table = table}, sizeof(element_function));
}
