/* One direction of an LSTM or an RNN: its operands, and the cell that takes it through one step.
 *
 * An RNN is a layer with only an output gate, and no cell state. */
#ifndef ELK_GRAPH_OPERATORS_RECURRENT_LAYER_H
#define ELK_GRAPH_OPERATORS_RECURRENT_LAYER_H

#include "graph/operators/recurrent/products.h"

enum { ELK_GATE_INPUT, ELK_GATE_FORGET, ELK_GATE_CELL, ELK_GATE_OUTPUT, ELK_GATES };

/* Here and below, an operand is the number of an input, or 0 if there is none. */
typedef struct elk_gate {
    elk_weights from_input, from_aux, from_hidden, peephole, norm;
    int bias;
    bool is_diagonal; /* `from_hidden` is a vector of floats; set by `reshape` */
} elk_gate;

/* One time step of a few sequences. The cell updates the states. */
typedef struct elk_time_step {
    const elk_run *run;
    elk_vectors vectors;
    size_t sequences;

    /* For each sequence, the floats or int16 values of each gate that the layer has. They start as
     * the products with the inputs, plus the biases of a gate that is not normalized. */
    void *gates;
    void *hidden_states, *cell_states;
    void *spare; /* four bytes for each cell or output of each sequence */
} elk_time_step;

typedef struct elk_recurrent_layer {
    int input, aux_input, hidden_state, cell_state;

    /* With no input gate, one minus the forget gate takes its place. */
    int first_gate;
    elk_gate gates[ELK_GATES];
    elk_weights projection;
    int projection_bias;

    elk_arithmetic arithmetic;
    int32_t input_zero_point, hidden_zero_point;

    /* Set by a function that creates a cell. */
    void (*advance)(const struct elk_recurrent_layer *layer, elk_time_step *now);
    const void *constants;

    size_t inputs, aux_inputs, cells, outputs; /* set by `reshape` */
} elk_recurrent_layer;

typedef struct elk_cell_options {
    int activation;
    float cell_clip, projection_clip; /* 0 for none */
} elk_cell_options;

static inline const void *elk_operand(const elk_run *run, int input)
{
    return input ? run->inputs[input] : NULL;
}

/* The number of values in one sequence's gates. */
static inline size_t elk_gates_width(const elk_recurrent_layer *layer)
{
    return (size_t)(ELK_GATES - layer->first_gate) * layer->cells;
}

/* Where a gate of one sequence starts among those values. */
static inline size_t elk_gate_offset(const elk_recurrent_layer *layer, size_t sequence, int gate)
{
    return sequence * elk_gates_width(layer) + (size_t)(gate - layer->first_gate) * layer->cells;
}

/* The size of a value of the input, the output and the hidden state. */
static inline size_t elk_layer_value_bytes(const elk_recurrent_layer *layer)
{
    return layer->arithmetic == ELK_ARITHMETIC_INTEGER ? sizeof(int8_t) : sizeof(float);
}

/* The size of a value of the gates and the cell state. */
static inline size_t elk_layer_gate_bytes(const elk_recurrent_layer *layer)
{
    return layer->arithmetic == ELK_ARITHMETIC_INTEGER ? sizeof(int16_t) : sizeof(float);
}

/* For `create`, given the numbers that the operands would have: drops the optional ones that are
 * left out, chooses the arithmetic, and checks types and scales. */
elk_status elk_check_layer(const elk_step *step, int asymmetric_field, elk_recurrent_layer *layer);

/* For `reshape`: sets the sizes, and checks the shapes of all but the sequences. */
elk_status elk_measure_layer(const elk_step *step, size_t batches, elk_recurrent_layer *layer);

/* Fails unless the input is a variable of this type, and is none of the other inputs. */
elk_status elk_expect_state(const elk_step *step, int input, elk_dtype dtype);

/* Makes the hidden states the vectors of the next products. */
void elk_load_hidden_states(const elk_recurrent_layer *layer, elk_time_step *now);

/* The cells, for `create`, once the layer is checked. The first is an LSTM or an RNN. */
elk_status elk_create_float_cell(elk_step *step, const elk_cell_options *options,
                                 elk_recurrent_layer *layer);
elk_status elk_create_integer_cell(elk_step *step, const elk_cell_options *options,
                                   elk_recurrent_layer *layer);
elk_status elk_create_narrow_cell(elk_step *step, const elk_cell_options *options,
                                  elk_recurrent_layer *layer);

#endif
