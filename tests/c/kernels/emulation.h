/* x86 intrinsics for a processor that lacks them: SIMDe's, and the few that it does not have. */
#ifndef ELK_TESTS_KERNELS_EMULATION_H
#define ELK_TESTS_KERNELS_EMULATION_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/fma.h>

#endif
