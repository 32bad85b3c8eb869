/* UNIDIRECTIONAL_SEQUENCE_LSTM: checks its operands, and runs its cell for each time step. */
#include <string.h>

#include "graph/operators/families.h"
#include "graph/operators/recurrent/lstm_cell.h"
#include "graph/operators/weights.h"
#include "kernels/kernels.h"

enum {
    FIELD_ACTIVATION,
    FIELD_CELL_CLIP,
    FIELD_PROJECTION_CLIP,
    FIELD_TIME_MAJOR,
    FIELD_DIAGONAL_RECURRENCE = 5,
};

/* An int8 operand of a float32 LSTM. */
typedef struct widened {
    const float *reals;
    elk_widening each_run; /* if there are no `reals` yet; else its count is 0 */
} widened;

typedef struct lstm {
    elk_lstm_cell cell;
    uint32_t weights; /* the inputs that the cell reads as weights or biases */
    widened widened[ELK_LSTM_INPUTS];

    /* Set by `reshape`. */
    size_t batches, times;
    size_t batch_stride, time_stride; /* in rows of the input and of the output */
    size_t value_bytes, cell_bytes;
    size_t cell_scratch_bytes; /* followed by the operands that are widened on each run */
} lstm;

static void find_operands(const elk_run *run, elk_lstm_frame *frame)
{
    const lstm *plan = run->parameters;
    float *reals = (float *)((uint8_t *)run->shared_scratch + plan->cell_scratch_bytes);
    for (int i = 0; i < ELK_LSTM_INPUTS; i++) {
        if (!(plan->weights & ELK_INPUT(i))) continue;
        const widened *operand = &plan->widened[i];
        frame->operands[i] = operand->reals ? operand->reals : run->inputs[i];
        if (operand->each_run.count == 0) continue;
        elk_widen_weights(&operand->each_run, run->inputs[i], reals);
        frame->operands[i] = reals;
        reals += operand->each_run.count;
    }
}

static elk_status run_lstm(const elk_run *run)
{
    const lstm *plan = run->parameters;
    const elk_lstm_cell *cell = &plan->cell;
    const size_t output_bytes = cell->outputs * plan->value_bytes;
    uint8_t *hidden_states = elk_run_variable(run, ELK_LSTM_HIDDEN_STATE);
    uint8_t *cell_states = elk_run_variable(run, ELK_LSTM_CELL_STATE);
    elk_lstm_frame frame = {.scratch = run->shared_scratch, .kernels = &run->kernels->elementwise};
    find_operands(run, &frame);
    for (size_t batch = 0; batch < plan->batches; batch++) {
        frame.hidden_state = hidden_states + batch * output_bytes;
        frame.cell_state = cell_states + batch * cell->cells * plan->cell_bytes;
        for (size_t time = 0; time < plan->times; time++) {
            const size_t row = batch * plan->batch_stride + time * plan->time_stride;
            frame.input = (const uint8_t *)run->inputs[0] + row * cell->inputs * plan->value_bytes;
            cell->advance(cell, &frame);
            memcpy((uint8_t *)run->outputs[0] + row * output_bytes, frame.hidden_state,
                   output_bytes);
        }
    }
    return ELK_OK;
}

static bool is_real(const elk_step *step)
{
    return step->inputs[0]->dtype == ELK_FLOAT32;
}

/* What one input must be. */
typedef struct operand {
    int index;
    bool is_required;
    elk_dtype integer_type; /* its type in an int8 LSTM */
    elk_shape shape;        /* once the cell has its sizes */
} operand;

/* Lists the weights and biases, and returns how many. */
static size_t list_operands(const elk_lstm_cell *cell, operand *list)
{
    const int32_t cells = (int32_t)cell->cells, outputs = (int32_t)cell->outputs;
    operand *next = list;
    for (int gate = cell->first_gate; gate < ELK_GATES; gate++) {
        *next++ =
            (operand){ELK_LSTM_WEIGHTS + gate, true, ELK_INT8, {2, {cells, (int32_t)cell->inputs}}};
        *next++ =
            (operand){ELK_LSTM_RECURRENT_WEIGHTS + gate, true, ELK_INT8, {2, {cells, outputs}}};
        *next++ = (operand){ELK_LSTM_BIASES + gate, true, ELK_INT32, {1, {cells}}};
        *next++ = (operand){ELK_LSTM_NORMS + gate, false, ELK_INT16, {1, {cells}}};
        if (gate != ELK_GATE_CELL)
            *next++ = (operand){elk_lstm_peephole(gate), false, ELK_INT16, {1, {cells}}};
    }
    *next++ = (operand){ELK_LSTM_PROJECTION, outputs != cells, ELK_INT8, {2, {outputs, cells}}};
    *next++ = (operand){ELK_LSTM_PROJECTION_BIAS, false, ELK_INT32, {1, {outputs}}};
    return (size_t)(next - list);
}

