/* The simulated device's control endpoint. */
#ifndef ELK_SIM_CONTROL_H
#define ELK_SIM_CONTROL_H

#include "backends/edgetpu/sim/device.h"

/* Serves one control request. False if the endpoint stalls. */
bool elk_sim_control(elk_sim_device *sim, elk_usb_setup setup, uint8_t *data, size_t *out_moved)
    ELK_REQUIRES(sim->lock);

#endif
