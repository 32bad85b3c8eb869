/* The table of kernels, filled once for the processor so that the hot path tests no features. */
#ifndef ELK_KERNELS_KERNELS_H
#define ELK_KERNELS_KERNELS_H

#include "base/status.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/image/image.h"
#include "kernels/matrix/matrix.h"
#include "kernels/narrow/narrow.h"
#include "kernels/recurrent/recurrent.h"
#include "kernels/signal/signal.h"

/* Each level needs all that the one before it does. */
typedef enum elk_kernel_level {
    ELK_LEVEL_C,
#if defined(__x86_64__)
    ELK_LEVEL_AVX2,   /* with FMA */
    ELK_LEVEL_AVX512, /* F, BW, DQ and VL */
    ELK_LEVEL_AVX512_VNNI,
#elif defined(__aarch64__)
    ELK_LEVEL_NEON,
    ELK_LEVEL_NEON_DOT,
#endif
    ELK_LEVEL_COUNT,
} elk_kernel_level;

typedef struct elk_kernels {
    elk_kernel_level level;
    elk_matrix_kernels matrix;
    elk_narrow_kernels narrow;
    elk_elementwise_kernels elementwise;
    elk_signal_kernels signal;
    elk_recurrent_kernels recurrent;
    elk_image_kernels image;
} elk_kernels;

/* Takes the highest level that the processor has and that $ELKHORN_KERNELS allows.
 * ELK_INVALID_ARGUMENT if the variable names no level. */
elk_status elk_kernels_init(elk_kernels *kernels);

/* Takes `level`, whether or not the processor has it. */
void elk_kernels_init_level(elk_kernels *kernels, elk_kernel_level level);

elk_kernel_level elk_kernels_processor_level(void);

/* As $ELKHORN_KERNELS spells it, such as "avx2". */
const char *elk_kernels_level_name(elk_kernel_level level);

#endif