/* Checks the shape too if the cell has its sizes. */
static elk_status expect_operand(const elk_step *step, const operand *wanted, bool has_sizes)
{
    const elk_tensor *tensor = step->inputs[wanted->index];
    ELK_REQUIRE(tensor || !wanted->is_required, "input %d is left out, and is needed",
                wanted->index);
    if (!tensor) return ELK_OK;
    ELK_REQUIRE(!has_sizes || elk_shape_equal(&tensor->shape, &wanted->shape),
                "tensor '%s' has the shape %s, and must have %s", tensor->name,
                elk_shape_text(&tensor->shape).text, elk_shape_text(&wanted->shape).text);
    return elk_expect_type(tensor, is_real(step) ? ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(ELK_INT8)
                                                 : ELK_TYPE(wanted->integer_type));
}

static elk_status expect_state(const elk_step *step, int index, elk_dtype integer_type)
{
    const elk_tensor *tensor = step->inputs[index];
    ELK_REQUIRE(tensor && tensor->is_variable, "input %d must be a variable", index);
    return elk_expect_type(tensor, ELK_TYPE(is_real(step) ? ELK_FLOAT32 : integer_type));
}

/* The sizes come from the output gate's two matrices. */
static elk_status measure_cell(const elk_step *step, elk_lstm_cell *cell)
{
    const elk_tensor *weights = step->inputs[ELK_LSTM_WEIGHTS + ELK_GATE_OUTPUT];
    const elk_tensor *recurrent = step->inputs[ELK_LSTM_RECURRENT_WEIGHTS + ELK_GATE_OUTPUT];
    ELK_TRY(elk_expect_rank(weights, 2, 2));
    ELK_TRY(elk_expect_rank(recurrent, 2, 2));
    ELK_REQUIRE(weights->count > 0 && recurrent->count > 0, "its weights have no elements");
    cell->inputs = (size_t)weights->shape.dims[1];
    cell->cells = (size_t)recurrent->shape.dims[0];
    cell->outputs = (size_t)recurrent->shape.dims[1];
    return ELK_OK;
}

static elk_status widen_constant(elk_step *step, int index, widened *out)
{
    const elk_tensor *tensor = step->inputs[index];
    ELK_TRY(elk_expect_scale(tensor));
    if (!tensor->data) return ELK_OK;
    const elk_widening widening = elk_widening_of(tensor);
    const uint64_t key[] = {ELK_SHARED_REALS, tensor->constant_id, widening.count,
                            widening.run_length};
    ELK_SUPPORT(tensor->count <= ELK_MAX_GRAPH_BYTES / sizeof(float),
                "tensor '%s' would take more than the limit of %zu bytes as float32", tensor->name,
                ELK_MAX_GRAPH_BYTES);
    bool is_new;
    float *reals = elk_share_weights(step, tensor, key, ELK_COUNT_OF(key),
                                     tensor->count * sizeof *reals, &is_new);
    if (!reals) return elk_out_of_memory();
    if (is_new) elk_widen_weights(&widening, tensor->data, reals);
    out->reals = reals;
    step->packed_inputs |= ELK_INPUT(index);
    return ELK_OK;
}

static bool is_widened(const elk_step *step, int index)
{
    return is_real(step) && step->inputs[index]->dtype == ELK_INT8;
}

static elk_status create_operands(elk_step *step, lstm *plan)
{
    const elk_tensor *weights = step->inputs[ELK_LSTM_WEIGHTS + ELK_GATE_OUTPUT];
    const elk_tensor *recurrent = step->inputs[ELK_LSTM_RECURRENT_WEIGHTS + ELK_GATE_OUTPUT];
    ELK_REQUIRE(recurrent, "the output gate has no recurrent weights");
    const bool has_sizes = weights && weights->data && recurrent->data;
    if (has_sizes) ELK_TRY(measure_cell(step, &plan->cell));
    operand list[ELK_LSTM_INPUTS];
    for (size_t i = 0, count = list_operands(&plan->cell, list); i < count; i++) {
        const int index = list[i].index;
        const elk_tensor *tensor = step->inputs[index];
        ELK_TRY(expect_operand(step, &list[i], has_sizes && tensor && tensor->data));
        if (!tensor) continue;
        plan->weights |= ELK_INPUT(index);
        if (is_widened(step, index)) ELK_TRY(widen_constant(step, index, &plan->widened[index]));
    }
    ELK_TRY(expect_state(step, ELK_LSTM_HIDDEN_STATE, ELK_INT8));
    ELK_TRY(expect_state(step, ELK_LSTM_CELL_STATE, ELK_INT16));
    ELK_REQUIRE(step->op->inputs[ELK_LSTM_HIDDEN_STATE] != step->op->inputs[ELK_LSTM_CELL_STATE],
                "tensor '%s' is both of its states", step->inputs[ELK_LSTM_CELL_STATE]->name);
    return ELK_OK;
}

