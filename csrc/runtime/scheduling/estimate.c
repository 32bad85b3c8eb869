/* The cost model and its corrections. */
#include "runtime/scheduling/estimate.h"

#include <math.h>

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

static elk_workload workload_of(const elk_job *job, const elk_shape *shapes)
{
    const elk_description *entry = job->description;
    uint64_t elements = 0;
    for (size_t i = 0; i < entry->summary.input_count; i++)
        elements += shapes ? elk_shape_product(&shapes[i], 0, shapes[i].rank)
                           : entry->inputs[i].element_count;
    return (elk_workload){entry->entry_index, elements * job->batch};
}

static bool has_time_for_entry(const elk_sample *sample, const elk_workload *workload)
{
    return sample->time.recent > 0 && sample->workload.entry_index == workload->entry_index;
}

/* Its index, or ELK_WORKLOAD_SAMPLES if there is none. */
static size_t find_sample(const elk_estimate *estimate, const elk_workload *workload)
{
    for (size_t i = 0; i < ELK_WORKLOAD_SAMPLES; i++) {
        const elk_sample *sample = &estimate->samples[i];
        if (sample->time.measurements && sample->workload.entry_index == workload->entry_index &&
            sample->workload.input_elements == workload->input_elements)
            return i;
    }
    return ELK_WORKLOAD_SAMPLES;
}

/* The least that `wanted` can take, if `known` takes `known_ns`. */
static double lower_bound(const elk_workload *wanted, const elk_workload *known, double known_ns)
{
    if (wanted->input_elements >= known->input_elements) return known_ns;
    return known_ns * (double)wanted->input_elements / (double)known->input_elements;
}

static double workload_time(const elk_estimate *estimate, const elk_rates *rates,
                            const elk_job *job, const elk_workload *workload)
{
    const size_t exact = find_sample(estimate, workload);
    if (exact < ELK_WORKLOAD_SAMPLES && estimate->samples[exact].time.recent > 0)
        return estimate->samples[exact].time.recent;
    double ns = FIXED_COST_NS;
    if (workload->entry_index == ELK_MAIN_ENTRY && !job->description->summary.needs_shapes) {
        const elk_workload described = workload_of(job, NULL);
        ns = fmax(ns,
                  lower_bound(workload, &described, (double)elk_estimate_run(estimate, rates, 1)));
    }
    for (size_t i = 0; i < ELK_WORKLOAD_SAMPLES; i++) {
        const elk_sample *sample = &estimate->samples[i];
        if (has_time_for_entry(sample, workload))
            ns = fmax(ns, lower_bound(workload, &sample->workload, sample->time.recent));
    }
    return ns;
}

elk_work elk_estimate_job(const elk_estimate *estimate, const elk_rates *rates, const elk_job *job,
                          elk_workload *out_workload)
{
    const uint64_t runs = job->batch == 1 ? 1 : elk_divide_up(job->batch, estimate->native_batch);
    if (!job->input_shapes && job->description->entry_index == ELK_MAIN_ENTRY)
        return (elk_work){.runs = runs};
    *out_workload = workload_of(job, job->input_shapes);
    return (elk_work){runs, runs,
                      (uint64_t)llround(workload_time(estimate, rates, job, out_workload))};
}

int64_t elk_estimate_work(const elk_estimate *estimate, const elk_rates *rates, elk_work work)
{
    return elk_estimate_run(estimate, rates, work.runs - work.other_runs) +
           (int64_t)fmin((double)work.other_ns, LONGEST_NS);
}

void elk_estimate_observe_workload(elk_estimate *estimate, const elk_workload *workload,
                                   int64_t measured_ns)
{
    size_t index = find_sample(estimate, workload);
    if (index == ELK_WORKLOAD_SAMPLES) {
        index = estimate->next_sample;
        estimate->next_sample = (index + 1) % ELK_WORKLOAD_SAMPLES;
        estimate->samples[index] = (elk_sample){.workload = *workload};
    }
    observe(&estimate->samples[index].time, 1, measured_ns);
}

bool elk_estimate_is_measured(const elk_estimate *estimate, const elk_workload *workload)
{
    if (!workload) return estimate->run.recent > 0;
    for (size_t i = 0; i < ELK_WORKLOAD_SAMPLES; i++)
        if (has_time_for_entry(&estimate->samples[i], workload)) return true;
    return false;
}

static void relax(elk_correction *correction)
{
    correction->recent += NEWEST_WEIGHT * (correction->lowest - correction->recent);
}

static void forget_if_single(elk_correction *correction)
{
    if (correction->measurements == 1) correction->recent = correction->lowest = 0;
}

void elk_estimate_relax(elk_estimate *estimate)
{
    relax(&estimate->run);
    relax(&estimate->upload);
    for (size_t i = 0; i < ELK_WORKLOAD_SAMPLES; i++) {
        /* The first run of a shape also had to make its plan. */
        forget_if_single(&estimate->samples[i].time);
        relax(&estimate->samples[i].time);
    }
}

void elk_estimate_discount(elk_estimate *estimate)
{
    forget_if_single(&estimate->run);
    elk_estimate_relax(estimate);
}
