/* The signal kernels of one level, whose file defines VECTOR_BYTES as 16 or 32. */
#ifndef ELK_KERNELS_SIGNAL_SIMD_LEVEL_H
#define ELK_KERNELS_SIGNAL_SIMD_LEVEL_H

#include "kernels/signal/simd/fft.h"
#include "kernels/signal/simd/parts.h"
#include "kernels/signal/simd/random.h"

static const elk_signal_kernels level_kernels = {
    .real_fft = real_fft,
    .column_fft = column_fft,
    .take_part = take_part,
    .philox = philox,
    .threefry = threefry,
};

#endif
