/* Listing what is behind a device handle: its members, its server's models and its packages. */
#include "runtime/handles/device.h"
#include "runtime/handles/package.h"

elk_status elk_device_list_members(elk_device *device, elk_device_visitor visit, void *user_data)
{
    ELK_TRY(elk_device_enter(device));
    elk_backend *backend = device->engine->backend;
    elk_status status = ELK_OK;
    if (backend->ops->list_members)
        status = backend->ops->list_members(backend, visit, user_data);
    else
        visit(user_data, &device->engine->info);
    elk_device_leave(device);
    return status;
}

elk_status elk_device_list_served_names(elk_device *device, elk_name_visitor visit, void *user_data)
{
    ELK_TRY(elk_engine_require(device->engine, ELK_CAN_LOAD_BY_NAME, "served names"));
    ELK_TRY(elk_device_enter(device));
    elk_backend *backend = device->engine->backend;
    const elk_status status = backend->ops->list_served_names(backend, visit, user_data);
    elk_device_leave(device);
    return status;
}

/* Fails for a package whose last reference is being released. */
static bool try_retain(elk_package *package)
{
    int count = package->references;
    while (count && !atomic_compare_exchange_weak(&package->references, &count, count + 1)) {
    }
    return count > 0;
}

/* The handle's open packages, retained. NULL if there is no memory. */
static elk_package **retain_packages(const elk_device *device, size_t *out_count)
    ELK_REQUIRES(device->engine->lock)
{
    elk_engine *engine = device->engine;
    size_t capacity = 1, count = 0;
    ELK_FOR_EACH (link, &engine->packages) capacity++;
    elk_package **packages = calloc(capacity, sizeof(elk_package *));
    if (!packages) return NULL;
    ELK_FOR_EACH (link, &engine->packages) {
        elk_package *package = elk_package_at(link);
        elk_engine_assume_same(engine, package->engine);
        if (count < capacity && package->device == device && package->stage == ELK_STAGE_OPEN &&
            try_retain(package))
            packages[count++] = package;
    }
    *out_count = count;
    return packages;
}

elk_status elk_device_list_packages(elk_device *device,
                                    void (*visit)(void *user_data, elk_package *package),
                                    void *user_data)
{
    ELK_TRY(elk_engine_check_process(device->engine));
    elk_mutex_lock(&device->engine->lock);
    size_t count = 0;
    elk_package **packages = retain_packages(device, &count);
    elk_mutex_unlock(&device->engine->lock);
    if (!packages) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        visit(user_data, packages[i]);
        elk_package_release(packages[i]);
    }
    free(packages);
    return ELK_OK;
}
