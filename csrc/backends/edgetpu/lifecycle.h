/* Opens, restarts and closes one chip, and recovers it from faults.
 *
 * As in hardware.h, only the hardware's holder calls these. None waits longer than
 * ELK_TPU_MAX_WAIT_NS for the kernel, except for opening. */
#ifndef ELK_EDGETPU_LIFECYCLE_H
#define ELK_EDGETPU_LIFECYCLE_H

#include "backends/edgetpu/hardware_state.h"

/* Connects to the chip and starts it. Takes `bus` over, even on failure. */
elk_status elk_tpu_hardware_open(elk_tpu_hardware *hardware, elk_tpu_bus *bus, const char *uri,
                                 elk_engine *engine, elk_tpu_mode mode);
void elk_tpu_hardware_close(elk_tpu_hardware *hardware);

/* Whether the chip has started, and the holder may use its bus. */
static inline bool elk_tpu_hardware_is_running(const elk_tpu_hardware *hardware)
{
    return !hardware->faulted && !hardware->startup;
}

/* Whether a request could begin at once, with no recovery or restart. */
bool elk_tpu_hardware_is_ready(const elk_tpu_hardware *hardware);

/* Does the recovery or restart that is needed. Stops waiting if `job`, which may be NULL, is
 * abandoned, or if this thread is interrupted. */
elk_status elk_tpu_hardware_make_ready(elk_tpu_hardware *hardware, elk_job *job);

/* Restarts or recovers the chip even if it is ready. */
elk_status elk_tpu_hardware_restart(elk_tpu_hardware *hardware);

/* Takes a running chip out of service after its bus has failed with `status` and this thread's last
 * error, or after a watchdog's ELK_DEADLINE_EXCEEDED. Returns the error to report. */
elk_status elk_tpu_hardware_fail(elk_tpu_hardware *hardware, elk_status status, const char *stage);

/* For a chip that is not running: continues its recovery, without waiting. */
void elk_tpu_hardware_continue_recovery(elk_tpu_hardware *hardware);

/* When that is next worth calling; ELK_FOREVER for a running chip. */
int64_t elk_tpu_hardware_recovery_due(const elk_tpu_hardware *hardware);

#endif
