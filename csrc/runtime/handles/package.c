/* An open package: its settings and its end. */
#include "runtime/handles/package.h"

#include "runtime/handles/closing.h"
#include "runtime/handles/device.h"
#include "runtime/handles/drain.h"
#include "runtime/handles/signature.h"
#include "runtime/handles/sized.h"
#include "runtime/health/known_answer.h"
#include "runtime/requests/dispatch.h"
#include "runtime/requests/waiting.h"
#include "runtime/scheduling/admission.h"

void elk_model_bytes_release(elk_model_bytes *model)
{
    if (!model || !elk_refcount_release(&model->references)) return;
    elk_free_aligned(model->data);
    free(model);
}

void elk_package_reference(elk_package *package)
{
    elk_refcount_retain(&package->references);
}

void elk_package_unreference(elk_package *package)
{
    if (!elk_refcount_release(&package->references)) return;
    elk_engine *engine = package->engine;
    elk_known_answers_free(package->known_answers);
    elk_description_free(package->description);
    elk_mutex_destroy(&package->control);
    free(package);
    elk_engine_release(engine);
}

elk_status elk_package_check_open(const elk_package *package)
{
    if (package->open) return ELK_OK;
    return elk_fail(ELK_CLOSED, "the package is closed, or its device is: load the model again");
}

elk_status elk_package_lock(elk_package *package)
{
    ELK_TRY(elk_engine_lock(package->engine));
    const elk_status status = elk_package_check_open(package);
    if (status != ELK_OK) elk_mutex_unlock(&package->engine->lock);
    return status;
}

elk_status elk_package_check_raw_layout(const elk_package *package)
{
    ELK_TRY(elk_engine_require(package->engine, ELK_CAN_RAW_LAYOUT, "the raw layout"));
    if (package->has_raw_layout) return ELK_OK;
    return elk_fail(ELK_UNSUPPORTED, "this model has no raw layout: its inputs or outputs pass "
                                     "through operators on the host");
}

void elk_package_end_use(elk_package *package)
{
    if (--package->uses == 0 && !package->open) elk_condition_broadcast(&package->engine->changed);
}

elk_status elk_package_enter(elk_package *package)
{
    ELK_TRY(elk_package_lock(package));
    package->uses++;
    elk_mutex_unlock(&package->engine->lock);
    return ELK_OK;
}

void elk_package_leave(elk_package *package)
{
    elk_mutex_lock(&package->engine->lock);
    elk_package_end_use(package);
    elk_mutex_unlock(&package->engine->lock);
}

void elk_apply_preferences(elk_engine *engine)
{
    if (!engine->backend->ops->prefer) return;
    elk_mutex_lock(&engine->prefer_lock);
    elk_mutex_lock(&engine->lock);
    elk_preference most_demanding = ELK_PREFER_LOW_POWER;
    const bool any = !elk_list_empty(&engine->scheduler.flows);
    ELK_FOR_EACH (link, &engine->scheduler.flows) {
        const elk_preference preference = ELK_CONTAINER(link, elk_flow, link)->settings.preference;
        if (preference < most_demanding) most_demanding = preference;
    }
    elk_mutex_unlock(&engine->lock);
    if (any) engine->backend->ops->prefer(engine->backend, most_demanding);
    elk_mutex_unlock(&engine->prefer_lock);
}

void elk_device_prefer(elk_device *device, elk_preference preference)
{
    elk_engine *engine = device->engine;
    elk_mutex_lock(&engine->lock);
    ELK_FOR_EACH (link, &engine->packages) {
        elk_package *package = ELK_CONTAINER(link, elk_package, link);
        if (package->device == device) package->flow.settings.preference = preference;
    }
    elk_mutex_unlock(&engine->lock);
    elk_apply_preferences(engine);
}

void elk_package_unload(elk_package *package)
{
    elk_engine *engine = package->engine;
    elk_mutex_lock(&package->control);
    if (package->program) {
        elk_mutex_lock(&engine->lock);
        elk_drain(package);
        elk_scheduler_remove_flow(&package->flow);
        elk_mutex_unlock(&engine->lock);

        engine->backend->ops->unload(engine->backend, package->program);
        package->program = NULL;
        elk_model_bytes_release(package->model);
        package->model = NULL;
        elk_apply_preferences(engine);

        /* Last, because the device closes its backend once it lists no package. */
        elk_mutex_lock(&engine->lock);
        elk_list_remove(&package->link);
        elk_mutex_unlock(&engine->lock);
        package->unloaded = true;
    }
    elk_mutex_unlock(&package->control);
}

