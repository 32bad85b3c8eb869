/* The x86 intrinsics: the processor's own, or the kernel harness's emulation of a level that the
 * processor lacks. Kernels include this and never <immintrin.h>. */
#ifndef ELK_KERNELS_X86_INTRINSICS_H
#define ELK_KERNELS_X86_INTRINSICS_H

#ifdef ELK_EMULATED_INTRINSICS
#include ELK_EMULATED_INTRINSICS
#else
#include <immintrin.h>
#endif

#endif
