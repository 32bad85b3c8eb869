/* Uploads parameters, runs executables under watchdogs, and reads the temperature. */
#include "backends/edgetpu/hardware.h"

#include <math.h>

#include "backends/edgetpu/chip.h"

#define TRANSFER_TIMEOUT_NS (3 * ELK_SECOND)
#define EXECUTION_TIMEOUT_NS (4 * ELK_SECOND)

#define SHORT_WAIT_NS (2 * ELK_MILLISECOND)

/* The range that the chip is rated to survive. */
#define COLDEST_CELSIUS (-40.0)
#define HOTTEST_CELSIUS 125.0

static void clear_sensor_fault(elk_tpu_hardware *hardware)
{
    if (hardware->sensor_faulted) elk_engine_recovered(hardware->engine);
    hardware->sensor_faulted = false;
}

/* A reset would not mend a sensor, so an impossible reading is reported and work goes on. */
static elk_status read_temperature(elk_tpu_hardware *hardware)
{
    double celsius;
    hardware->wants_temperature = false;
    const elk_status status = hardware->bus->ops->read_celsius(hardware->bus, &celsius);
    if (status != ELK_OK) return elk_tpu_hardware_fail(hardware, status, "reading the temperature");
    hardware->throttled = hardware->bus->throttled;
    const bool impossible = celsius < COLDEST_CELSIUS || celsius > HOTTEST_CELSIUS;
    hardware->celsius = impossible ? NAN : celsius;
    if (!impossible) {
        clear_sensor_fault(hardware);
        return ELK_OK;
    }
    elk_error error;
    elk_error_save(&error,
                   elk_fail(ELK_DEVICE_FAULT, "%s reports an impossible temperature of %.1f C",
                            hardware->uri, celsius));
    if (!hardware->sensor_faulted) elk_engine_fault(hardware->engine, error.status);
    hardware->sensor_faulted = true;
    return elk_error_restore(&error);
}

void elk_tpu_hardware_read_temperature(elk_tpu_hardware *hardware)
{
    if (elk_tpu_hardware_is_running(hardware)) (void)read_temperature(hardware);
}

/* Between runs. */
static void report_heat(elk_tpu_hardware *hardware)
{
    const bool warned = hardware->bus->thermal_warning;
    hardware->bus->thermal_warning = false;
    if (warned || hardware->wants_temperature) elk_tpu_hardware_read_temperature(hardware);
    if (warned) elk_engine_thermal_warning(hardware->engine, hardware->celsius);
}

static void end_request(elk_tpu_hardware *hardware, elk_tpu_request *request, elk_status status)
{
    request->done = true;
    if (status != ELK_OK) elk_error_save(&request->outcome, status);
    report_heat(hardware);
}

/* Puts the request's next executable on the chip. */
static elk_status begin_run(elk_tpu_hardware *hardware, elk_tpu_request *request)
{
    elk_tpu_residency *residency = request->residency;
    const uint64_t group = residency->member.group;
    const bool just_uploaded = request->upload.end_ns != 0;
    if (!just_uploaded && (group == 0 || group != hardware->cache_group))
        elk_tpu_forget_parameters(hardware);
    hardware->cache_group = group;

    const bool uploads = residency->caching.executable && residency->epoch != hardware->epoch;
    *(uploads ? &request->upload : &request->inference) =
        (elk_timing_event){.kind = uploads ? ELK_TIMING_PARAMETER_UPLOAD : ELK_TIMING_INFERENCE,
                           .start_ns = elk_now_ns()};
    request->current = uploads ? &residency->caching : request->run;
    request->progress = (elk_tpu_progress){.stage = "starting a run", .since_ns = elk_now_ns()};
    return hardware->bus->ops->begin(hardware->bus, request->current, &request->progress);
}

static void end_run(elk_tpu_hardware *hardware, elk_tpu_request *request)
{
    if (request->current == request->run) {
        request->inference.end_ns = elk_now_ns();
        hardware->backoff_ns = hardware->bus->reset_spacing_ns;
        end_request(hardware, request, ELK_OK);
    } else {
        request->upload.end_ns = elk_now_ns();
        request->residency->epoch = hardware->epoch;
    }
    request->current = NULL;
}

