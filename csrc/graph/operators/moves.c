/* Collecting and running the strided copies of a step. */
#include "graph/operators/moves.h"

#include "kernels/kernels.h"

typedef struct move {
    int source;
    size_t output;
    const uint8_t *table;
    elk_copy copy;
} move;

struct elk_moves {
    int64_t element[2]; /* for ELK_FROM_ZERO; as wide as a complex128 or a string */
    size_t count;
    move list[];
};

int64_t elk_real_zero(const elk_tensor *tensor)
{
    const bool is_quantized = ELK_TYPE(tensor->dtype) & (ELK_TYPES_8_BIT | ELK_TYPE(ELK_INT16));
    return is_quantized ? tensor->zero_point : 0;
}

elk_status elk_moves_begin(elk_step *step, size_t capacity, elk_moves **out_moves)
{
    elk_moves *moves = elk_step_allocate(step, 1, sizeof *moves + capacity * sizeof(move));
    if (!moves) return elk_out_of_memory();
    moves->element[0] = elk_real_zero(step->outputs[0]);
    *out_moves = moves;
    return ELK_OK;
}

void elk_moves_set_element(elk_moves *moves, int64_t element)
{
    moves->element[0] = element;
}

static void add(elk_moves *moves, move added)
{
    if (elk_copy_bytes(&added.copy) == 0) return;
    elk_copy_optimize(&added.copy);
    moves->list[moves->count++] = added;
}

void elk_moves_add(elk_moves *moves, int source, size_t output, elk_copy copy)
{
    add(moves, (move){.source = source, .output = output, .copy = copy});
}

void elk_moves_add_lookup(elk_moves *moves, int source, elk_copy copy, const uint8_t *table)
{
    add(moves, (move){.source = source, .table = table, .copy = copy});
}

static void run_lookup(const elk_run *run, const move *rows, const uint8_t *from, uint8_t *to)
{
    const elk_copy *copy = &rows->copy;
    const elk_copy_axis axis = copy->rank ? copy->axes[0] : (elk_copy_axis){.count = 1};
    for (ptrdiff_t i = 0; i < (ptrdiff_t)axis.count; i++)
        run->kernels->elementwise.lookup(from + copy->from_offset + i * axis.from_stride,
                                         to + copy->to_offset + i * axis.to_stride, copy->unit,
                                         rows->table);
}

static elk_status run_moves(const elk_run *run)
{
    const elk_moves *moves = run->parameters;
    for (const move *next = moves->list; next < moves->list + moves->count; next++) {
        void *to = run->outputs[next->output];
        const void *from = next->source == ELK_FROM_ZERO     ? moves->element
                           : next->source == ELK_FROM_OUTPUT ? to
                                                             : run->inputs[next->source];
        if (!from) continue;
        if (next->table)
            run_lookup(run, next, from, to);
        else
            elk_copy_run(&next->copy, from, to, run->pool);
    }
    return ELK_OK;
}

void elk_moves_finish(elk_step *step, elk_moves *moves)
{
    const move *only = moves->count == 1 ? &moves->list[0] : NULL;
    step->is_alias = only && step->output_count == 1 && only->source == 0 && !only->table &&
                     only->copy.rank == 0 && only->copy.unit == step->inputs[0]->bytes &&
                     only->copy.unit == step->outputs[0]->bytes;
    if (step->is_alias) {
        step->joined_rows = 0;
        return;
    }
    step->exact_inputs = UINT32_MAX;
    step->run = run_moves;
    step->parameters = moves;
}

elk_status elk_single_move(elk_step *step, int source, elk_copy copy)
{
    elk_moves *moves;
    ELK_TRY(elk_moves_begin(step, 1, &moves));
    elk_moves_add(moves, source, 0, copy);
    elk_moves_finish(step, moves);
    return ELK_OK;
}

elk_status elk_fill_output(elk_step *step, int64_t element)
{
    elk_moves *moves;
    ELK_TRY(elk_moves_begin(step, 1, &moves));
    elk_moves_set_element(moves, element);
    elk_moves_add(moves, ELK_FROM_ZERO, 0,
                  elk_box_fill(step->outputs[0], &step->outputs[0]->shape));
    elk_moves_finish(step, moves);
    return ELK_OK;
}

elk_copy elk_box_fill(const elk_tensor *to, const elk_shape *extent)
{
    elk_copy copy = {.unit = elk_dtype_size(to->dtype)};
    for (int axis = 0; axis < extent->rank; axis++)
        elk_copy_add_axis(&copy, extent->dims[axis], 0, elk_stride(to, axis));
    return copy;
}

elk_copy elk_box_copy(const elk_tensor *from, const elk_tensor *to, const elk_shape *extent)
{
    elk_copy copy = elk_box_fill(to, extent);
    for (int axis = 0; axis < extent->rank; axis++)
        copy.axes[axis].from_stride = (ptrdiff_t)elk_stride(from, axis);
    return copy;
}
