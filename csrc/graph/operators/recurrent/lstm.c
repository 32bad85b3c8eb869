/* LSTM, UNIDIRECTIONAL_SEQUENCE_LSTM and BIDIRECTIONAL_SEQUENCE_LSTM: their inputs and options. */
#include "graph/operators/recurrent/recurrent.h"
#include "graph/operators/recurrent/sequence.h"

/* Every LSTM has the first three options. */
enum { FIELD_ACTIVATION, FIELD_CELL_CLIP, FIELD_PROJECTION_CLIP };
enum { CELL_FIELD_KERNEL = 3, CELL_FIELD_ASYMMETRIC };
enum { SEQUENCE_FIELD_TIME_MAJOR = 3, SEQUENCE_FIELD_ASYMMETRIC };
enum { BOTH_FIELD_MERGES = 3, BOTH_FIELD_TIME_MAJOR, BOTH_FIELD_ASYMMETRIC };

enum { KERNEL_FULL, KERNEL_BASIC };

/* A direction's weights, counted from its first. A plural has one for each gate, but the cell gate
 * has no peephole. */
enum {
    WEIGHTS = 0,
    RECURRENT_WEIGHTS = 4,
    PEEPHOLES = 8,
    BIASES = 11,
    PROJECTION = 15,
    PROJECTION_BIAS,
    DIRECTION_WEIGHTS,
};

/* The inputs after the weights, with one direction and with both. */
enum { STATES = 1 + DIRECTION_WEIGHTS, NORMS = STATES + 2, INPUTS = NORMS + ELK_GATES };
enum {
    BOTH_STATES = 1 + ELK_DIRECTIONS * DIRECTION_WEIGHTS,
    BOTH_AUX_INPUT = BOTH_STATES + 2 * ELK_DIRECTIONS,
    BOTH_AUX_WEIGHTS,
    BOTH_INPUTS = BOTH_AUX_WEIGHTS + ELK_DIRECTIONS * ELK_GATES,
};

static void number_operands(const elk_step *step, int first, int states, elk_recurrent_layer *layer)
{
    layer->first_gate = step->inputs[first + WEIGHTS] ? ELK_GATE_INPUT : ELK_GATE_FORGET;
    for (int index = 0; index < ELK_GATES; index++) {
        elk_gate *gate = &layer->gates[index];
        gate->from_input.input = first + WEIGHTS + index;
        gate->from_hidden.input = first + RECURRENT_WEIGHTS + index;
        gate->bias = first + BIASES + index;
        if (index != ELK_GATE_CELL)
            gate->peephole.input = first + PEEPHOLES + index - (index > ELK_GATE_CELL);
    }
    layer->projection.input = first + PROJECTION;
    layer->projection_bias = first + PROJECTION_BIAS;
    layer->hidden_state = states;
    layer->cell_state = states + 1;
}

static elk_status create_layers(elk_step *step, int asymmetric_field, elk_sequence *sequence)
{
    const elk_cell_options options = {
        .activation = elk_table_int8(step->options, FIELD_ACTIVATION, ELK_ACTIVATION_NONE),
        .cell_clip = elk_table_float(step->options, FIELD_CELL_CLIP, 0),
        .projection_clip = elk_table_float(step->options, FIELD_PROJECTION_CLIP, 0)};
    return elk_create_sequence(step, &options, asymmetric_field, sequence);
}

static elk_status create_forward(elk_step *step, int asymmetric_field, elk_sequence *sequence)
{
    elk_recurrent_layer *layer = &sequence->layers[ELK_FORWARD];
    sequence->directions = 1;
    number_operands(step, 1, STATES, layer);
    for (int gate = 0; gate < ELK_GATES; gate++) layer->gates[gate].norm.input = NORMS + gate;
    return create_layers(step, asymmetric_field, sequence);
}

static int kernel_of(const elk_step *step)
{
    return elk_table_int8(step->options, CELL_FIELD_KERNEL, KERNEL_FULL);
}

static elk_status create_lstm(elk_step *step)
{
    const int kernel = kernel_of(step);
    if (kernel == KERNEL_BASIC) return elk_create_basic_lstm(step);
    ELK_SUPPORT(kernel == KERNEL_FULL, "its kernel is number %d, and must be FULL or BASIC",
                kernel);
    ELK_TRY(elk_expect_type(step->inputs[0], ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(ELK_INT8)));
    elk_sequence sequence = {.is_one_step = true};
    return create_forward(step, CELL_FIELD_ASYMMETRIC, &sequence);
}

static elk_status reshape_lstm(elk_step *step)
{
    return kernel_of(step) == KERNEL_BASIC ? elk_reshape_basic_lstm(step)
                                           : elk_reshape_sequence(step);
}

static elk_status create_sequence_lstm(elk_step *step)
{
    elk_sequence sequence = {.is_time_major =
                                 elk_table_bool(step->options, SEQUENCE_FIELD_TIME_MAJOR, false)};
    return create_forward(step, SEQUENCE_FIELD_ASYMMETRIC, &sequence);
}

static elk_status create_bidirectional_lstm(elk_step *step)
{
    elk_sequence sequence = {
        .directions = ELK_DIRECTIONS,
        .is_time_major = elk_table_bool(step->options, BOTH_FIELD_TIME_MAJOR, true),
        .merges_outputs = elk_table_bool(step->options, BOTH_FIELD_MERGES, false)};
    for (int i = 0; i < ELK_DIRECTIONS; i++) {
        elk_recurrent_layer *layer = &sequence.layers[i];
        number_operands(step, 1 + i * DIRECTION_WEIGHTS, BOTH_STATES + 2 * i, layer);
        for (int gate = 0; gate < ELK_GATES; gate++)
            layer->gates[gate].from_aux.input = BOTH_AUX_WEIGHTS + i * ELK_GATES + gate;
    }
    ELK_TRY(elk_connect_aux_input(step, BOTH_AUX_INPUT, &sequence));
    return create_layers(step, BOTH_FIELD_ASYMMETRIC, &sequence);
}

const elk_operator_definition elk_lstm_operator = {
    .code = ELK_OP_LSTM,
    .create = create_lstm,
    .reshape = reshape_lstm,
    .min_inputs = 1,
    .max_inputs = INPUTS,
    .max_outputs = 4,
    .types = ELK_TYPE(ELK_FLOAT32) | ELK_TYPES_8_BIT,
    .note = "the full kernel in int8 or float32, and the basic one in uint8 or float32",
    .accepts_empty = true,
};

const elk_operator_definition elk_sequence_lstm_operator = {
    .code = ELK_OP_UNIDIRECTIONAL_SEQUENCE_LSTM,
    .create = create_sequence_lstm,
    .reshape = elk_reshape_sequence,
    .min_inputs = 1,
    .max_inputs = INPUTS,
    .types = ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(ELK_INT8),
    .note = "its states fix the batch size",
    .accepts_empty = true,
};

const elk_operator_definition elk_bidirectional_lstm_operator = {
    .code = ELK_OP_BIDIRECTIONAL_SEQUENCE_LSTM,
    .create = create_bidirectional_lstm,
    .reshape = elk_reshape_sequence,
    .min_inputs = 1,
    .max_inputs = BOTH_INPUTS,
    .max_outputs = ELK_DIRECTIONS,
    .types = ELK_TYPE(ELK_FLOAT32),
    .note = "its states fix the batch size",
    .accepts_empty = true,
};
