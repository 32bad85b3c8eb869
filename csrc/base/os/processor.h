/* The processor's features that only the operating system can report. x86 has CPUID instead. */
#ifndef ELK_BASE_OS_PROCESSOR_H
#define ELK_BASE_OS_PROCESSOR_H

#include <stdbool.h>

/* Both are false on processors other than 64-bit Arm. */
bool elk_arm_has_dot_product(void);
bool elk_arm_has_i8mm(void);

#endif
