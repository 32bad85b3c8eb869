/* Kernels that multiply and accumulate: matrix products and convolutions. */
#ifndef ELK_KERNELS_MATRIX_H
#define ELK_KERNELS_MATRIX_H

typedef struct elk_matrix_kernels {
    int lanes;
} elk_matrix_kernels;

void elk_matrix_init_c(elk_matrix_kernels *kernels);
void elk_matrix_init_avx2(elk_matrix_kernels *kernels);
void elk_matrix_init_avx512(elk_matrix_kernels *kernels);
void elk_matrix_init_avx512vnni(elk_matrix_kernels *kernels);
void elk_matrix_init_neon(elk_matrix_kernels *kernels);
void elk_matrix_init_neondot(elk_matrix_kernels *kernels);

#endif
