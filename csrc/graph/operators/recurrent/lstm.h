/* The operands of UNIDIRECTIONAL_SEQUENCE_LSTM, and its cell in float32 and in int8. */
#ifndef ELK_GRAPH_OPERATORS_RECURRENT_LSTM_H
#define ELK_GRAPH_OPERATORS_RECURRENT_LSTM_H

#include "graph/operators/numbers.h"

enum { ELK_GATE_INPUT, ELK_GATE_FORGET, ELK_GATE_CELL, ELK_GATE_OUTPUT, ELK_GATES };

/* The constants of one gate. The last two may be NULL. */
typedef struct elk_lstm_gate {
    const elk_tensor *weights, *recurrent_weights, *bias, *peephole, *norm;
} elk_lstm_gate;

/* The step's tensors, with their shapes and types checked. Ends with `prepare`. */
typedef struct elk_lstm_operands {
    const elk_tensor *input, *hidden_state, *cell_state;
    elk_lstm_gate gates[ELK_GATES];
    const elk_tensor *projection, *projection_bias; /* either may be NULL */
    int activation;
    float cell_clip, projection_clip; /* 0 for none */
} elk_lstm_operands;

/* The arrays of one time step of one sequence. The states are updated. */
typedef struct elk_lstm_frame {
    const void *input;
    void *hidden_state, *cell_state;
    void *scratch; /* four bytes for each input, each output, and each cell of each gate */
    const elk_elementwise_kernels *kernels;
} elk_lstm_frame;

typedef struct elk_lstm_cell {
    size_t inputs, cells, outputs;

    /* ELK_GATE_FORGET if there is no input gate, and one less the forget gate stands for it. */
    int first_gate;

    /* Set by the two functions below. */
    void (*advance)(const struct elk_lstm_cell *cell, const elk_lstm_frame *frame);
    const void *constants;
} elk_lstm_cell;

elk_status elk_prepare_float_cell(elk_step *step, const elk_lstm_operands *operands,
                                  elk_lstm_cell *cell);
elk_status elk_prepare_integer_cell(elk_step *step, const elk_lstm_operands *operands,
                                    elk_lstm_cell *cell);

static inline const void *elk_data_or_null(const elk_tensor *tensor)
{
    return tensor ? tensor->data : NULL;
}

#endif
