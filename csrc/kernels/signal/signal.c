/* The table of a Fourier transform. */
#include "kernels/signal/signal.h"

#include <math.h>

elk_fft elk_fft_init(size_t length, double *table)
{
    const size_t longest = elk_fft_padded_length(length), quarter = longest / 4;
    double *real = table, *imaginary = table + 2 * quarter;
    for (size_t k = 0; k < quarter; k++) {
        const double angle = -2 * M_PI * (double)k / (double)longest;
        real[quarter + k] = cos(angle);
        imaginary[quarter + k] = sin(angle);
    }
    for (size_t i = quarter - 1; i > 0; i--) {
        real[i] = real[2 * i];
        imaginary[i] = imaginary[2 * i];
    }
    return (elk_fft){length, real, imaginary};
}