static elk_status create_lstm(elk_step *step)
{
    const elk_lstm_options options = {
        .activation = elk_table_int8(step->options, FIELD_ACTIVATION, ELK_ACTIVATION_NONE),
        .cell_clip = elk_table_float(step->options, FIELD_CELL_CLIP, 0),
        .projection_clip = elk_table_float(step->options, FIELD_PROJECTION_CLIP, 0)};
    ELK_SUPPORT(!elk_table_bool(step->options, FIELD_DIAGONAL_RECURRENCE, false),
                "diagonal recurrent weights are not supported");
    ELK_REQUIRE(options.cell_clip >= 0 && options.projection_clip >= 0,
                "the clipping limits are %g and %g, and must not be negative",
                (double)options.cell_clip, (double)options.projection_clip);
    lstm plan = {.cell.first_gate =
                     step->inputs[ELK_LSTM_WEIGHTS] ? ELK_GATE_INPUT : ELK_GATE_FORGET};
    ELK_TRY(create_operands(step, &plan));
    ELK_TRY(elk_expect_type_kept(step, 0));
    ELK_TRY(is_real(step) ? elk_create_float_cell(step, &options, &plan.cell)
                          : elk_create_integer_cell(step, &options, &plan.cell));
    return elk_step_keep(step, &plan, sizeof plan);
}

/* For an operand that was no constant in `create`: widens it now if it has values, or else makes
 * room for each run to. */
static elk_status widen_later(elk_step *step, int index, widened *out)
{
    const elk_tensor *tensor = step->inputs[index];
    const elk_widening widening = elk_widening_of(tensor);
    if (!tensor->data) {
        ELK_SUPPORT(step->shared_scratch_bytes + (uint64_t)tensor->count * sizeof(float) <=
                        ELK_MAX_GRAPH_BYTES,
                    "its weights would take more than the limit of %zu bytes as float32",
                    ELK_MAX_GRAPH_BYTES);
        out->each_run = widening;
        step->shared_scratch_bytes += tensor->count * sizeof(float);
        return ELK_OK;
    }
    float *reals = elk_step_allocate(step, tensor->count, sizeof *reals);
    if (!reals) return elk_out_of_memory();
    elk_widen_weights(&widening, tensor->data, reals);
    out->reals = reals;
    step->packed_inputs |= ELK_INPUT(index);
    return ELK_OK;
}

static elk_status measure_sequences(elk_step *step, lstm *plan)
{
    const elk_tensor *input = step->inputs[0];
    const elk_lstm_cell *cell = &plan->cell;
    ELK_TRY(elk_expect_rank(input, 3, 3));
    elk_shape shape = input->shape;
    ELK_REQUIRE((size_t)shape.dims[2] == cell->inputs,
                "its input has the shape %s, but its weights take %zu values a step",
                elk_shape_text(&shape).text, cell->inputs);
    const bool time_major = elk_table_bool(step->options, FIELD_TIME_MAJOR, false);
    plan->batches = (size_t)shape.dims[time_major];
    plan->times = (size_t)shape.dims[!time_major];
    plan->batch_stride = time_major ? 1 : plan->times;
    plan->time_stride = time_major ? plan->batches : 1;
    plan->value_bytes = elk_dtype_size(input->dtype);
    plan->cell_bytes = is_real(step) ? sizeof(float) : sizeof(int16_t);
    ELK_TRY(elk_expect_count(step->inputs[ELK_LSTM_HIDDEN_STATE],
                             (uint64_t)plan->batches * cell->outputs));
    ELK_TRY(
        elk_expect_count(step->inputs[ELK_LSTM_CELL_STATE], (uint64_t)plan->batches * cell->cells));
    shape.dims[2] = (int32_t)cell->outputs;
    return elk_step_output(step, 0, input->dtype, &shape);
}

static elk_status reshape_lstm(elk_step *step)
{
    lstm plan = *(const lstm *)step->created;
    elk_lstm_cell *cell = &plan.cell;
    ELK_TRY(measure_cell(step, cell));
    step->shared_scratch_bytes = plan.cell_scratch_bytes =
        (cell->inputs + cell->outputs + ELK_GATES * cell->cells) * sizeof(int32_t);
    operand list[ELK_LSTM_INPUTS];
    for (size_t i = 0, count = list_operands(cell, list); i < count; i++) {
        const int index = list[i].index;
        ELK_TRY(expect_operand(step, &list[i], true));
        if (step->inputs[index] && is_widened(step, index) && !plan.widened[index].reals)
            ELK_TRY(widen_later(step, index, &plan.widened[index]));
    }
    ELK_TRY(measure_sequences(step, &plan));
    const size_t weights_per_cell =
        (size_t)(ELK_GATES - cell->first_gate) * (cell->inputs + cell->outputs) +
        (step->inputs[ELK_LSTM_PROJECTION] ? cell->outputs : 0);
    step->multiply_adds = (uint64_t)plan.batches * plan.times * cell->cells * weights_per_cell;
    return elk_step_finish(step, run_lstm, &plan, sizeof plan);
}

static const elk_operator_definition lstm_operator = {
    .code = ELK_OP_UNIDIRECTIONAL_SEQUENCE_LSTM,
    .create = create_lstm,
    .reshape = reshape_lstm,
    .min_inputs = 1,
    .max_inputs = ELK_LSTM_INPUTS,
    .types = ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(ELK_INT8),
    .note = "its states fix the batch size",
    .accepts_empty = true,
};

const elk_operator_definition *const elk_recurrent_operators[] = {
    &lstm_operator,
    NULL,
};