static void *unload_and_unreference(void *package)
{
    elk_package_unload(package);
    elk_package_unreference(package);
    return NULL;
}

elk_status elk_package_close(elk_package *package, bool cancel)
{
    if (elk_engine_is_inherited(package->engine) || package->unloaded) return ELK_OK;
    elk_package_reference(package);
    return elk_close(&(elk_scope){.engine = package->engine, .package = package}, cancel,
                     unload_and_unreference, package);
}

void elk_package_retain(elk_package *package)
{
    if (package) elk_refcount_retain(&package->handles);
}

static void *drop_last_handle(void *argument)
{
    elk_package *package = argument;
    elk_package_unload(package);
    elk_device_release(package->device);
    elk_package_unreference(package);
    return NULL;
}

void elk_package_release(elk_package *package)
{
    if (!package || !elk_refcount_release(&package->handles)) return;
    if (elk_engine_is_inherited(package->engine)) return;
    if (package->unloaded) {
        drop_last_handle(package);
        return;
    }
    elk_package_reference(package);
    elk_close_on_release(&(elk_scope){.engine = package->engine, .package = package},
                         drop_last_handle, package);
    elk_package_unreference(package);
}

uint64_t elk_package_id(const elk_package *package)
{
    return package->id;
}

elk_device *elk_package_device(const elk_package *package)
{
    return package->device;
}

bool elk_package_is_open(const elk_package *package)
{
    if (elk_engine_lock(package->engine) != ELK_OK) return false;
    const bool open = package->open;
    elk_mutex_unlock(&package->engine->lock);
    return open;
}

const elk_description *elk_package_description(const elk_package *package)
{
    return package->description;
}

static elk_status describe(elk_package *package, const elk_description *entry,
                           const elk_shape *shapes, elk_description **out_description)
{
    ELK_TRY(elk_package_enter(package));
    elk_backend *backend = package->engine->backend;
    const elk_status status =
        backend->ops->describe
            ? backend->ops->describe(backend, package->program, entry, shapes, out_description)
            : elk_fail(ELK_UNSUPPORTED, "%s cannot describe a model for other shapes",
                       package->engine->info.uri);
    elk_package_leave(package);
    return status;
}

elk_status elk_package_describe_call(elk_package *package, const elk_call *call,
                                     elk_description **out_description)
{
    elk_call own;
    const elk_description *entry;
    ELK_TRY(elk_call_read(package->description, call, &own, &entry));
    ELK_TRY(elk_check_may_wait("describe a call"));
    elk_shape *shapes = calloc(entry->summary.input_count + 1, sizeof *shapes);
    if (!shapes) return elk_out_of_memory();
    elk_status status = elk_call_read_shapes(&own, entry, shapes);
    if (status == ELK_OK) status = describe(package, entry, shapes, out_description);
    free(shapes);
    return status;
}

elk_status elk_package_verify_signature(elk_package *package, const char *public_key,
                                        const char *signature)
{
    if (package->device->adopted)
        return elk_fail(ELK_UNSUPPORTED, "a pipeline has no file of its own: verify each segment");
    if (!package->has_file) return elk_refuse_to_verify_by_name();
    ELK_TRY(elk_package_enter(package));
    const elk_status status =
        elk_verify_signature(package->model->data, package->model->size, public_key, signature);
    elk_package_leave(package);
    return status;
}

elk_status elk_package_get_settings(elk_package *package, elk_package_settings *out_settings)
{
    ELK_TRY(elk_engine_lock(package->engine));
    const elk_package_settings settings = package->flow.settings;
    elk_mutex_unlock(&package->engine->lock);
    return ELK_WRITE_SIZED(elk_package_settings, &settings, out_settings);
}

static elk_status check_settings(const elk_engine *engine, const elk_package_settings *settings)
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
    ELK_TRY(check_settings(package->engine, &wanted));
    ELK_TRY(elk_package_enter(package));
    elk_mutex_lock(&package->engine->lock);
    package->flow.settings = wanted;
    elk_dispatch_and_unlock(package->engine);
    elk_apply_preferences(package->engine);
    elk_package_leave(package);
    return ELK_OK;
}
