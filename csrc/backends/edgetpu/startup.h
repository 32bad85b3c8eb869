/* Connects, starts and closes a bus on a background thread, because the kernel can block those
 * calls for minutes.
 *
 * From `begin` until `finish`, the bus belongs to the startup's own thread. */
#ifndef ELK_EDGETPU_STARTUP_H
#define ELK_EDGETPU_STARTUP_H

#include "backends/edgetpu/bus.h"

/* What comes before the bus's `start`. */
typedef enum elk_tpu_startup_kind {
    ELK_STARTUP_CONNECT,
    ELK_STARTUP_RECONNECT,
    ELK_STARTUP_RESTART, /* nothing: the bus has been stopped */
} elk_tpu_startup_kind;

typedef struct elk_tpu_startup elk_tpu_startup;

elk_status elk_tpu_startup_begin(elk_tpu_bus *bus, elk_tpu_startup_kind kind, elk_tpu_mode mode,
                                 elk_tpu_startup **out_startup);

/* As elk_background_wait(). */
elk_status elk_tpu_startup_wait(elk_tpu_startup *startup, int64_t until_ns);

/* After a wait that succeeded. The chip is running or, on failure, the bus has been aborted.
 * `*out_connected` says whether it got as far as `start`. */
elk_status elk_tpu_startup_finish(elk_tpu_startup *startup, bool *out_connected);

/* Gives up on the startup and on its bus, which is closed as soon as the kernel allows. */
void elk_tpu_startup_abandon(elk_tpu_startup *startup);

/* Stops the bus if it `is_running`, and destroys it. After ELK_TPU_MAX_WAIT_NS or an interrupt,
 * that goes on in the background. */
void elk_tpu_close_bus(elk_tpu_bus *bus, bool is_running);

#endif
