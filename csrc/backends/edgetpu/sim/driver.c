/* The "sim" scheme, and the functions of sim.h. */
#include <errno.h>
#include <stdio.h>

#include "backends/edgetpu/address.h"
#include "backends/edgetpu/sim/device.h"
#include "base/os/clock.h"
#include "runtime/handles/sized.h"

#define LONGEST_DELAY_NS (3600 * ELK_SECOND)
#define ROOM_CELSIUS 45.0

/* sim.h finds a handle's device here, by its URI. Take this lock before a device's. */
static elk_mutex list_lock = ELK_MUTEX_INITIALIZER;
static elk_link open_devices = {&open_devices, &open_devices};

/* A forked child has none of its parent's devices. */
static void start_afresh(void)
{
    elk_mutex_init(&list_lock);
    elk_list_init(&open_devices);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, start_afresh);
}

void elk_sim_unlist(elk_sim_device *sim)
{
    elk_mutex_lock(&list_lock);
    elk_list_remove(&sim->link);
    elk_mutex_unlock(&list_lock);
}

/* On success, holds the device's lock until unlock_device(). */
static elk_status lock_device(elk_device *device, elk_sim_device **out_sim)
{
    if (!device) return elk_fail(ELK_INVALID_ARGUMENT, "the device is NULL");
    const elk_device_info *info = elk_device_get_info(device);
    if (strcmp(info->kind, "sim") != 0)
        return elk_fail(ELK_UNSUPPORTED, "%s is not a simulated device", info->uri);
    *out_sim = NULL;
    if (elk_device_is_open(device)) {
        elk_mutex_lock(&list_lock);
        for (elk_link *link = open_devices.next; link != &open_devices; link = link->next)
            if (!strcmp(ELK_CONTAINER(link, elk_sim_device, link)->uri, info->uri))
                *out_sim = ELK_CONTAINER(link, elk_sim_device, link);
        if (*out_sim) elk_mutex_lock(&(*out_sim)->lock);
        elk_mutex_unlock(&list_lock);
    }
    return *out_sim ? ELK_OK : elk_fail(ELK_CLOSED, "%s is closed", info->uri);
}

static void unlock_device(elk_sim_device *sim)
{
    elk_condition_broadcast(&sim->changed);
    elk_mutex_unlock(&sim->lock);
}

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

elk_status elk_sim_get_settings(elk_device *device, elk_sim_settings *out_settings)
{
    elk_sim_device *sim;
    ELK_TRY(lock_device(device, &sim));
    const elk_sim_settings settings = sim->settings;
    unlock_device(sim);
    return ELK_WRITE_SIZED(elk_sim_settings, &settings, out_settings);
}

elk_status elk_sim_set_settings(elk_device *device, const elk_sim_settings *settings)
{
    elk_sim_settings wanted;
    elk_sim_device *sim;
    ELK_TRY(ELK_READ_SIZED(elk_sim_settings, &wanted, settings));
    ELK_TRY(check_settings(&wanted));
    ELK_TRY(lock_device(device, &sim));
    sim->settings = wanted;
    unlock_device(sim);
    return ELK_OK;
}

elk_status elk_sim_inject(elk_device *device, const elk_sim_fault *fault)
{
    elk_sim_fault wanted;
    elk_sim_device *sim;
    ELK_TRY(ELK_READ_SIZED(elk_sim_fault, &wanted, fault));
    if (!fault || (unsigned)wanted.kind >= ELK_SIM_FAULT_KINDS)
        return elk_fail(ELK_INVALID_ARGUMENT, "the fault is NULL, or of an unknown kind");
    ELK_TRY(lock_device(device, &sim));
    const bool at_once = wanted.after == 0 && wanted.kind >= ELK_SIM_THERMAL_WARNING;
    sim->faults[wanted.kind].armed = !at_once;
    sim->faults[wanted.kind].fault = wanted;
    if (at_once) elk_sim_strike(sim, &wanted);
    unlock_device(sim);
    return ELK_OK;
}

elk_status elk_sim_replug(elk_device *device)
{
    elk_sim_device *sim;
    ELK_TRY(lock_device(device, &sim));
    elk_sim_power_on(sim, true);
    unlock_device(sim);
    return ELK_OK;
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
    elk_mutex_lock(&list_lock);
    elk_list_insert_before(&open_devices, &sim->link);
    elk_mutex_unlock(&list_lock);
    return elk_usb_open(&sim->transport, info, options, engine, out_backend);
}

const elk_driver elk_sim_driver = {.scheme = "sim", .find = sim_find, .open = sim_open};
