/* RNN, UNIDIRECTIONAL_SEQUENCE_RNN and BIDIRECTIONAL_SEQUENCE_RNN: their inputs and options. */
#include "graph/operators/recurrent/recurrent.h"
#include "graph/operators/recurrent/sequence.h"

enum { CELL_FIELD_ACTIVATION, CELL_FIELD_ASYMMETRIC };
enum { FIELD_TIME_MAJOR, FIELD_ACTIVATION, SEQUENCE_FIELD_ASYMMETRIC };
enum { BOTH_FIELD_MERGES = 2, BOTH_FIELD_ASYMMETRIC };

/* A direction's inputs, counted from its first. */
enum { WEIGHTS, RECURRENT_WEIGHTS, BIAS, STATE, DIRECTION_INPUTS };

enum {
    INPUTS = 1 + DIRECTION_INPUTS,
    BOTH_AUX_INPUT = 1 + ELK_DIRECTIONS * DIRECTION_INPUTS,
    BOTH_AUX_WEIGHTS,
    BOTH_INPUTS = BOTH_AUX_WEIGHTS + ELK_DIRECTIONS,
};

static elk_status create_layers(elk_step *step, int activation_field, int asymmetric_field,
                                elk_sequence *sequence)
{
    for (int i = 0; i < sequence->directions; i++) {
        const int first = 1 + i * DIRECTION_INPUTS;
        elk_recurrent_layer *layer = &sequence->layers[i];
        layer->first_gate = ELK_GATE_OUTPUT;
        layer->hidden_state = first + STATE;
        layer->gates[ELK_GATE_OUTPUT] = (elk_gate){.from_input.input = first + WEIGHTS,
                                                   .from_aux.input = BOTH_AUX_WEIGHTS + i,
                                                   .from_hidden.input = first + RECURRENT_WEIGHTS,
                                                   .bias = first + BIAS};
    }
    if (sequence->directions == ELK_DIRECTIONS)
        ELK_TRY(elk_connect_aux_input(step, BOTH_AUX_INPUT, sequence));
    const elk_cell_options options = {
        .activation = elk_table_int8(step->options, activation_field, ELK_ACTIVATION_NONE)};
    return elk_create_sequence(step, &options, asymmetric_field, sequence);
}

static elk_status create_rnn(elk_step *step)
{
    elk_sequence sequence = {.directions = 1, .is_one_step = true};
    return create_layers(step, CELL_FIELD_ACTIVATION, CELL_FIELD_ASYMMETRIC, &sequence);
}

static elk_status create_sequence_rnn(elk_step *step)
{
    elk_sequence sequence = {
        .directions = 1, .is_time_major = elk_table_bool(step->options, FIELD_TIME_MAJOR, false)};
    return create_layers(step, FIELD_ACTIVATION, SEQUENCE_FIELD_ASYMMETRIC, &sequence);
}

static elk_status create_bidirectional_rnn(elk_step *step)
{
    elk_sequence sequence = {
        .directions = ELK_DIRECTIONS,
        .is_time_major = elk_table_bool(step->options, FIELD_TIME_MAJOR, false),
        .merges_outputs = elk_table_bool(step->options, BOTH_FIELD_MERGES, false)};
    return create_layers(step, FIELD_ACTIVATION, BOTH_FIELD_ASYMMETRIC, &sequence);
}

const elk_operator_definition elk_rnn_operator = {
    .code = ELK_OP_RNN,
    .create = create_rnn,
    .reshape = elk_reshape_sequence,
    .min_inputs = INPUTS,
    .types = ELK_TYPE(ELK_FLOAT32),
    .note = "its state fixes the batch size",
    .accepts_empty = true,
};

const elk_operator_definition elk_sequence_rnn_operator = {
    .code = ELK_OP_UNIDIRECTIONAL_SEQUENCE_RNN,
    .create = create_sequence_rnn,
    .reshape = elk_reshape_sequence,
    .min_inputs = INPUTS,
    .types = ELK_TYPE(ELK_FLOAT32),
    .note = "its state fixes the batch size",
    .accepts_empty = true,
};

const elk_operator_definition elk_bidirectional_rnn_operator = {
    .code = ELK_OP_BIDIRECTIONAL_SEQUENCE_RNN,
    .create = create_bidirectional_rnn,
    .reshape = elk_reshape_sequence,
    .min_inputs = BOTH_AUX_INPUT,
    .max_inputs = BOTH_INPUTS,
    .max_outputs = ELK_DIRECTIONS,
    .types = ELK_TYPE(ELK_FLOAT32),
    .note = "its states fix the batch size",
    .accepts_empty = true,
};
