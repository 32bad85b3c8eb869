/* The policy of one chip: parameter caching, watchdogs, temperature and recovery. */
#include "backends/edgetpu/hardware.h"

#include <math.h>
#include <stdio.h>

#include "backends/edgetpu/chip.h"
#include "base/clock.h"
#include "base/log.h"

/* A watchdog, a back-off and a reset together stay under the 10 s after which video recorders
 * restart a detector. */
#define TRANSFER_TIMEOUT_NS (3 * ELK_SECOND)
#define EXECUTION_TIMEOUT_NS (4 * ELK_SECOND)
#define LONGEST_BACKOFF_NS (4 * ELK_SECOND)
#define RECOVERY_WINDOW_NS (5 * ELK_SECOND)

/* Between looks for a missing device: while requests wait, and once they no longer do. */
#define SEARCH_PAUSE_NS (25 * ELK_MILLISECOND)
#define IDLE_SEARCH_PAUSE_NS ELK_SECOND

/* Between resets of a device that is there, does not start, and is not being asked for. */
#define IDLE_RESET_PAUSE_NS (30 * ELK_SECOND)

#define SHORT_WAIT_NS (2 * ELK_MILLISECOND)

/* The range that the chip is rated to survive. */
#define COLDEST_CELSIUS (-40.0)
#define HOTTEST_CELSIUS 125.0

static void forget_parameters(elk_tpu_hardware *hardware)
{
    hardware->token = 0;
    hardware->epoch++;
}

static elk_tpu_mode wanted_mode(const elk_tpu_hardware *hardware)
{
    return (elk_tpu_mode){.clock = hardware->wanted_clock,
                          .halted = hardware->mode.halted,
                          .unhinted =
                              hardware->bus->follows_hints && hardware->unhinted_programs > 0};
}

static elk_status start_chip(elk_tpu_hardware *hardware)
{
    elk_tpu_bus *bus = hardware->bus;
    forget_parameters(hardware);
    hardware->mode = wanted_mode(hardware);
    ELK_TRY(bus->ops->start(bus, &hardware->mode));
    hardware->clock = hardware->mode.clock;
    hardware->link_bits_per_second = bus->link_bits_per_second;
    return ELK_OK;
}

/* Takes the chip out of service, with this thread's last error as the reason. */
static elk_status declare_fault(elk_tpu_hardware *hardware, elk_status status)
{
    elk_error error;
    elk_error_save(&error, status);
    hardware->bus->ops->abort(hardware->bus);
    hardware->faulted = true;
    hardware->celsius = NAN;
    hardware->next_idle_try_ns = elk_now_ns();
    hardware->give_up_ns = elk_deadline_in(RECOVERY_WINDOW_NS);
    elk_engine_fault(hardware->engine, elk_error_restore(&error));
    return elk_error_restore(&error);
}

/* The same for a failure of the bus, whose message lacks the device and the stage. */
static elk_status fail_while(elk_tpu_hardware *hardware, elk_status status, const char *stage)
{
    return declare_fault(hardware, elk_fail(status, "%s failed while %s: %s", hardware->uri, stage,
                                            elk_last_error()));
}

static void back_off(elk_tpu_hardware *hardware)
{
    hardware->next_reset_ns = elk_deadline_in(hardware->backoff_ns);
    hardware->backoff_ns = elk_earlier(2 * hardware->backoff_ns, LONGEST_BACKOFF_NS);
}

/* False if the device is being closed. */
static bool pause_until(const elk_tpu_hardware *hardware, int64_t time_ns)
{
    while (!hardware->closing && elk_now_ns() < time_ns)
        elk_sleep_until(elk_earlier(time_ns, elk_deadline_in(SEARCH_PAUSE_NS)));
    return !hardware->closing;
}

static elk_status try_to_recover(elk_tpu_hardware *hardware)
{
    elk_tpu_bus *bus = hardware->bus;
    elk_status status = bus->ops->reconnect(bus);
    if (status == ELK_DEVICE_NOT_FOUND || status == ELK_DEVICE_BUSY ||
        status == ELK_DEVICE_PERMISSION || status == ELK_FIRMWARE_MISSING) {
        hardware->next_reset_ns = elk_deadline_in(SEARCH_PAUSE_NS);
        hardware->next_idle_try_ns = elk_deadline_in(IDLE_SEARCH_PAUSE_NS);
        return status;
    }
    if (status == ELK_OK) status = start_chip(hardware);
    back_off(hardware);
    if (status == ELK_OK) return ELK_OK;
    bus->ops->abort(bus);
    hardware->next_idle_try_ns = elk_deadline_in(IDLE_RESET_PAUSE_NS);
    return status;
}

