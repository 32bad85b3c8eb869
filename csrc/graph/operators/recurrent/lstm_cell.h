/* The operands of UNIDIRECTIONAL_SEQUENCE_LSTM, and its cell in float32 and in int8. */
#ifndef ELK_GRAPH_OPERATORS_RECURRENT_LSTM_CELL_H
#define ELK_GRAPH_OPERATORS_RECURRENT_LSTM_CELL_H

#include "graph/operators/numbers.h"

enum { ELK_GATE_INPUT, ELK_GATE_FORGET, ELK_GATE_CELL, ELK_GATE_OUTPUT, ELK_GATES };

/* The numbers of the inputs. A plural has one for each gate, but the cell gate has no peephole. */
enum {
    ELK_LSTM_WEIGHTS = 1,
    ELK_LSTM_RECURRENT_WEIGHTS = 5,
    ELK_LSTM_PEEPHOLES = 9,
    ELK_LSTM_BIASES = 12,
    ELK_LSTM_PROJECTION = 16,
    ELK_LSTM_PROJECTION_BIAS = 17,
    ELK_LSTM_HIDDEN_STATE = 18,
    ELK_LSTM_CELL_STATE = 19,
    ELK_LSTM_NORMS = 20,
    ELK_LSTM_INPUTS = 24,
};

/* For any gate but the cell gate. */
static inline int elk_lstm_peephole(int gate)
{
    return ELK_LSTM_PEEPHOLES + gate - (gate > ELK_GATE_CELL);
}

typedef struct elk_lstm_options {
    int activation;
    float cell_clip, projection_clip; /* 0 for none */
} elk_lstm_options;

/* The arrays of one time step of one sequence. The states are updated. */
typedef struct elk_lstm_frame {
    const void *input;
    void *hidden_state, *cell_state;
    void *scratch; /* four bytes for each input, each output, and each cell of each gate */
    const elk_elementwise_kernels *kernels;

    /* The weights and biases by their input's number, in the cell's types. NULL if left out. */
    const void *operands[ELK_LSTM_INPUTS];
} elk_lstm_frame;

static inline const void *elk_lstm_peephole_weights(const elk_lstm_frame *frame, int gate)
{
    return gate == ELK_GATE_CELL ? NULL : frame->operands[elk_lstm_peephole(gate)];
}

typedef struct elk_lstm_cell {
    size_t inputs, cells, outputs; /* set by `reshape` */

    /* ELK_GATE_FORGET if there is no input gate; one minus the forget gate then takes its place. */
    int first_gate;

    /* Set by the two functions below. */
    void (*advance)(const struct elk_lstm_cell *cell, const elk_lstm_frame *frame);
    const void *constants;
} elk_lstm_cell;

/* For `create`, once the operands' presence and types are checked. */
elk_status elk_create_float_cell(elk_step *step, const elk_lstm_options *options,
                                 elk_lstm_cell *cell);
elk_status elk_create_integer_cell(elk_step *step, const elk_lstm_options *options,
                                   elk_lstm_cell *cell);

#endif
