/* Checks the operands of one direction of an LSTM or an RNN. */
#include "graph/operators/recurrent/layer.h"

static bool is_integer(const elk_recurrent_layer *layer)
{
    return layer->arithmetic == ELK_ARITHMETIC_INTEGER;
}

static elk_status check_optional(const elk_step *step, uint32_t types, elk_weights *weights)
{
    if (!step->inputs[weights->input]) weights->input = 0;
    return weights->input ? elk_check_weights(step, types, weights) : ELK_OK;
}

static elk_status check_bias(const elk_step *step, const elk_recurrent_layer *layer, int input)
{
    const elk_tensor *bias = step->inputs[input];
    ELK_REQUIRE(bias, "input %d is left out, and is needed", input);
    if (bias->data) ELK_TRY(elk_expect_rank(bias, 1, 1));
    return elk_expect_type(bias, ELK_TYPE(is_integer(layer) ? ELK_INT32 : ELK_FLOAT32));
}

static elk_status check_gate(const elk_step *step, const elk_recurrent_layer *layer, elk_gate *gate)
{
    const uint32_t matrix = elk_matrix_types(layer->arithmetic);
    const uint32_t vector = ELK_TYPE(is_integer(layer) ? ELK_INT16 : ELK_FLOAT32);
    const uint32_t diagonal = is_integer(layer) ? 0 : vector;
    ELK_TRY(elk_check_matrix(step, matrix, &gate->from_input));
    ELK_TRY(elk_check_matrix(step, matrix | diagonal, &gate->from_hidden));
    if (layer->aux_input) ELK_TRY(elk_check_matrix(step, matrix, &gate->from_aux));
    ELK_TRY(check_optional(step, is_integer(layer) ? vector : vector | matrix, &gate->peephole));
    ELK_TRY(check_optional(step, vector, &gate->norm));
    return check_bias(step, layer, gate->bias);
}

elk_status elk_expect_state(const elk_step *step, int input, elk_dtype dtype)
{
    const elk_tensor *tensor = step->inputs[input];
    ELK_REQUIRE(tensor && tensor->is_variable, "input %d must be a variable", input);
    for (size_t i = 0; i < step->input_count; i++)
        ELK_REQUIRE(i == (size_t)input || step->op->inputs[i] != step->op->inputs[input],
                    "tensor '%s' is both of its states, or a state and another input",
                    tensor->name);
    return elk_expect_type(tensor, ELK_TYPE(dtype));
}

elk_status elk_check_layer(const elk_step *step, int asymmetric_field, elk_recurrent_layer *layer)
{
    const elk_gate *last = &layer->gates[ELK_GATE_OUTPUT];
    const elk_dtype dtype = step->inputs[0]->dtype;
    ELK_REQUIRE(step->inputs[last->from_hidden.input], "the output gate has no recurrent weights");
    layer->arithmetic =
        elk_choose_arithmetic(step, step->inputs[last->from_input.input], asymmetric_field);
    for (int gate = layer->first_gate; gate < ELK_GATES; gate++)
        ELK_TRY(check_gate(step, layer, &layer->gates[gate]));
    if (!step->inputs[layer->projection.input]) layer->projection.input = 0;
    if (layer->projection.input)
        ELK_TRY(elk_check_matrix(step, elk_matrix_types(layer->arithmetic), &layer->projection));
    if (!step->inputs[layer->projection_bias]) layer->projection_bias = 0;
    if (layer->projection_bias) ELK_TRY(check_bias(step, layer, layer->projection_bias));
    if (layer->cell_state)
        ELK_TRY(elk_expect_state(step, layer->cell_state, is_integer(layer) ? ELK_INT16 : dtype));
    ELK_TRY(elk_expect_state(step, layer->hidden_state, dtype));
    layer->input_zero_point = step->inputs[0]->zero_point;
    layer->hidden_zero_point = step->inputs[layer->hidden_state]->zero_point;
    return ELK_OK;
}

static elk_status expect_sizes(const elk_step *step, int input, size_t rows, size_t depth)
{
    return input ? elk_expect_sizes(step->inputs[input], rows, depth) : ELK_OK;
}

static elk_status measure_gate(const elk_step *step, const elk_recurrent_layer *layer,
                               elk_gate *gate)
{
    const elk_tensor *recurrent = step->inputs[gate->from_hidden.input];
    const size_t cells = layer->cells;
    gate->is_diagonal =
        recurrent->shape.rank == 1 && recurrent->dtype == ELK_FLOAT32 && layer->outputs == cells;
    ELK_TRY(elk_expect_sizes(recurrent, cells, gate->is_diagonal ? 0 : layer->outputs));
    if (!gate->is_diagonal)
        ELK_TRY(elk_expect_type(recurrent, elk_matrix_types(layer->arithmetic)));
    ELK_TRY(expect_sizes(step, gate->from_input.input, cells, layer->inputs));
    if (layer->aux_input)
        ELK_TRY(expect_sizes(step, gate->from_aux.input, cells, layer->aux_inputs));
    ELK_TRY(expect_sizes(step, gate->peephole.input, cells, 0));
    ELK_TRY(expect_sizes(step, gate->norm.input, cells, 0));
    return expect_sizes(step, gate->bias, cells, 0);
}

elk_status elk_measure_layer(const elk_step *step, size_t batches, elk_recurrent_layer *layer)
{
    /* The sizes come from the output gate's matrices, and the projection. */
    const elk_tensor *const *inputs = step->inputs;
    const elk_gate *last = &layer->gates[ELK_GATE_OUTPUT];
    size_t cells;
    ELK_TRY(elk_measure_matrix(inputs[last->from_input.input], &layer->cells, &layer->inputs));
    if (layer->aux_input)
        ELK_TRY(elk_measure_matrix(inputs[last->from_aux.input], &cells, &layer->aux_inputs));
    layer->outputs = layer->cells;
    if (layer->projection.input)
        ELK_TRY(elk_measure_matrix(inputs[layer->projection.input], &layer->outputs, &cells));

    for (int gate = layer->first_gate; gate < ELK_GATES; gate++)
        ELK_TRY(measure_gate(step, layer, &layer->gates[gate]));
    ELK_TRY(expect_sizes(step, layer->projection.input, layer->outputs, layer->cells));
    ELK_TRY(expect_sizes(step, layer->projection_bias, layer->outputs, 0));
    ELK_TRY(elk_expect_count(inputs[layer->hidden_state], (uint64_t)batches * layer->outputs));
    if (!layer->cell_state) return ELK_OK;
    return elk_expect_count(inputs[layer->cell_state], (uint64_t)batches * layer->cells);
}

void elk_load_hidden_states(const elk_recurrent_layer *layer, elk_time_step *now)
{
    const size_t bytes = layer->outputs * elk_layer_value_bytes(layer);
    elk_vectors_restart(&now->vectors, layer->outputs);
    for (size_t i = 0; i < now->sequences; i++)
        elk_vectors_append(&now->vectors, (const uint8_t *)now->hidden_states + i * bytes,
                           layer->hidden_zero_point);
}