static elk_status recover(elk_tpu_hardware *hardware)
{
    elk_status status;
    do {
        if (!pause_until(hardware, hardware->next_reset_ns))
            return elk_fail(ELK_CLOSED, "%s is being closed", hardware->uri);
        status = try_to_recover(hardware);
        if (status == ELK_OUT_OF_MEMORY) return status; /* which says nothing of the device */
    } while (status != ELK_OK && hardware->next_reset_ns < hardware->give_up_ns);
    if (status != ELK_OK)
        return elk_fail(ELK_DEVICE_LOST, "%s has not come back after a fault: %s", hardware->uri,
                        elk_last_error());
    hardware->faulted = hardware->sensor_faulted = false;
    hardware->resets++;
    elk_log(ELK_LOG_INFO, "%s has recovered", hardware->uri);
    elk_engine_recovered(hardware->engine);
    return ELK_OK;
}

/* Resets the core alone, which leaves the link undisturbed. */
static elk_status restart(elk_tpu_hardware *hardware)
{
    elk_status status = hardware->bus->ops->stop(hardware->bus);
    if (status == ELK_OK) status = start_chip(hardware);
    return status == ELK_OK ? ELK_OK : fail_while(hardware, status, "restarting the chip");
}

bool elk_tpu_hardware_is_ready(const elk_tpu_hardware *hardware)
{
    const elk_tpu_mode wanted = wanted_mode(hardware);
    return !hardware->faulted && wanted.clock == hardware->mode.clock &&
           wanted.unhinted == hardware->mode.unhinted;
}

static elk_status make_ready(elk_tpu_hardware *hardware)
{
    if (hardware->faulted) return recover(hardware);
    return elk_tpu_hardware_is_ready(hardware) ? ELK_OK : restart(hardware);
}

elk_status elk_tpu_hardware_open(elk_tpu_hardware *hardware, elk_tpu_bus *bus, const char *uri,
                                 elk_engine *engine, elk_tpu_mode mode)
{
    *hardware = (elk_tpu_hardware){.bus = bus,
                                   .engine = engine,
                                   .mode = mode,
                                   .backoff_ns = bus->reset_spacing_ns,
                                   .wanted_clock = mode.clock,
                                   .celsius = NAN};
    snprintf(hardware->uri, sizeof hardware->uri, "%s", uri);
    back_off(hardware); /* connecting has just reset the device */
    const elk_status status = start_chip(hardware);
    if (status == ELK_OK) return ELK_OK;

    elk_error error;
    elk_error_save(
        &error, elk_fail(status, "%s failed while starting the chip: %s", uri, elk_last_error()));
    bus->ops->abort(bus);
    bus->ops->destroy(bus);
    return elk_error_restore(&error);
}

void elk_tpu_hardware_close(elk_tpu_hardware *hardware)
{
    elk_tpu_bus *bus = hardware->bus;
    if (!hardware->faulted && bus->ops->stop(bus) != ELK_OK) {
        elk_log(ELK_LOG_WARNING, "%s failed while closing: %s", hardware->uri, elk_last_error());
        bus->ops->abort(bus);
    }
    bus->ops->destroy(bus);
}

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
    if (status != ELK_OK) return fail_while(hardware, status, "reading the temperature");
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
    if (!hardware->faulted) (void)read_temperature(hardware);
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
    ELK_TRY(elk_job_check(request->job));
    elk_tpu_residency *residency = request->residency;
    const uint64_t token = request->run->executable->cache_token;
    const bool just_uploaded = request->upload.end_ns != 0;
    if (!just_uploaded && (token == 0 || token != hardware->token)) forget_parameters(hardware);

    const bool uploads = residency->caching.executable && residency->epoch != hardware->epoch;
    *(uploads ? &request->upload : &request->inference) =
        (elk_timing_event){.kind = uploads ? ELK_TIMING_PARAMETER_UPLOAD : ELK_TIMING_INFERENCE,
                           .start_ns = elk_now_ns()};
    request->current = uploads ? &residency->caching : request->run;
    request->progress = (elk_tpu_progress){.stage = "starting a run", .since_ns = elk_now_ns()};
    const elk_status status =
        hardware->bus->ops->begin(hardware->bus, request->current, &request->progress);
    return status == ELK_OK ? ELK_OK : fail_while(hardware, status, request->progress.stage);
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
        hardware->token = request->current->executable->cache_token;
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

