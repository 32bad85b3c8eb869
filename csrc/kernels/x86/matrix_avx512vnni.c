/* The matrix kernels for AVX-512 VNNI. */
#define VECTOR_BYTES 64
#define WEIGHT_BYTES 1
#define look_up elk_look_up_bytes
#include "kernels/x86/byte_table.h"
#include "kernels/x86/matrix_primitives.h"

#include "kernels/matrix/simd/level.h"

void elk_matrix_init_avx512vnni(elk_matrix_kernels *kernels)
{
    init_level(kernels);
    kernels->quantized.applies_tables = elk_has_byte_tables();
}
