/* Decides when to start a chip, how often to retry its recovery, and how long callers wait. */
#include "backends/edgetpu/lifecycle.h"

#include <math.h>
#include <stdio.h>

#include "base/interrupt.h"
#include "base/log.h"

#define LONGEST_BACKOFF_NS (4 * ELK_SECOND)

/* Between searches for a missing device: while requests wait, and once they no longer do. */
#define SEARCH_PAUSE_NS (25 * ELK_MILLISECOND)
#define IDLE_SEARCH_PAUSE_NS ELK_SECOND

/* After a search that took this long, the next waits as long. Otherwise each queued request would
 * wait for a slow search of its own. */
#define SLOW_SEARCH_NS (250 * ELK_MILLISECOND)

/* An attempt is reported as a stuck reset only after this long. Until then it may be an ordinary
 * search, and the previous attempt's error says more. */
#define LONGEST_SEARCH_NS (2 * ELK_SECOND)

/* Between resets of a device that is there, does not start, and is not being asked for. */
#define IDLE_RESET_PAUSE_NS (30 * ELK_SECOND)

/* How soon a startup that nobody waits for is noticed to have ended. */
#define STARTUP_POLL_NS (10 * ELK_MILLISECOND)

static elk_tpu_mode wanted_mode(const elk_tpu_hardware *hardware)
{
    return (elk_tpu_mode){.clock = hardware->wanted_clock,
                          .halted = hardware->mode.halted,
                          .unhinted =
                              hardware->bus->follows_hints && hardware->unhinted_models > 0};
}

bool elk_tpu_hardware_is_ready(const elk_tpu_hardware *hardware)
{
    const elk_tpu_mode wanted = wanted_mode(hardware);
    return elk_tpu_hardware_is_running(hardware) && wanted.clock == hardware->mode.clock &&
           wanted.unhinted == hardware->mode.unhinted;
}

/* Faults. */

/* With this thread's last error as the reason. */
static elk_status declare_fault(elk_tpu_hardware *hardware, elk_status status)
{
    elk_error_save(&hardware->last_failure, status);
    hardware->faulted = true;
    hardware->celsius = NAN;
    hardware->next_idle_try_ns = elk_now_ns();
    hardware->give_up_ns = elk_deadline_in(ELK_TPU_MAX_WAIT_NS);
    /* A bus is interrupted only while it waits for a device that has failed to answer. */
    elk_engine_fault(hardware->engine, status == ELK_CANCELLED ? ELK_DEVICE_LOST : status);
    return elk_error_restore(&hardware->last_failure);
}

static elk_status add_stage_to_error(const elk_tpu_hardware *hardware, elk_status status,
                                     const char *stage)
{
    return elk_fail(status, "%s failed while %s: %s", hardware->uri, stage, elk_last_error());
}

elk_status elk_tpu_hardware_fail(elk_tpu_hardware *hardware, elk_status status, const char *stage)
{
    elk_tpu_bus *bus = hardware->bus;
    const bool timed_out = status == ELK_DEADLINE_EXCEEDED;
    elk_error symptom;
    elk_error_save(&symptom, status);
    bus->ops->abort(bus);
    const elk_status cause = status == ELK_CANCELLED ? ELK_OK : bus->ops->diagnose(bus, status);
    if (cause != ELK_OK && cause != ELK_DEVICE_LOST)
        return declare_fault(hardware, add_stage_to_error(hardware, cause, stage));

    status = elk_error_restore(&symptom);
    if (cause == ELK_DEVICE_LOST) status = cause;
    if (!timed_out)
        add_stage_to_error(hardware, status, stage);
    else if (cause == ELK_DEVICE_LOST)
        elk_set_error("%s no longer answers: %s. Replug it", hardware->uri, elk_last_error());
    return declare_fault(hardware, status);
}

/* Startups. */

static elk_status begin_startup(elk_tpu_hardware *hardware, elk_tpu_startup_kind kind)
{
    elk_tpu_forget_parameters(hardware);
    hardware->mode = wanted_mode(hardware);
    hardware->startup_began_ns = elk_now_ns();
    return elk_tpu_startup_begin(hardware->bus, kind, hardware->mode, &hardware->startup);
}

static elk_status finish_startup(elk_tpu_hardware *hardware, bool *out_connected)
{
    const elk_status status = elk_tpu_startup_finish(hardware->startup, out_connected);
    hardware->startup = NULL;
    if (status != ELK_OK) return status;
    hardware->clock = hardware->mode.clock;
    hardware->link_bits_per_second = hardware->bus->link_bits_per_second;
    return ELK_OK;
}

