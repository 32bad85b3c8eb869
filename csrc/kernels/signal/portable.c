/* The portable signal kernels. Their vectors of two doubles are SSE2 or NEON, where there is one.
 */
#define VECTOR_BYTES 16

#include "kernels/signal/simd/level.h"

void elk_signal_init_c(elk_signal_kernels *kernels)
{
    *kernels = level_kernels;
}
