/* The embedded CPU device. */
#ifndef ELK_BACKENDS_CPU_CPU_H
#define ELK_BACKENDS_CPU_CPU_H

#include "runtime/backend.h"

extern const elk_driver elk_cpu_driver;

#endif
