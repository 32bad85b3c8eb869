/* The list of operators on sound and on complex numbers. */
#include "graph/operators/families.h"
#include "graph/operators/signal/signal.h"

const elk_operator_definition *const elk_signal_operators[] = {
    &elk_rfft_operator,
    &elk_real_operator,
    &elk_imaginary_operator,
    &elk_complex_abs_operator,
    &elk_spectrogram_operator,
    &elk_mfcc_operator,
    NULL,
};