/* Failures have been reported as faults, from which the chip recovers. */
static void begin_restart(elk_tpu_hardware *hardware)
{
    elk_status status = hardware->bus->ops->stop(hardware->bus);
    if (status == ELK_OK) status = begin_startup(hardware, ELK_STARTUP_RESTART);
    if (status != ELK_OK) (void)elk_tpu_hardware_fail(hardware, status, "restarting the chip");
}

static void back_off(elk_tpu_hardware *hardware)
{
    hardware->next_try_ns = elk_deadline_in(hardware->backoff_ns);
    hardware->backoff_ns = elk_earlier(2 * hardware->backoff_ns, LONGEST_BACKOFF_NS);
}

static bool is_harmless_to_repeat(elk_status status)
{
    return status == ELK_DEVICE_NOT_FOUND || status == ELK_DEVICE_BUSY ||
           status == ELK_DEVICE_PERMISSION || status == ELK_FIRMWARE_MISSING ||
           status == ELK_OUT_OF_MEMORY;
}

static void note_failed_recovery(elk_tpu_hardware *hardware, elk_status status)
{
    elk_error_save(&hardware->last_failure, status);
    elk_log(ELK_LOG_DEBUG, "%s has not recovered: %s", hardware->uri, elk_last_error());
    if (is_harmless_to_repeat(status)) {
        const bool was_slow = elk_now_ns() - hardware->startup_began_ns >= SLOW_SEARCH_NS;
        hardware->next_try_ns = elk_deadline_in(was_slow ? SLOW_SEARCH_NS : SEARCH_PAUSE_NS);
    } else {
        back_off(hardware);
    }
    const int64_t idle_pause_ns =
        is_harmless_to_repeat(status) ? IDLE_SEARCH_PAUSE_NS : IDLE_RESET_PAUSE_NS;
    hardware->next_idle_try_ns =
        elk_deadline_in(hardware->next_try_ns < hardware->give_up_ns ? 0 : idle_pause_ns);
}

static void begin_recovery(elk_tpu_hardware *hardware)
{
    const elk_status status = begin_startup(hardware, ELK_STARTUP_RECONNECT);
    if (status != ELK_OK) note_failed_recovery(hardware, status);
}

static void handle_startup_result(elk_tpu_hardware *hardware)
{
    bool connected;
    const elk_status status = finish_startup(hardware, &connected);
    if (!hardware->faulted) {
        if (status != ELK_OK)
            (void)declare_fault(hardware,
                                add_stage_to_error(hardware, status, "restarting the chip"));
    } else if (status != ELK_OK) {
        note_failed_recovery(hardware, status);
    } else {
        back_off(hardware);
        hardware->faulted = hardware->sensor_faulted = false;
        hardware->resets++;
        elk_log(ELK_LOG_INFO, "%s has recovered", hardware->uri);
        elk_engine_recovered(hardware->engine);
    }
}

/* After this, nobody waits for the current startup. */
static int64_t startup_due(const elk_tpu_hardware *hardware)
{
    const bool follows_fault =
        hardware->faulted && hardware->startup_began_ns < hardware->give_up_ns;
    return follows_fault ? hardware->give_up_ns : hardware->startup_began_ns + ELK_TPU_MAX_WAIT_NS;
}

static void note_overdue_startup(elk_tpu_hardware *hardware)
{
    const elk_status status = elk_fail(ELK_DEVICE_LOST, "its reset is still under way");
    if (hardware->faulted) {
        if (elk_now_ns() - hardware->startup_began_ns > LONGEST_SEARCH_NS)
            elk_error_save(&hardware->last_failure, status);
        return;
    }
    (void)declare_fault(hardware, add_stage_to_error(hardware, status, "restarting the chip"));
    hardware->give_up_ns = elk_now_ns();
}

/* Waits for the startup until `until_ns` at most. ELK_DEADLINE_EXCEEDED if it is overdue. */
static elk_status wait_for_startup(elk_tpu_hardware *hardware, int64_t until_ns)
{
    const int64_t due_ns = startup_due(hardware);
    const elk_status status =
        elk_tpu_startup_wait(hardware->startup, elk_earlier(until_ns, due_ns));
    if (status == ELK_OK) handle_startup_result(hardware);
    if (status != ELK_DEADLINE_EXCEEDED) return status;
    if (elk_now_ns() < due_ns) return ELK_OK;
    note_overdue_startup(hardware);
    return status;
}

