/* Kernels that work on each element, or on a few neighbours. */
#ifndef ELK_KERNELS_ELEMENTWISE_H
#define ELK_KERNELS_ELEMENTWISE_H

#include <stddef.h>
#include <stdint.h>

typedef struct elk_elementwise_kernels {
    /* output[i] = table[input[i]], with 256 entries. Works in place, and touches no byte beyond
     * `count`. */
    void (*lookup)(const uint8_t *input, uint8_t *output, size_t count, const uint8_t *table);
} elk_elementwise_kernels;

void elk_elementwise_init_c(elk_elementwise_kernels *kernels);
void elk_elementwise_init_avx2(elk_elementwise_kernels *kernels);
void elk_elementwise_init_avx512(elk_elementwise_kernels *kernels);
void elk_elementwise_init_neon(elk_elementwise_kernels *kernels);

#endif
