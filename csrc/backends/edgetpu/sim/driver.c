/* The "sim" scheme, and the functions of sim.h. */
#include <errno.h>
#include <stdio.h>

#include "backends/edgetpu/address.h"
#include "backends/edgetpu/sim/board.h"
#include "backends/edgetpu/sim/core.h"
#include "backends/edgetpu/sim/open_devices.h"
#include "backends/edgetpu/sim/transport.h"
#include "base/os/clock.h"
#include "runtime/handles/sized.h"

#define LONGEST_DELAY_NS (3600 * ELK_SECOND)
#define ROOM_CELSIUS 45.0

static elk_status check_settings(const elk_sim_settings *settings)
{
    if (settings->compute_ns < 0 || settings->compute_ns > LONGEST_DELAY_NS ||
        settings->turnaround_ns < 0 || settings->turnaround_ns > LONGEST_DELAY_NS)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "sim's delays must be from 0 to an hour, not %g s and %g s",
                        (double)settings->compute_ns / ELK_SECOND,
                        (double)settings->turnaround_ns / ELK_SECOND);
    if (settings->bandwidth == 0 || settings->bandwidth >= 1) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT,
                    "sim's bandwidth must be at least 1 byte a second, or 0 for no limit, not %g",
                    settings->bandwidth);
}

static void get_settings(elk_sim_device *sim, void *out_settings) ELK_REQUIRES(sim->lock)
{
    *(elk_sim_settings *)out_settings = sim->settings;
}

elk_status elk_sim_get_settings(elk_device *device, elk_sim_settings *out_settings)
{
    elk_sim_settings settings;
    ELK_TRY(elk_sim_with_device(device, get_settings, &settings));
    return ELK_WRITE_SIZED(elk_sim_settings, &settings, out_settings);
}

static void set_settings(elk_sim_device *sim, void *settings) ELK_REQUIRES(sim->lock)
{
    sim->settings = *(const elk_sim_settings *)settings;
}

elk_status elk_sim_set_settings(elk_device *device, const elk_sim_settings *settings)
{
    elk_sim_settings wanted;
    ELK_TRY(ELK_READ_SIZED(elk_sim_settings, &wanted, settings));
    ELK_TRY(check_settings(&wanted));
    return elk_sim_with_device(device, set_settings, &wanted);
}

static void inject(elk_sim_device *sim, void *argument) ELK_REQUIRES(sim->lock)
{
    const elk_sim_fault *fault = argument;
    const bool at_once = fault->after == 0 && fault->kind >= ELK_SIM_THERMAL_WARNING;
    sim->faults[fault->kind].armed = !at_once;
    sim->faults[fault->kind].fault = *fault;
    if (at_once) elk_sim_apply_fault(sim, fault);
}

elk_status elk_sim_inject(elk_device *device, const elk_sim_fault *fault)
{
    elk_sim_fault wanted;
    ELK_TRY(ELK_READ_SIZED(elk_sim_fault, &wanted, fault));
    if (!fault || (unsigned)wanted.kind >= ELK_SIM_FAULT_KINDS)
        return elk_fail(ELK_INVALID_ARGUMENT, "the fault is NULL, or of an unknown kind");
    return elk_sim_with_device(device, inject, &wanted);
}

static void replug(elk_sim_device *sim, void *unused) ELK_REQUIRES(sim->lock)
{
    (void)unused;
    elk_sim_power_on(sim, true);
}

elk_status elk_sim_replug(elk_device *device)
{
    return elk_sim_with_device(device, replug, NULL);
}

/* 0 if it is not set. Whole numbers read the same in every locale. */
static elk_status read_variable(const char *name, int64_t most, int64_t *out_value)
{
    const char *text = getenv(name);
    *out_value = 0;
    if (!text || !text[0]) return ELK_OK;
    char *end;
    errno = 0;
    *out_value = strtoll(text, &end, 10);
    if (errno == 0 && !*end && *out_value >= 0 && *out_value <= most) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT, "$%s must be a whole number from 0 to %lld, not '%.100s'",
                    name, (long long)most, text);
}

static elk_status read_environment(elk_sim_settings *settings)
{
    const int64_t longest_us = LONGEST_DELAY_NS / ELK_MICROSECOND;
    int64_t compute_us, turnaround_us, bandwidth, pattern;
    ELK_TRY(read_variable("ELKHORN_SIM_COMPUTE_US", longest_us, &compute_us));
    ELK_TRY(read_variable("ELKHORN_SIM_TURNAROUND_US", longest_us, &turnaround_us));
    ELK_TRY(read_variable("ELKHORN_SIM_BYTES_PER_S", INT64_MAX, &bandwidth));
    ELK_TRY(read_variable("ELKHORN_SIM_PATTERN", 1, &pattern));
    *settings = (elk_sim_settings){.compute_ns = compute_us * ELK_MICROSECOND,
                                   .turnaround_ns = turnaround_us * ELK_MICROSECOND,
                                   .bandwidth = (double)bandwidth,
                                   .pattern_outputs = pattern,
                                   .celsius = ROOM_CELSIUS};
    return ELK_OK;
}

/* "sim" means the first of this many that is available. */
enum { WILDCARD_DEVICES = 16 };

static elk_status sim_find(const char *address, elk_device_visitor visit, void *user_data)
{
    const long number = address[0] ? elk_address_number(address) : 0;
    if (number < 0)
        return elk_fail(ELK_INVALID_ARGUMENT, "'sim:%.200s' is misspelt: write sim, or sim:1",
                        address);
    elk_device_info info = {.kind = "sim", .name = "Simulated Edge TPU", .accelerator = true};
    for (long i = 0; i < (address[0] ? 1 : WILDCARD_DEVICES); i++) {
        snprintf(info.uri, sizeof info.uri, "sim:%ld", number + i);
        visit(user_data, &info);
    }
    return ELK_OK;
}

static elk_status sim_open(const elk_device_info *info, const elk_open_options *options,
                           elk_engine *engine, elk_backend **out_backend)
{
    elk_sim_settings settings;
    elk_sim_device *sim;
    ELK_TRY(read_environment(&settings));
    ELK_TRY(elk_sim_device_create(&settings, &sim));
    memcpy(sim->uri, info->uri, sizeof sim->uri);
    elk_sim_list(sim);
    return elk_usb_open(&sim->transport, info, options, engine, out_backend);
}

const elk_driver elk_sim_driver = {.scheme = "sim", .find = sim_find, .open = sim_open};
