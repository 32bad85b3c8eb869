/* What can be asked of a package, other than to run. */
#include "runtime/handles/package.h"

#include "runtime/handles/device.h"
#include "runtime/handles/signature.h"
#include "runtime/requests/operands.h"
#include "runtime/requests/waiting.h"

elk_status elk_package_check_open(const elk_package *package)
{
    if (package->stage == ELK_STAGE_OPEN) return ELK_OK;
    return elk_fail(ELK_CLOSED, "the package is closed, or its device is: load the model again");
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
    if (--package->uses == 0 && package->stage != ELK_STAGE_OPEN)
        elk_condition_broadcast(&package->engine->changed);
}

elk_status elk_package_enter(elk_package *package)
{
    ELK_TRY(elk_engine_check_process(package->engine));
    elk_mutex_lock(&package->engine->lock);
    const elk_status status = elk_package_check_open(package);
    if (status == ELK_OK) package->uses++;
    elk_mutex_unlock(&package->engine->lock);
    return status;
}

void elk_package_leave(elk_package *package)
{
    elk_mutex_lock(&package->engine->lock);
    elk_package_end_use(package);
    elk_mutex_unlock(&package->engine->lock);
}

void elk_package_retain(elk_package *package)
{
    if (package) elk_refcount_retain(&package->references);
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
    if (elk_engine_is_inherited(package->engine)) return false;
    elk_mutex_lock(&package->engine->lock);
    const bool open = package->stage == ELK_STAGE_OPEN;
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

elk_status elk_package_open_file(elk_package *package, elk_model_file **out_file)
{
    if (package->device->adopted || !package->has_file)
        return elk_fail(ELK_UNSUPPORTED, "a pipeline, or a model loaded by name, has no file here");
    ELK_TRY(elk_package_enter(package));
    const elk_status status = elk_model_file_open_shared(package->model, out_file);
    elk_package_leave(package);
    return status;
}
