/* What every part of the simulated device uses: power, register storage and alarms. */
#ifndef ELK_SIM_BOARD_H
#define ELK_SIM_BOARD_H

#include "backends/edgetpu/sim/device.h"

/* Plugs in a board with nothing cached and every register at its reset value. */
void elk_sim_power_on(elk_sim_device *sim, bool in_bootloader) ELK_REQUIRES(sim->lock);

/* Where a register's value is stored. */
uint64_t *elk_sim_register(elk_sim_device *sim, uint32_t offset) ELK_REQUIRES(sim->lock);

/* Does nothing unless the driver has enabled the alarm. */
void elk_sim_raise_alarm(elk_sim_device *sim, elk_usb_alarm alarm) ELK_REQUIRES(sim->lock);

/* Logs how the driver broke the protocol, and stalls where a real chip would hang. */
void elk_sim_violation(elk_sim_device *sim, const char *what) ELK_REQUIRES(sim->lock);

#endif
