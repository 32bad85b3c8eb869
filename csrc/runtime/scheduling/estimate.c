/* The cost model and its corrections. */
#include "runtime/scheduling/estimate.h"

#include "base/os/clock.h"

#define HOST_MULTIPLY_ADDS_PER_SECOND 30e9
#define FIXED_COST_NS 1e3 /* also keeps a modelled time from being 0 */
#define LONGEST_NS 1e15   /* eleven days: sums of estimates cannot overflow in practice */
#define NEWEST_WEIGHT 0.25

static double time_at(uint64_t amount, double per_second)
{
    return per_second > 0 ? (double)amount / per_second * (double)ELK_SECOND : 0;
}

static double modelled_run(const elk_cost *cost, const elk_rates *rates)
{
    const double device_ns = cost->cycles ? time_at(cost->cycles, rates->clock_hz)
                                          : time_at(cost->bytes, rates->bandwidth);
    return FIXED_COST_NS + device_ns + time_at(cost->multiply_adds, HOST_MULTIPLY_ADDS_PER_SECOND);
}

static double modelled_upload(const elk_cost *cost, const elk_rates *rates)
{
    return cost->upload_bytes ? FIXED_COST_NS + time_at(cost->upload_bytes, rates->bandwidth) : 0;
}

static int64_t corrected(double modelled_ns, const elk_correction *correction)
{
    const double ns = correction->recent > 0 ? modelled_ns * correction->recent : modelled_ns;
    return (int64_t)(ns < LONGEST_NS ? ns + 0.5 : LONGEST_NS);
}

static void observe(elk_correction *correction, double modelled_ns, int64_t measured_ns)
{
    if (modelled_ns <= 0 || measured_ns <= 0) return;
    const double ratio = (double)measured_ns / modelled_ns;
    if (correction->recent == 0) correction->recent = correction->lowest = ratio;
    correction->recent += NEWEST_WEIGHT * (ratio - correction->recent);
    if (ratio < correction->lowest) correction->lowest = ratio;
    correction->measurements++;
}

int64_t elk_estimate_run(const elk_estimate *estimate, const elk_rates *rates, uint64_t runs)
{
    return corrected((double)runs * modelled_run(&estimate->cost, rates), &estimate->run);
}

int64_t elk_estimate_upload(const elk_estimate *estimate, const elk_rates *rates)
{
    return corrected(modelled_upload(&estimate->cost, rates), &estimate->upload);
}

void elk_estimate_observe_run(elk_estimate *estimate, const elk_rates *rates, uint64_t runs,
                              int64_t measured_ns)
{
    observe(&estimate->run, (double)runs * modelled_run(&estimate->cost, rates), measured_ns);
}

void elk_estimate_observe_upload(elk_estimate *estimate, const elk_rates *rates,
                                 int64_t measured_ns)
{
    observe(&estimate->upload, modelled_upload(&estimate->cost, rates), measured_ns);
}

void elk_estimate_relax(elk_estimate *estimate)
{
    estimate->run.recent += NEWEST_WEIGHT * (estimate->run.lowest - estimate->run.recent);
    estimate->upload.recent += NEWEST_WEIGHT * (estimate->upload.lowest - estimate->upload.recent);
}
