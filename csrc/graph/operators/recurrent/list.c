/* The list of the recurrent operators. */
#include "graph/operators/families.h"
#include "graph/operators/recurrent/recurrent.h"

const elk_operator_definition *const elk_recurrent_operators[] = {
    &elk_lstm_operator,
    &elk_sequence_lstm_operator,
    &elk_bidirectional_lstm_operator,
    &elk_rnn_operator,
    &elk_sequence_rnn_operator,
    &elk_bidirectional_rnn_operator,
    &elk_svdf_operator,
    NULL,
};
