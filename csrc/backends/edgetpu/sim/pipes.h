/* The simulated device's bulk and interrupt endpoints.
 *
 * Data moves as soon as it can. The timing model only decides when a transfer returns. */
#ifndef ELK_SIM_PIPES_H
#define ELK_SIM_PIPES_H

#include "backends/edgetpu/sim/device.h"

/* Queues a transfer on its endpoint. False if that has too many. */
bool elk_sim_pipes_submit(elk_sim_device *sim, elk_usb_transfer *transfer) ELK_REQUIRES(sim->lock);

/* Moves all the data that can move now. */
void elk_sim_pipes_serve(elk_sim_device *sim) ELK_REQUIRES(sim->lock);

/* Hands back the finished transfers that are due by `now_ns`. Returns 0 if there were some, and
 * otherwise when the next is due. */
int64_t elk_sim_pipes_return(elk_sim_device *sim, int64_t now_ns) ELK_REQUIRES(sim->lock);

/* Fails every pending transfer, and hands all back. */
void elk_sim_pipes_cancel(elk_sim_device *sim) ELK_REQUIRES(sim->lock);

#endif
