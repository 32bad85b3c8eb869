/* Arm's optional instructions, from the ELF auxiliary vector. */
#include "base/os/processor.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#define HAS(entry, flag) ((getauxval(entry) & (flag)) != 0)
#else
#define HAS(entry, flag) false
#endif

bool elk_arm_has_dot_product(void)
{
    return HAS(AT_HWCAP, HWCAP_ASIMDDP);
}

bool elk_arm_has_i8mm(void)
{
    return HAS(AT_HWCAP2, HWCAP2_I8MM);
}
