/* The list of open simulated devices, through which the functions of sim.h reach a handle's. */
#ifndef ELK_SIM_OPEN_DEVICES_H
#define ELK_SIM_OPEN_DEVICES_H

#include "backends/edgetpu/sim/device.h"

/* `sim->uri` is set. */
void elk_sim_list(elk_sim_device *sim);

/* Does nothing to a device that is not listed. */
void elk_sim_unlist(elk_sim_device *sim);

typedef void (*elk_sim_action)(elk_sim_device *sim, void *argument) ELK_REQUIRES(sim->lock);

/* Calls `action` on the device of a handle, and then wakes the threads that wait for a change.
 * Fails if the handle is closed, or not a simulated device's. */
elk_status elk_sim_with_device(elk_device *device, elk_sim_action action, void *argument);

#endif
