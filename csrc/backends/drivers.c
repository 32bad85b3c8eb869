/* Every kind of device. With no URI, the attached ones are tried in this order. */
#include "backends/cpu/cpu.h"

const elk_driver *const elk_drivers[] = {
    &elk_cpu_driver,
    NULL,
};
