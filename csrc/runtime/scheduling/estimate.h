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

/* Which entry point a job runs, and on how much input. */
typedef struct elk_workload {
    int32_t entry_index;
    uint64_t input_elements;
} elk_workload;

/* The cost model covers only the main graph at its described shapes. The times of this many other
 * workloads are remembered. */
enum { ELK_WORKLOAD_SAMPLES = 8 };

typedef struct elk_sample {
    elk_workload workload;
    elk_correction time; /* in nanoseconds */
} elk_sample;

/* Starts as {cost, native_batch}. */
typedef struct elk_estimate {
    elk_cost cost;
    size_t native_batch; /* items in one hardware request */
    elk_correction run, upload;
    elk_sample samples[ELK_WORKLOAD_SAMPLES];
    size_t next_sample; /* the oldest, which a new workload replaces */
} elk_estimate;

/* What one or more jobs of a program have to do. */
typedef struct elk_work {
    uint64_t runs;       /* hardware requests */
    uint64_t other_runs; /* those of them that the cost model does not cover */
    uint64_t other_ns;   /* their time, as it was estimated when they were submitted */
} elk_work;

static inline elk_work elk_work_add(elk_work a, elk_work b)
{
    return (elk_work){a.runs + b.runs, a.other_runs + b.other_runs, a.other_ns + b.other_ns};
}

static inline elk_work elk_work_subtract(elk_work a, elk_work b)
{
    return (elk_work){a.runs - b.runs, a.other_runs - b.other_runs, a.other_ns - b.other_ns};
}

/* The work of `job`. `out_workload` is set only if that has `other_runs`.
 *
 * A workload that has not been measured gets the least time that the measured ones imply, so it is
 * never refused on a guess: more input takes no less time, and less input saves no more than its
 * share. */
elk_work elk_estimate_job(const elk_estimate *estimate, const elk_rates *rates, const elk_job *job,
                          elk_workload *out_workload);

/* Of work, or of `runs` that the cost model covers, when the parameters are resident. */
int64_t elk_estimate_work(const elk_estimate *estimate, const elk_rates *rates, elk_work work);
int64_t elk_estimate_run(const elk_estimate *estimate, const elk_rates *rates, uint64_t runs);
int64_t elk_estimate_upload(const elk_estimate *estimate, const elk_rates *rates);

void elk_estimate_observe_run(elk_estimate *estimate, const elk_rates *rates, uint64_t runs,
                              int64_t measured_ns);
void elk_estimate_observe_upload(elk_estimate *estimate, const elk_rates *rates,
                                 int64_t measured_ns);

void elk_estimate_observe_workload(elk_estimate *estimate, const elk_workload *workload,
                                   int64_t measured_ns);

/* Whether the estimate rests on a measurement. `workload` is NULL for what the cost model covers.
 */
bool elk_estimate_is_measured(const elk_estimate *estimate, const elk_workload *workload);

/* Moves towards the best time seen, and forgets another workload that was measured only once. A
 * refused request measures nothing, so without this one slow run could shut a package out for good.
 */
void elk_estimate_relax(elk_estimate *estimate);

/* The same, but it also forgets a single run that the cost model covers. A first run is often slow,
 * as it wakes a chip or faults pages in. */
void elk_estimate_discount(elk_estimate *estimate);

#endif
