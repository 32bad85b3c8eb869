/* The settings of devices and of packages. */
#include "runtime/handles/settings.h"

#include <math.h>

#include "runtime/handles/package.h"
#include "runtime/handles/sized.h"
#include "runtime/health/selftest.h"
#include "runtime/requests/dispatch.h"
#include "runtime/scheduling/admission.h"

elk_status elk_device_get_settings(elk_device *device, elk_device_settings *out_settings)
{
    ELK_TRY(elk_engine_check_process(device->engine));
    elk_mutex_lock(&device->engine->lock);
    const elk_device_settings settings = device->engine->settings;
    elk_mutex_unlock(&device->engine->lock);
    return ELK_WRITE_SIZED(elk_device_settings, &settings, out_settings);
}

static elk_status check_device_settings(const elk_engine *engine,
                                        const elk_device_settings *settings)
{
    ELK_TRY(elk_check_max_pending(settings->max_pending));
    if (settings->realtime) ELK_TRY(elk_engine_require(engine, ELK_CAN_REALTIME, "real-time mode"));
    if ((unsigned)settings->selftest_policy > ELK_SELFTEST_AT_INTERVAL)
        return elk_fail(ELK_INVALID_ARGUMENT, "%d is not an elk_selftest_policy",
                        settings->selftest_policy);
    if (settings->selftest_policy == ELK_SELFTEST_AT_INTERVAL &&
        settings->selftest_interval_ns < ELK_MILLISECOND)
        return elk_fail(ELK_INVALID_ARGUMENT, "the self-test interval must be 1 ms or more");
    if (!isfinite(settings->clock_hz) || settings->clock_hz < 0 || !isfinite(settings->bandwidth) ||
        settings->bandwidth < 0)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "clock_hz is %g and bandwidth is %g: each must be a positive number",
                        settings->clock_hz, settings->bandwidth);
    return ELK_OK;
}

static void pass_on_rates(elk_device *device, elk_rates old, elk_rates new)
{
    if (elk_device_enter(device) != ELK_OK) return;
    elk_backend *backend = device->engine->backend;
    if (backend->ops->assume_rates)
        backend->ops->assume_rates(backend, new.clock_hz != old.clock_hz ? new.clock_hz : 0,
                                   new.bandwidth != old.bandwidth ? new.bandwidth : 0);
    elk_device_leave(device);
}

elk_status elk_device_set_settings(elk_device *device, const elk_device_settings *settings)
{
    elk_engine *engine = device->engine;
    elk_device_settings wanted;
    ELK_TRY(ELK_READ_SIZED(elk_device_settings, &wanted, settings));
    ELK_TRY(check_device_settings(engine, &wanted));
    ELK_TRY(elk_engine_check_process(engine));
    elk_mutex_lock(&engine->lock);
    elk_status status = elk_device_check_open(device);
    if (status == ELK_OK) status = elk_selftest_prepare(engine, wanted.selftest_policy);
    if (status != ELK_OK) {
        elk_mutex_unlock(&engine->lock);
        return status;
    }
    engine->settings = wanted;
    const elk_rates old = engine->scheduler.rates, new = {wanted.clock_hz, wanted.bandwidth};
    engine->scheduler.rates = new;
    elk_condition_broadcast(&engine->changed);
    elk_dispatch_and_unlock(engine);
    pass_on_rates(device, old, new);
    return ELK_OK;
}

void elk_apply_preferences(elk_engine *engine)
{
    if (!engine->backend->ops->prefer || elk_list_empty(&engine->scheduler.flows)) return;
    elk_preference most_demanding = ELK_PREFER_LOW_POWER;
    ELK_FOR_EACH (link, &engine->scheduler.flows) {
        const elk_preference preference = ELK_CONTAINER(link, elk_flow, link)->settings.preference;
        if (preference < most_demanding) most_demanding = preference;
    }
    engine->backend->ops->prefer(engine->backend, most_demanding);
}

void elk_device_prefer(elk_device *device, elk_preference preference)
{
    elk_engine *engine = device->engine;
    elk_mutex_lock(&engine->lock);
    ELK_FOR_EACH (link, &engine->packages) {
        elk_package *package = elk_package_at(link);
        elk_engine_assume_same(engine, package->engine);
        if (package->device == device) package->flow.settings.preference = preference;
    }
    elk_apply_preferences(engine);
    elk_mutex_unlock(&engine->lock);
}

elk_status elk_package_get_settings(elk_package *package, elk_package_settings *out_settings)
{
    ELK_TRY(elk_engine_check_process(package->engine));
    elk_mutex_lock(&package->engine->lock);
    const elk_package_settings settings = package->flow.settings;
    elk_mutex_unlock(&package->engine->lock);
    return ELK_WRITE_SIZED(elk_package_settings, &settings, out_settings);
}

static elk_status check_package_settings(const elk_engine *engine,
                                         const elk_package_settings *settings)
{
    ELK_TRY(elk_check_timing(settings));
    if ((unsigned)settings->preference > ELK_PREFER_LOW_POWER)
        return elk_fail(ELK_INVALID_ARGUMENT, "%d is not an elk_preference", settings->preference);
    if (settings->preference != ELK_PREFER_FAST)
        ELK_TRY(elk_engine_require(engine, ELK_CAN_PREFER, "execution preferences"));
    if (settings->transfer_timeout_ns || settings->execution_timeout_ns)
        ELK_TRY(elk_engine_require(engine, ELK_CAN_WATCHDOG, "watchdogs"));
    if (settings->period_ns)
        ELK_TRY(elk_engine_require(engine, ELK_CAN_REALTIME, "real-time mode"));
    return ELK_OK;
}

elk_status elk_package_set_settings(elk_package *package, const elk_package_settings *settings)
{
    elk_package_settings wanted;
    ELK_TRY(ELK_READ_SIZED(elk_package_settings, &wanted, settings));
    ELK_TRY(check_package_settings(package->engine, &wanted));
    ELK_TRY(elk_engine_check_process(package->engine));
    elk_mutex_lock(&package->engine->lock);
    const elk_status status = elk_package_check_open(package);
    if (status == ELK_OK) {
        package->flow.settings = wanted;
        elk_apply_preferences(package->engine);
    }
    return elk_dispatch_and_return(package->engine, status);
}
