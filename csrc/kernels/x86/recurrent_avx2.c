/* The recurrent kernels for AVX2. */
#define VECTOR_BYTES 32
#include "kernels/x86/recurrent_primitives.h"

#include "kernels/recurrent/dot_products.h"

void elk_recurrent_init_avx2(elk_recurrent_kernels *kernels)
{
    *kernels = (elk_recurrent_kernels)ELK_RECURRENT_KERNELS;
}
