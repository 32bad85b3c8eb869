/* UNIDIRECTIONAL_SEQUENCE_LSTM: its operands, and the walk through time. */
#include "graph/operators/recurrent/lstm.h"

#include <string.h>

#include "graph/operators/families.h"
#include "kernels/kernels.h"

enum {
    FIELD_ACTIVATION,
    FIELD_CELL_CLIP,
    FIELD_PROJECTION_CLIP,
    FIELD_TIME_MAJOR,
    FIELD_DIAGONAL_RECURRENCE = 5,
};

/* Inputs. A plural has one for each gate, except that the cell gate has no peephole. */
enum {
    WEIGHTS = 1,
    RECURRENT_WEIGHTS = 5,
    PEEPHOLES = 9,
    BIASES = 12,
    PROJECTION = 16,
    PROJECTION_BIAS = 17,
    HIDDEN_STATE = 18,
    CELL_STATE = 19,
    NORMS = 20,
};

typedef struct lstm {
    elk_lstm_cell cell;
    size_t batches, times;
    size_t batch_stride, time_stride; /* in rows of the input and of the output */
    size_t value_bytes, cell_bytes;
} lstm;

static elk_status run_lstm(const elk_run *run)
{
    const lstm *plan = run->parameters;
    const elk_lstm_cell *cell = &plan->cell;
    const size_t output_bytes = cell->outputs * plan->value_bytes;
    elk_lstm_frame frame = {.scratch = run->shared_scratch, .kernels = &run->kernels->elementwise};
    for (size_t batch = 0; batch < plan->batches; batch++) {
        frame.hidden_state = (uint8_t *)elk_run_variable(run, HIDDEN_STATE) + batch * output_bytes;
        frame.cell_state =
            (uint8_t *)elk_run_variable(run, CELL_STATE) + batch * cell->cells * plan->cell_bytes;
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

/* The type that a tensor has in an int8 LSTM, as it is in this one. */
static uint32_t type_for(const elk_step *step, elk_dtype integer_type)
{
    return ELK_TYPE(step->inputs[0]->dtype == ELK_FLOAT32 ? ELK_FLOAT32 : integer_type);
}

/* A matrix, or a vector if `columns` is 0. `*out_tensor` is NULL if an optional one is left out. */
static elk_status take_constant(const elk_step *step, int index, bool required,
                                elk_dtype integer_type, size_t rows, size_t columns,
                                const elk_tensor **out_tensor)
{
    const elk_tensor *tensor = *out_tensor = step->inputs[index];
    ELK_REQUIRE(tensor || !required, "input %d is left out, and is needed", index);
    if (!tensor) return ELK_OK;
    const elk_shape wanted = {columns ? 2 : 1, {(int32_t)rows, (int32_t)columns}};
    ELK_REQUIRE(elk_shape_equal(&tensor->shape, &wanted),
                "tensor '%s' has the shape %s, and must have %s", tensor->name,
                elk_shape_text(&tensor->shape).text, elk_shape_text(&wanted).text);
    const uint32_t widened = step->inputs[0]->dtype == ELK_FLOAT32 ? ELK_TYPE(ELK_INT8) : 0;
    ELK_TRY(elk_expect_type(tensor, type_for(step, integer_type) | widened));
    return elk_expect_constant(tensor);
}

static elk_status take_gate(const elk_step *step, const elk_lstm_cell *cell, int index,
                            elk_lstm_gate *gate)
{
    const size_t cells = cell->cells;
    ELK_TRY(
        take_constant(step, WEIGHTS + index, true, ELK_INT8, cells, cell->inputs, &gate->weights));
    ELK_TRY(take_constant(step, RECURRENT_WEIGHTS + index, true, ELK_INT8, cells, cell->outputs,
                          &gate->recurrent_weights));
    ELK_TRY(take_constant(step, BIASES + index, true, ELK_INT32, cells, 0, &gate->bias));
    ELK_TRY(take_constant(step, NORMS + index, false, ELK_INT16, cells, 0, &gate->norm));
    if (index == ELK_GATE_CELL) return ELK_OK;
    return take_constant(step, PEEPHOLES + index - (index > ELK_GATE_CELL), false, ELK_INT16, cells,
                         0, &gate->peephole);
}

static elk_status take_state(const elk_step *step, int index, elk_dtype integer_type, size_t count,
                             const elk_tensor **out_tensor)
{
    const elk_tensor *tensor = *out_tensor = step->inputs[index];
    ELK_REQUIRE(tensor && tensor->is_variable, "input %d must be a variable", index);
    ELK_REQUIRE(tensor->count == count, "tensor '%s' has %zu values, and must have %zu",
                tensor->name, tensor->count, count);
    return elk_expect_type(tensor, type_for(step, integer_type));
}

static elk_status take_operands(const elk_step *step, const lstm *plan, elk_lstm_operands *out)
{
    const elk_lstm_cell *cell = &plan->cell;
    *out = (elk_lstm_operands){
        .input = step->inputs[0],
        .activation = elk_table_int8(step->options, FIELD_ACTIVATION, ELK_ACTIVATION_NONE),
        .cell_clip = elk_table_float(step->options, FIELD_CELL_CLIP, 0),
        .projection_clip = elk_table_float(step->options, FIELD_PROJECTION_CLIP, 0)};
    ELK_REQUIRE(out->cell_clip >= 0 && out->projection_clip >= 0,
                "the clipping limits are %g and %g, and must not be negative",
                (double)out->cell_clip, (double)out->projection_clip);
    for (int gate = cell->first_gate; gate < ELK_GATES; gate++)
        ELK_TRY(take_gate(step, cell, gate, &out->gates[gate]));
    ELK_TRY(take_constant(step, PROJECTION, cell->outputs != cell->cells, ELK_INT8, cell->outputs,
                          cell->cells, &out->projection));
    ELK_TRY(take_constant(step, PROJECTION_BIAS, false, ELK_INT32, cell->outputs, 0,
                          &out->projection_bias));
    ELK_TRY(take_state(step, HIDDEN_STATE, ELK_INT8, plan->batches * cell->outputs,
                       &out->hidden_state));
    ELK_TRY(take_state(step, CELL_STATE, ELK_INT16, plan->batches * cell->cells, &out->cell_state));
    ELK_REQUIRE(step->op->inputs[HIDDEN_STATE] != step->op->inputs[CELL_STATE],
                "tensor '%s' is both of its states", out->cell_state->name);
    return ELK_OK;
}

static elk_status measure(const elk_step *step, lstm *plan)
{
    const elk_tensor *input = step->inputs[0];
    const elk_tensor *recurrent = step->inputs[RECURRENT_WEIGHTS + ELK_GATE_OUTPUT];
    ELK_REQUIRE(recurrent, "the output gate has no recurrent weights");
    ELK_SUPPORT(!elk_table_bool(step->options, FIELD_DIAGONAL_RECURRENCE, false),
                "diagonal recurrent weights are not supported");
    ELK_TRY(elk_expect_rank(input, 3, 3));
    ELK_TRY(elk_expect_rank(recurrent, 2, 2));
    const bool time_major = elk_table_bool(step->options, FIELD_TIME_MAJOR, false);
    const int32_t *dims = input->shape.dims;
    *plan = (lstm){.cell = {.inputs = (size_t)dims[2],
                            .cells = (size_t)recurrent->shape.dims[0],
                            .outputs = (size_t)recurrent->shape.dims[1],
                            .first_gate = step->inputs[WEIGHTS] ? ELK_GATE_INPUT : ELK_GATE_FORGET},
                   .batches = (size_t)dims[time_major],
                   .times = (size_t)dims[!time_major],
                   .batch_stride = time_major ? 1 : (size_t)dims[1],
                   .time_stride = time_major ? (size_t)dims[1] : 1,
                   .value_bytes = elk_dtype_size(input->dtype),
                   .cell_bytes = input->dtype == ELK_FLOAT32 ? sizeof(float) : sizeof(int16_t)};
    return ELK_OK;
}

static elk_status reshape_lstm(elk_step *step)
{
    lstm plan;
    elk_lstm_operands operands;
    ELK_TRY(measure(step, &plan));
    ELK_TRY(take_operands(step, &plan, &operands));
    elk_lstm_cell *cell = &plan.cell;
    elk_shape shape = operands.input->shape;
    shape.dims[2] = (int32_t)cell->outputs;
    ELK_TRY(elk_step_output(step, 0, operands.input->dtype, &shape));
    ELK_TRY(operands.input->dtype == ELK_FLOAT32 ? elk_prepare_float_cell(step, &operands, cell)
                                                 : elk_prepare_integer_cell(step, &operands, cell));
    const size_t weights_per_cell =
        (size_t)(ELK_GATES - cell->first_gate) * (cell->inputs + cell->outputs) +
        (operands.projection ? cell->outputs : 0);
    step->multiply_adds = (uint64_t)plan.batches * plan.times * cell->cells * weights_per_cell;
    step->shared_scratch_bytes =
        (cell->inputs + cell->outputs + ELK_GATES * cell->cells) * sizeof(int32_t);
    return elk_step_finish(step, run_lstm, &plan, sizeof plan);
}

static const elk_operator_definition lstm_operator = {
    .code = ELK_OP_UNIDIRECTIONAL_SEQUENCE_LSTM,
    .reshape = reshape_lstm,
    .min_inputs = 1,
    .max_inputs = 24,
    .types = ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(ELK_INT8),
    .note = "constant weights",
};

const elk_operator_definition *const elk_recurrent_operators[] = {
    &lstm_operator,
    NULL,
};