/* Waiting for the chip. */

static elk_status fail_as_not_recovered(const elk_tpu_hardware *hardware)
{
    /* A lack of memory says nothing of the device. */
    if (elk_error_restore(&hardware->last_failure) == ELK_OUT_OF_MEMORY) return ELK_OUT_OF_MEMORY;
    return elk_fail(ELK_DEVICE_LOST, "%s has not come back after a fault: %s", hardware->uri,
                    elk_last_error());
}

elk_status elk_tpu_hardware_make_ready(elk_tpu_hardware *hardware, elk_job *job)
{
    /* Once the time for waiting is over, a caller still gets one attempt, if that is soon. */
    for (bool has_tried = false; !elk_tpu_hardware_is_ready(hardware);) {
        ELK_TRY(job ? elk_job_check(job) : elk_check_interrupt());
        const int64_t now_ns = elk_now_ns(), poll_ns = now_ns + SEARCH_PAUSE_NS;
        if (hardware->startup) {
            const elk_status status = wait_for_startup(hardware, poll_ns);
            if (status != ELK_OK)
                return status == ELK_CANCELLED ? status : fail_as_not_recovered(hardware);
        } else if (!hardware->faulted) {
            begin_restart(hardware);
        } else if (hardware->next_try_ns >
                   elk_later(hardware->give_up_ns, has_tried ? 0 : poll_ns)) {
            return fail_as_not_recovered(hardware);
        } else if (now_ns >= hardware->next_try_ns) {
            begin_recovery(hardware);
            has_tried = true;
        } else {
            elk_sleep_until(elk_earlier(hardware->next_try_ns, poll_ns));
        }
    }
    return ELK_OK;
}

elk_status elk_tpu_hardware_restart(elk_tpu_hardware *hardware)
{
    const uint64_t resets = hardware->resets;
    if (elk_tpu_hardware_is_running(hardware)) begin_restart(hardware);
    ELK_TRY(elk_tpu_hardware_make_ready(hardware, NULL));
    hardware->resets = resets + 1;
    return ELK_OK;
}

int64_t elk_tpu_hardware_recovery_due(const elk_tpu_hardware *hardware)
{
    if (hardware->startup) return elk_deadline_in(STARTUP_POLL_NS);
    return hardware->faulted ? elk_later(hardware->next_try_ns, hardware->next_idle_try_ns)
                             : ELK_FOREVER;
}

void elk_tpu_hardware_continue_recovery(elk_tpu_hardware *hardware)
{
    if (hardware->startup)
        (void)wait_for_startup(hardware, 0);
    else if (elk_now_ns() >= elk_tpu_hardware_recovery_due(hardware))
        begin_recovery(hardware);
}

/* Opening and closing. */

static elk_status await_first_start(elk_tpu_hardware *hardware)
{
    const int64_t limit_ns = hardware->bus->open_limit_ns;
    const elk_status waited = elk_tpu_startup_wait(hardware->startup, elk_deadline_in(limit_ns));
    if (waited == ELK_CANCELLED) return waited;
    if (waited != ELK_OK)
        return elk_fail(ELK_DEVICE_LOST,
                        "cannot open %s: the kernel has been resetting it for %g s. Cut its power "
                        "and try again",
                        hardware->uri, (double)limit_ns / ELK_SECOND);
    bool connected;
    const elk_status status = finish_startup(hardware, &connected);
    if (status == ELK_OK) return ELK_OK;
    return connected ? add_stage_to_error(hardware, status, "starting the chip")
                     : elk_fail(status, "cannot open %s: %s", hardware->uri, elk_last_error());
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
    elk_status status = begin_startup(hardware, ELK_STARTUP_CONNECT);
    if (status == ELK_OK) status = await_first_start(hardware);
    back_off(hardware); /* connecting has just reset the device */
    if (status == ELK_OK) return ELK_OK;

    elk_error error;
    elk_error_save(&error, status);
    hardware->faulted = true;
    elk_tpu_hardware_close(hardware);
    return elk_error_restore(&error);
}

void elk_tpu_hardware_close(elk_tpu_hardware *hardware)
{
    if (hardware->startup)
        elk_tpu_startup_abandon(hardware->startup);
    else
        elk_tpu_close_bus(hardware->bus, !hardware->faulted);
}
