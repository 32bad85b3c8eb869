/* The CPU device's own check. */
#ifndef ELK_BACKENDS_CPU_SELFTEST_H
#define ELK_BACKENDS_CPU_SELFTEST_H

#include "base/status.h"

/* Runs a built-in model with the kernels in use. ELK_DEVICE_FAULT unless its answer is exact. */
elk_status elk_cpu_selftest(void);

#endif
