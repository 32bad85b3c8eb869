/* Runs requests on one chip, with parameter uploads, watchdogs and temperature readings.
 *
 * Only the thread that holds the hardware (see executor.h) calls these. */
#ifndef ELK_EDGETPU_HARDWARE_H
#define ELK_EDGETPU_HARDWARE_H

#include "backends/edgetpu/cache_groups.h"
#include "backends/edgetpu/lifecycle.h"

/* Whether one package's parameters are cached on the chip. Starts as {0}. */
typedef struct elk_tpu_residency {
    elk_tpu_run caching; /* its `executable` is NULL if the package caches nothing */
    elk_cache_member member;
    uint64_t epoch; /* resident while this equals the hardware's */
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
    elk_error outcome; /* before it is done: how the bus has failed */
} elk_tpu_request;

/* Does all that is left of `request`, recovery beforehand included, and sets its `done`. */
void elk_tpu_hardware_finish(elk_tpu_hardware *hardware, elk_tpu_request *request);

/* For a thread that must stay responsive, on ready hardware: works on `request` in short waits.
 * Returns before it is done if the job is abandoned, the bus fails or a watchdog expires. */
void elk_tpu_hardware_attempt(elk_tpu_hardware *hardware, elk_tpu_request *request);

/* For idle hardware: continues a recovery, or else checks for alarms. */
void elk_tpu_hardware_check_idle(elk_tpu_hardware *hardware);

/* Refreshes `celsius`. */
void elk_tpu_hardware_read_temperature(elk_tpu_hardware *hardware);

elk_status elk_tpu_hardware_reset(elk_tpu_hardware *hardware);
elk_status elk_tpu_hardware_selftest(elk_tpu_hardware *hardware);

#endif