static int64_t watchdog_timeout(const elk_tpu_request *request)
{
    const bool is_transfer = request->progress.watchdog == ELK_WATCHDOG_TRANSFER;
    const int64_t chosen_ns =
        is_transfer ? request->job->transfer_timeout_ns : request->job->execution_timeout_ns;
    if (chosen_ns > 0) return chosen_ns;
    return is_transfer ? TRANSFER_TIMEOUT_NS : EXECUTION_TIMEOUT_NS;
}

/* Advances the request by one wait, which ends by `until_ns`. False if the bus has failed or a
 * watchdog has expired. */
static bool advance(elk_tpu_hardware *hardware, elk_tpu_request *request, int64_t until_ns)
{
    elk_tpu_progress *progress = &request->progress;
    elk_status status = request->current ? ELK_OK : begin_run(hardware, request);
    /* Read before the wait, so that a descheduled thread checks once more before timing out. */
    const int64_t now_ns = elk_now_ns();
    if (status == ELK_OK && !progress->done) {
        const int64_t expiry_ns = elk_time_add(progress->since_ns, watchdog_timeout(request));
        status =
            hardware->bus->ops->wait(hardware->bus, elk_earlier(until_ns, expiry_ns), progress);
    }
    if (status != ELK_OK) {
        elk_error_save(&request->outcome, status);
        return false;
    }
    if (progress->done)
        end_run(hardware, request);
    else if (progress->simulating && request->job->execution_timeout_ns == 0)
        progress->since_ns = elk_now_ns();
    else
        return now_ns - progress->since_ns < watchdog_timeout(request);
    return true;
}

/* After advance() has returned false. */
static elk_status fail_run(elk_tpu_hardware *hardware, elk_tpu_request *request)
{
    const elk_tpu_progress *progress = &request->progress;
    const elk_status status =
        request->outcome.status != ELK_OK
            ? elk_error_restore(&request->outcome)
            : elk_job_watchdog_expired(request->job, progress->watchdog, watchdog_timeout(request),
                                       progress->stage);
    return elk_tpu_hardware_fail(hardware, status, progress->stage);
}

void elk_tpu_hardware_finish(elk_tpu_hardware *hardware, elk_tpu_request *request)
{
    elk_status status = ELK_OK;
    if (!request->current && !request->upload.end_ns)
        status = elk_tpu_hardware_make_ready(hardware, request->job);
    while (status == ELK_OK && !request->done) {
        if (!request->current) status = elk_job_check(request->job);
        if (status != ELK_OK) break;
        if (request->outcome.status != ELK_OK || !advance(hardware, request, ELK_FOREVER))
            status = fail_run(hardware, request);
    }
    if (status != ELK_OK) end_request(hardware, request, status);
}

void elk_tpu_hardware_attempt(elk_tpu_hardware *hardware, elk_tpu_request *request)
{
    while (!request->done && elk_job_check(request->job) == ELK_OK)
        if (!advance(hardware, request, elk_deadline_in(SHORT_WAIT_NS))) return;
}

void elk_tpu_hardware_check_idle(elk_tpu_hardware *hardware)
{
    if (!elk_tpu_hardware_is_running(hardware)) {
        elk_tpu_hardware_continue_recovery(hardware);
        return;
    }
    const elk_status status = hardware->bus->ops->watch(hardware->bus);
    if (status != ELK_OK) (void)elk_tpu_hardware_fail(hardware, status, "idle");
    if (hardware->sensor_faulted) hardware->wants_temperature = true;
    report_heat(hardware);
}

elk_status elk_tpu_hardware_reset(elk_tpu_hardware *hardware)
{
    ELK_TRY(elk_tpu_hardware_restart(hardware));
    clear_sensor_fault(hardware);
    return ELK_OK;
}

elk_status elk_tpu_hardware_selftest(elk_tpu_hardware *hardware)
{
    ELK_TRY(elk_tpu_hardware_make_ready(hardware, NULL));
    const elk_status status = elk_chip_selftest(hardware->bus);
    if (status == ELK_DEVICE_LOST || status == ELK_CANCELLED)
        return elk_tpu_hardware_fail(hardware, status, "testing its registers");
    if (status != ELK_OK)
        return elk_fail(status, "%s failed its register test: %s", hardware->uri, elk_last_error());
    return hardware->sensor_faulted ? read_temperature(hardware) : ELK_OK;
}
