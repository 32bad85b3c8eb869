/* Runs an element-wise operator in dense blocks. */
#include "graph/operators/arithmetic/mapping.h"

#include <string.h>

#include "graph/operators/arithmetic/split.h"
#include "graph/operators/arithmetic/view.h"
#include "kernels/kernels.h"

/* The most of one operand that a block has, so that all stay in the first-level cache. */
enum { BLOCK_BYTES = 4096, BUFFER_BYTES = BLOCK_BYTES + ELK_TENSOR_SLACK };

typedef struct mapping {
    elk_block_function function;
    const void *parameters;
    elk_dtype input_type, output_type;
    size_t input_count, count, block_length, row_bytes;
    elk_view views[ELK_MAX_MAPPED_INPUTS];
    size_t periods[ELK_MAX_MAPPED_INPUTS]; /* 0 for an input that is read where it lies */
} mapping;

/* Copies `bytes` to where they belong, `offset` bytes into the output if it were dense. */
static void scatter(const elk_run *run, size_t row_bytes, const uint8_t *from, size_t offset,
                    size_t bytes)
{
    uint8_t *row = (uint8_t *)run->outputs[0] + offset / row_bytes * run->output_stride;
    for (size_t column = offset % row_bytes; bytes > 0; column = 0, row += run->output_stride) {
        const size_t length = elk_min_size(bytes, row_bytes - column);
        memcpy(row + column, from, length);
        from += length;
        bytes -= length;
    }
}

static const char *map_blocks(const elk_run *run, size_t first, size_t end, int worker)
{
    const mapping *map = run->parameters;
    const size_t width = elk_dtype_size(map->output_type);
    const bool is_dense = run->output_stride == map->row_bytes;
    uint8_t *buffers = elk_run_scratch(run, worker);
    elk_block block = {.parameters = map->parameters,
                       .kernels = &run->kernels->elementwise,
                       .input_type = map->input_type,
                       .output_type = map->output_type};
    for (size_t index = first; index < end; index++) {
        const size_t start = index * map->block_length;
        block.count = elk_min_size(map->block_length, map->count - start);
        for (size_t i = 0; i < map->input_count; i++) {
            const elk_view *view = &map->views[i];
            if (map->periods[i] == 0) {
                block.inputs[i] = (const uint8_t *)run->inputs[i] + start * view->element_bytes;
            } else if (index == first || map->block_length % map->periods[i] != 0) {
                uint8_t *buffer = buffers + (i + 1) * BUFFER_BYTES;
                elk_view_copy(view, run->inputs[i], start, block.count, buffer);
                block.inputs[i] = buffer;
            }
        }
        block.output = is_dense ? (uint8_t *)run->outputs[0] + start * width : buffers;
        const char *problem = map->function(&block);
        if (problem) return problem;
        if (run->output_table)
            block.kernels->lookup(block.output, block.output, block.count, run->output_table);
        if (!is_dense) scatter(run, map->row_bytes, buffers, start * width, block.count * width);
    }
    return NULL;
}

static elk_status run_mapping(const elk_run *run)
{
    const mapping *map = run->parameters;
    return elk_split(run, elk_divide_up(map->count, map->block_length), map->block_length,
                     map_blocks);
}

static elk_view broadcast_view(const elk_shape *shape, elk_dtype dtype, const elk_shape *result)
{
    elk_view view = {.element_bytes = elk_dtype_size(dtype)};
    size_t stride = 1;
    for (int back = 1; back <= result->rank; back++) {
        const size_t size = back <= shape->rank ? (size_t)shape->dims[shape->rank - back] : 1;
        elk_view_add_axis(&view, (size_t)result->dims[result->rank - back], size == 1 ? 0 : stride);
        stride *= size;
    }
    return view;
}

/* A multiple of a short period where there is one, so that such an input is spread only once. */
static size_t choose_block_length(const mapping *map)
{
    size_t widest = elk_dtype_size(map->output_type), unit = 1;
    for (size_t i = 0; i < map->input_count; i++)
        widest = elk_max_size(widest, map->views[i].element_bytes);
    const size_t longest = BLOCK_BYTES / widest;
    for (size_t i = 0; i < map->input_count; i++)
        if (map->periods[i] <= longest) unit = elk_max_size(unit, map->periods[i]);
    return longest / unit * unit;
}

elk_status elk_map_as(elk_step *step, const elk_shape *shapes, elk_dtype dtype,
                      elk_block_function function, const void *parameters, size_t size)
{
    elk_shape shape = shapes[0];
    for (size_t i = 1; i < step->input_count; i++)
        ELK_TRY(elk_broadcast_shapes(&shape, &shapes[i], &shape));
    ELK_TRY(elk_step_output(step, 0, dtype, &shape));
    ELK_TRY(elk_step_finish(step, run_mapping, parameters, size));

    const size_t width = elk_dtype_size(dtype);
    mapping map = {.function = function,
                   .parameters = step->parameters,
                   .input_type = step->inputs[step->input_count - 1]->dtype,
                   .output_type = dtype,
                   .input_count = step->input_count,
                   .count = step->outputs[0]->count,
                   .row_bytes = width * (shape.rank ? (size_t)shape.dims[shape.rank - 1] : 1)};
    for (size_t i = 0; i < step->input_count; i++) {
        map.views[i] = broadcast_view(&shapes[i], step->inputs[i]->dtype, &shape);
        if (!elk_view_is_dense(&map.views[i]))
            map.periods[i] = elk_view_period(&map.views[i]);
        else if (map.views[i].element_bytes == width)
            step->in_place_inputs |= 1U << i;
    }
    map.block_length = choose_block_length(&map);
    step->worker_scratch_bytes = (step->input_count + 1) * BUFFER_BYTES;
    step->accepts_output_table = elk_is_8_bit(dtype);
    step->accepts_output_stride = true;
    return elk_step_finish(step, run_mapping, &map, sizeof map);
}

elk_status elk_map(elk_step *step, elk_dtype dtype, elk_block_function function,
                   const void *parameters, size_t size)
{
    elk_shape shapes[ELK_MAX_MAPPED_INPUTS] = {0};
    for (size_t i = 0; i < step->input_count; i++) shapes[i] = step->inputs[i]->shape;
    return elk_map_as(step, shapes, dtype, function, parameters, size);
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

elk_status elk_map_by_table(elk_step *step, elk_dtype dtype, elk_value_function function,
                            const void *context)
{
    const elk_tensor *input = step->inputs[0];
    const elk_integer_range values = elk_range_of(input->dtype), results = elk_range_of(dtype);
    const size_t mask = (size_t)(values.high - values.low);
    void *table = elk_step_allocate(step, mask + 1, elk_dtype_size(dtype));
    if (!table) return elk_out_of_memory();
    for (int64_t value = values.low; value <= values.high; value++)
        elk_set_integer(table, dtype, (size_t)value & mask,
                        elk_clamp_to(function(context, (int32_t)value), results));
    if (!elk_is_8_bit(input->dtype) || !elk_is_8_bit(dtype))
        return elk_map(step, dtype, look_up, &table, sizeof table);
    step->table = table;
    return elk_step_output(step, 0, dtype, &input->shape);
}
