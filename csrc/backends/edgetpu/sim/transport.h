/* The simulated device as a USB transport. */
#ifndef ELK_SIM_TRANSPORT_H
#define ELK_SIM_TRANSPORT_H

#include "backends/edgetpu/sim/device.h"

/* The device is plugged in, with firmware. Its transport's `destroy` frees it. */
elk_status elk_sim_device_create(const elk_sim_settings *settings, elk_sim_device **out_device);

#endif