static bool is_silent(elk_tpu_hardware *hardware)
{
    uint64_t errors;
    return elk_chip_read(hardware->bus, ELK_REG_ERROR_STATUS, &errors) != ELK_OK;
}

/* A transfer that is cut off by unplugging can fail before the host knows that the device is gone.
 */
static elk_status fail_in_run(elk_tpu_hardware *hardware, elk_status status, const char *stage)
{
    elk_error error;
    elk_error_save(&error, status);
    if (status == ELK_DEVICE_FAULT && is_silent(hardware)) error.status = ELK_DEVICE_LOST;
    return fail_while(hardware, elk_error_restore(&error), stage);
}

/* Moves the request along by one wait, which ends by `until_ns`. False if a watchdog has expired.
 */
static bool advance(elk_tpu_hardware *hardware, elk_tpu_request *request, int64_t until_ns)
{
    elk_tpu_progress *progress = &request->progress;
    elk_status status = request->current ? ELK_OK : begin_run(hardware, request);
    /* Sampled before the wait, so that a thread that was kept waiting still gets a fresh look. */
    const int64_t now_ns = elk_now_ns();
    if (status == ELK_OK && !progress->done) {
        const int64_t expiry_ns = elk_time_add(progress->since_ns, watchdog_timeout(request));
        status =
            hardware->bus->ops->wait(hardware->bus, elk_earlier(until_ns, expiry_ns), progress);
        if (status != ELK_OK) status = fail_in_run(hardware, status, progress->stage);
    }
    if (status != ELK_OK)
        end_request(hardware, request, status);
    else if (progress->done)
        end_run(hardware, request);
    else if (progress->simulating && request->job->execution_timeout_ns == 0)
        progress->since_ns = elk_now_ns();
    else
        return now_ns - progress->since_ns < watchdog_timeout(request);
    return true;
}

static elk_status expire(elk_tpu_hardware *hardware, elk_tpu_request *request)
{
    const elk_tpu_progress *progress = &request->progress;
    const bool silent = is_silent(hardware);
    const elk_status status = elk_job_watchdog_expired(request->job, progress->watchdog,
                                                       watchdog_timeout(request), progress->stage);
    if (!silent) return declare_fault(hardware, status);
    return declare_fault(hardware, elk_fail(ELK_DEVICE_LOST, "%s no longer answers: %s. Replug it",
                                            hardware->uri, elk_last_error()));
}

void elk_tpu_hardware_finish(elk_tpu_hardware *hardware, elk_tpu_request *request)
{
    if (!request->current && !request->upload.end_ns) {
        const elk_status status = make_ready(hardware);
        if (status != ELK_OK) end_request(hardware, request, status);
    }
    while (!request->done)
        if (!advance(hardware, request, ELK_FOREVER))
            end_request(hardware, request, expire(hardware, request));
}

void elk_tpu_hardware_attempt(elk_tpu_hardware *hardware, elk_tpu_request *request)
{
    while (!request->done && elk_job_check(request->job) == ELK_OK)
        if (!advance(hardware, request, elk_deadline_in(SHORT_WAIT_NS))) return;
}

int64_t elk_tpu_hardware_recovery_due(const elk_tpu_hardware *hardware)
{
    return hardware->faulted ? hardware->next_idle_try_ns : ELK_FOREVER;
}

void elk_tpu_hardware_tend(elk_tpu_hardware *hardware)
{
    if (hardware->faulted) {
        if (elk_now_ns() >= hardware->next_idle_try_ns && recover(hardware) != ELK_OK)
            elk_log(ELK_LOG_DEBUG, "%s", elk_last_error());
        return;
    }
    const elk_status status = hardware->bus->ops->watch(hardware->bus);
    if (status != ELK_OK) (void)fail_while(hardware, status, "idle");
    if (hardware->sensor_faulted) hardware->wants_temperature = true;
    report_heat(hardware);
}

elk_status elk_tpu_hardware_reset(elk_tpu_hardware *hardware)
{
    if (hardware->faulted || restart(hardware) != ELK_OK) return recover(hardware);
    hardware->resets++;
    clear_sensor_fault(hardware);
    return ELK_OK;
}

elk_status elk_tpu_hardware_selftest(elk_tpu_hardware *hardware)
{
    ELK_TRY(make_ready(hardware));
    const elk_status status = elk_chip_selftest(hardware->bus);
    if (status == ELK_DEVICE_LOST) return fail_while(hardware, status, "testing its registers");
    if (status != ELK_OK)
        return elk_fail(status, "%s failed its register test: %s", hardware->uri, elk_last_error());
    return hardware->sensor_faulted ? read_temperature(hardware) : ELK_OK;
}
