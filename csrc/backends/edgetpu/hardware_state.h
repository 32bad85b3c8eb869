/* The state of one chip. Only the thread that holds the hardware (see executor.h) may use it,
 * unless a field says otherwise. */
#ifndef ELK_EDGETPU_HARDWARE_STATE_H
#define ELK_EDGETPU_HARDWARE_STATE_H

#include <stdatomic.h>

#include "backends/edgetpu/startup.h"

typedef struct elk_tpu_hardware {
    elk_tpu_bus *bus;
    elk_engine *engine;
    char uri[ELK_URI_BYTES];
    elk_tpu_mode mode;    /* as last started */
    uint64_t cache_group; /* whose parameters may be on the chip */
    uint64_t epoch;       /* changes whenever they are lost */

    elk_tpu_startup *startup; /* if not NULL, its thread is using the bus */
    int64_t startup_began_ns;

    bool faulted;
    elk_error last_failure;   /* why the chip has not recovered yet */
    int64_t backoff_ns;       /* doubles with each recovery, until an inference succeeds */
    int64_t next_try_ns;      /* no attempt to recover before this */
    int64_t give_up_ns;       /* requests wait for the recovery until then */
    int64_t next_idle_try_ns; /* when to try again with no request waiting */
    bool sensor_faulted;

    /* Any thread may write these; they take effect before the next request. */
    _Atomic elk_performance wanted_clock;
    atomic_int unhinted_models;
    atomic_bool wants_temperature;

    /* Any thread may read these. */
    _Atomic elk_performance clock;
    _Atomic double celsius, link_bits_per_second;
    atomic_bool throttled;
    atomic_uint_least64_t resets;
} elk_tpu_hardware;

static inline void elk_tpu_forget_parameters(elk_tpu_hardware *hardware)
{
    hardware->cache_group = 0;
    hardware->epoch++;
}

#endif
