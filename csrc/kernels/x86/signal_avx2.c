/* The signal kernels for AVX2. */
#define VECTOR_BYTES 32

#include "kernels/signal/simd/level.h"

void elk_signal_init_avx2(elk_signal_kernels *kernels)
{
    *kernels = level_kernels;
}
