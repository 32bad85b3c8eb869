/* EMBEDDING_LOOKUP: rows of a table, as they are or as reals. A packed table stays packed. */
#include "base/memory.h"
#include "graph/operators/narrow/blocks.h"
#include "graph/operators/narrow/narrow.h"
#include "graph/operators/operands.h"
#include "kernels/kernels.h"

enum { INDICES, TABLE };

/* Reals become float16 this many at a time, on the stack. */
enum { PIECE = 1024 };

typedef struct lookup {
    elk_tensor table;
    elk_blocks blocks; /* only if the rows become reals */
    elk_dtype index_type, output_type;
    size_t picks, row_length;
} lookup;

static void write_halves(const elk_run *run, size_t first, uint16_t *halves)
{
    const lookup *plan = run->parameters;
    for (size_t done = 0; done < plan->row_length; done += PIECE) {
        float reals[PIECE];
        const size_t count = elk_min_size(PIECE, plan->row_length - done);
        elk_dequantize_blocks(&run->kernels->elementwise, &plan->table, &plan->blocks,
                              run->inputs[TABLE], first + done, count, reals);
        run->kernels->elementwise.narrow_to_halves(reals, halves + done, count);
    }
}

static void write_row(const elk_run *run, size_t row, void *output)
{
    const lookup *plan = run->parameters;
    const uint8_t *values = run->inputs[TABLE];
    const elk_tensor *table = &plan->table;
    const size_t first = row * plan->row_length, size = elk_dtype_size(table->dtype);
    if (plan->output_type == table->dtype && table->narrow_data)
        elk_tensor_unpack(table, first, plan->row_length, output);
    else if (plan->output_type == table->dtype)
        memcpy(output, values + first * size, plan->row_length * size);
    else if (plan->output_type == ELK_FLOAT32)
        elk_dequantize_blocks(&run->kernels->elementwise, table, &plan->blocks, values, first,
                              plan->row_length, output);
    else
        write_halves(run, first, output);
}

static elk_status run_lookup(const elk_run *run)
{
    const lookup *plan = run->parameters;
    const int32_t rows = plan->table.shape.dims[0];
    const size_t row_bytes = plan->row_length * elk_dtype_size(plan->output_type);
    for (size_t pick = 0; pick < plan->picks; pick++) {
        const int64_t index = elk_integer_at(run->inputs[INDICES], plan->index_type, pick);
        if (index < 0 || index >= rows)
            return elk_fail(ELK_INVALID_ARGUMENT, "index %lld is outside a dimension of %d",
                            (long long)index, rows);
        write_row(run, (size_t)index, (uint8_t *)run->outputs[0] + pick * row_bytes);
    }
    return ELK_OK;
}

static elk_status create_lookup(elk_step *step)
{
    const elk_tensor *table = step->inputs[TABLE], *output = step->outputs[0];
    ELK_TRY(elk_expect_type(step->inputs[INDICES], ELK_TYPES_INDEX | ELK_TYPE(ELK_INT16)));
    if (table->narrow_data) step->packed_inputs = ELK_INPUT(TABLE);
    if (output->dtype == table->dtype && !table->blocks) return ELK_OK;
    ELK_TRY(elk_expect_type(output, ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(ELK_FLOAT16)));
    ELK_TRY(elk_expect_type(table, ELK_TYPES_QUANTIZED));
    ELK_REQUIRE(table->blocks || table->scale_count, "its table '%s' is %s but has no scale",
                table->name, elk_dtype_name(table->dtype));
    return ELK_OK;
}

/* Early converters had no int8, and stored symmetric weights in uint8 tensors. */
static bool holds_signed_bytes(const elk_tensor *table)
{
    if (table->dtype != ELK_UINT8 || table->narrow_bits || table->blocks) return false;
    for (size_t i = 0; i < table->scale_count; i++)
        if (table->zero_points[i]) return false;
    return true;
}

static elk_status reshape_lookup(elk_step *step)
{
    const elk_tensor *indices = step->inputs[INDICES], *table = step->inputs[TABLE];
    ELK_TRY(elk_expect_rank(indices, 1, 1));
    ELK_TRY(elk_expect_rank(table, 2, ELK_MAX_RANK));
    lookup plan = {
        .table = *table,
        .index_type = indices->dtype,
        .output_type = step->outputs[0]->dtype,
        .picks = indices->count,
        .row_length = elk_shape_product(&table->shape, 1, table->shape.rank),
    };
    if (plan.output_type != table->dtype) {
        plan.blocks = elk_blocks_of(table);
        if (holds_signed_bytes(table)) plan.table.dtype = ELK_INT8;
    }
    elk_shape shape = table->shape;
    shape.dims[0] = indices->shape.dims[0];
    ELK_TRY(elk_step_output(step, 0, plan.output_type, &shape));
    return elk_step_finish(step, run_lookup, &plan, sizeof plan);
}

const elk_operator_definition elk_embedding_lookup_operator = {
    .code = ELK_OP_EMBEDDING_LOOKUP,
    .create = create_lookup,
    .reshape = reshape_lookup,
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .typed_input = TABLE,
    .note = "the table; a quantized one may give float32 or float16",
    .narrow_inputs = ELK_INPUT(TABLE),
    .blockwise_inputs = ELK_INPUT(TABLE),
    .accepts_empty = true,
};
