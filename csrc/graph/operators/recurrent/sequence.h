/* Runs one recurrent layer, or two in opposite directions, over a batch of sequences. */
#ifndef ELK_GRAPH_OPERATORS_RECURRENT_SEQUENCE_H
#define ELK_GRAPH_OPERATORS_RECURRENT_SEQUENCE_H

#include "graph/operators/recurrent/layer.h"

enum { ELK_FORWARD, ELK_BACKWARD, ELK_DIRECTIONS };

typedef struct elk_sequence {
    elk_recurrent_layer layers[ELK_DIRECTIONS];
    int directions;
    bool is_one_step; /* the input and the output have no axis for time */
    bool is_time_major, merges_outputs;
} elk_sequence;

/* For `create`, in an operator with two directions, whose layers have the numbers of their
 * auxiliary weights. If those are left out, an auxiliary input is the backward layer's input. */
elk_status elk_connect_aux_input(const elk_step *step, int aux_input, elk_sequence *sequence);

/* For `create`, once the layers have the numbers of their operands: checks them, creates their
 * cells, and keeps the sequence. */
elk_status elk_create_sequence(elk_step *step, const elk_cell_options *options,
                               int asymmetric_field, elk_sequence *sequence);

elk_status elk_reshape_sequence(elk_step *step);

#endif
