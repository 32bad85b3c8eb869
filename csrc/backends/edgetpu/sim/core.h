/* The simulated chip's core, which follows a script of DMAs instead of executing instructions. */
#ifndef ELK_SIM_CORE_H
#define ELK_SIM_CORE_H

#include "backends/edgetpu/sim/device.h"

void elk_sim_apply_fault(elk_sim_device *sim, const elk_sim_fault *fault) ELK_REQUIRES(sim->lock);

/* `host` is the driver's memory for the same run. */
void elk_sim_begin_run(elk_sim_device *sim, elk_sim_script *script, const elk_tpu_run *host)
    ELK_REQUIRES(sim->lock);

/* Takes one step that needs no transfer. False if there is none. */
bool elk_sim_step(elk_sim_device *sim) ELK_REQUIRES(sim->lock);

/* Whether the chip is waiting for the host to do `action`. */
bool elk_sim_wants(const elk_sim_device *sim, elk_dma_action action) ELK_REQUIRES(sim->lock);

/* Each moves at most `bytes`, within one DMA, and returns how many. */
size_t elk_sim_receive(elk_sim_device *sim, const uint8_t *data, size_t bytes)
    ELK_REQUIRES(sim->lock);
size_t elk_sim_send_output(elk_sim_device *sim, uint8_t *data, size_t bytes)
    ELK_REQUIRES(sim->lock);

/* The bytes that are left of the output that the chip is sending. */
size_t elk_sim_output_left(const elk_sim_device *sim) ELK_REQUIRES(sim->lock);

#endif
