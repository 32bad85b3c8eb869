/* The operators on sound and on complex numbers, and what they share. */
#ifndef ELK_GRAPH_OPERATORS_SIGNAL_H
#define ELK_GRAPH_OPERATORS_SIGNAL_H

#include "graph/operators/operands.h"
#include "kernels/kernels.h"

extern const elk_operator_definition elk_rfft_operator, elk_real_operator, elk_imaginary_operator,
    elk_complex_abs_operator, elk_spectrogram_operator, elk_mfcc_operator;

/* Of a transform along one axis: nearly six minutes of sound at 48 kHz. */
enum { ELK_MAX_FFT_LENGTH = 1 << 24 };

/* Makes a transform whose table belongs to the step. The length comes from the model. */
elk_status elk_step_fft(elk_step *step, int32_t length, elk_fft *out_fft);

/* About the multiply-adds of one real transform. */
static inline size_t elk_fft_work(const elk_fft *fft)
{
    const size_t length = elk_fft_padded_length(fft->length);
    return length * (size_t)__builtin_ctzll(length);
}

#endif
