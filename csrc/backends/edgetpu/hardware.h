/* One chip over time: its mode, what it has cached, its watchdogs, its health and its recovery.
 *
 * Only the thread that holds the hardware (see pipeline.h) calls these, unless one says otherwise.
 */
#ifndef ELK_EDGETPU_HARDWARE_H
#define ELK_EDGETPU_HARDWARE_H

#include <stdatomic.h>

#include "backends/edgetpu/bus.h"

/* What is cached of one package. Starts as {0}. */
typedef struct elk_tpu_residency {
    elk_tpu_run caching; /* its `executable` is NULL if the package caches nothing */
    uint64_t epoch;      /* resident while this equals the hardware's */
} elk_tpu_residency;

/* One hardware request: the parameter upload, if that is needed, and then the run. */
typedef struct elk_tpu_request {
    elk_job *job;
    elk_tpu_residency *residency;
    elk_tpu_run *run;

    /* Filled in by the hardware, and zero at first. */
    elk_tpu_run *current; /* on the chip */
    elk_tpu_progress progress;
    elk_timing_event upload, inference; /* `end_ns` stays 0 unless it finished */
    bool done;
    elk_error outcome;
} elk_tpu_request;

typedef struct elk_tpu_hardware {
    elk_tpu_bus *bus;
    elk_engine *engine;
    char uri[ELK_URI_BYTES];
    elk_tpu_mode mode; /* as last started */
    uint64_t token, epoch;

    bool faulted;
    int64_t backoff_ns;       /* doubles with each reset, until an inference succeeds */
    int64_t next_reset_ns;    /* no attempt to recover before this */
    int64_t give_up_ns;       /* requests wait for the recovery until then */
    int64_t next_idle_try_ns; /* when to try again with no request waiting */
    bool sensor_faulted;

    /* Any thread may write these; they take effect before the next request. */
    _Atomic elk_performance wanted_clock;
    atomic_int unhinted_programs;
    atomic_bool wants_temperature, closing;

    /* Any thread may read these. */
    _Atomic elk_performance clock;
    _Atomic double celsius, link_bits_per_second;
    atomic_bool throttled;
    atomic_uint_least64_t resets;
} elk_tpu_hardware;

/* Starts the chip. Takes `bus` over, even on failure. */
elk_status elk_tpu_hardware_open(elk_tpu_hardware *hardware, elk_tpu_bus *bus, const char *uri,
                                 elk_engine *engine, elk_tpu_mode mode);
void elk_tpu_hardware_close(elk_tpu_hardware *hardware);

/* Whether a request could begin at once, with no recovery or restart. */
bool elk_tpu_hardware_is_ready(const elk_tpu_hardware *hardware);

/* Does all that is left of `request`, recovery beforehand included, and sets its `done`. */
void elk_tpu_hardware_finish(elk_tpu_hardware *hardware, elk_tpu_request *request);

/* For a thread that must stay responsive, on ready hardware: works on `request` in short waits.
 * Returns before it is done if the job is abandoned or a watchdog expires. */
void elk_tpu_hardware_attempt(elk_tpu_hardware *hardware, elk_tpu_request *request);

/* When elk_tpu_hardware_tend() has a recovery to attempt; else ELK_FOREVER. */
int64_t elk_tpu_hardware_recovery_due(const elk_tpu_hardware *hardware);

/* Looks after idle hardware: recovers if that is due, else checks for alarms. */
void elk_tpu_hardware_tend(elk_tpu_hardware *hardware);

/* Refreshes `celsius`. */
void elk_tpu_hardware_read_temperature(elk_tpu_hardware *hardware);

elk_status elk_tpu_hardware_reset(elk_tpu_hardware *hardware);
elk_status elk_tpu_hardware_selftest(elk_tpu_hardware *hardware);

#endif
