/* The recurrent operators. */
#ifndef ELK_GRAPH_OPERATORS_RECURRENT_RECURRENT_H
#define ELK_GRAPH_OPERATORS_RECURRENT_RECURRENT_H

#include "graph/operator.h"

extern const elk_operator_definition elk_lstm_operator, elk_sequence_lstm_operator,
    elk_bidirectional_lstm_operator, elk_rnn_operator, elk_sequence_rnn_operator,
    elk_bidirectional_rnn_operator, elk_svdf_operator;

/* The basic kernel of LSTM, which has other operands than the full one. */
elk_status elk_create_basic_lstm(elk_step *step);
elk_status elk_reshape_basic_lstm(elk_step *step);

#endif
