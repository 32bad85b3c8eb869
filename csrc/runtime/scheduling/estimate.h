/* How long a program takes: a model of its cost, corrected by what has been measured. */
#ifndef ELK_RUNTIME_SCHEDULING_ESTIMATE_H
#define ELK_RUNTIME_SCHEDULING_ESTIMATE_H

#include "runtime/backend.h"

/* What the model assumes of a device; 0 where that is unknown. */
typedef struct elk_rates {
    double clock_hz;
    double bandwidth;
} elk_rates;

/* Measured time over modelled time, so that a change of rates still moves the estimate. */
typedef struct elk_correction {
    double recent, lowest; /* 0 before the first measurement */
    uint64_t measurements;
} elk_correction;

/* Starts as {cost}. */
typedef struct elk_estimate {
    elk_cost cost;
    elk_correction run, upload;
} elk_estimate;

/* Of `runs` hardware requests whose parameters are resident. */
int64_t elk_estimate_run(const elk_estimate *estimate, const elk_rates *rates, uint64_t runs);
int64_t elk_estimate_upload(const elk_estimate *estimate, const elk_rates *rates);

void elk_estimate_observe_run(elk_estimate *estimate, const elk_rates *rates, uint64_t runs,
                              int64_t measured_ns);
void elk_estimate_observe_upload(elk_estimate *estimate, const elk_rates *rates,
                                 int64_t measured_ns);

/* Moves towards the best time seen. A refused request measures nothing, so without this one slow
 * run could shut a package out for good. */
void elk_estimate_relax(elk_estimate *estimate);

#endif
