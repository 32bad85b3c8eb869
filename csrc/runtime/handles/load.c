/* Making packages: loading a model, and creating another instance of one. */
#include "runtime/handles/load.h"

#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/os/file.h"
#include "format/tflite/model.h"
#include "runtime/handles/device.h"
#include "runtime/handles/settings.h"
#include "runtime/handles/signature.h"
#include "runtime/handles/sized.h"
#include "runtime/health/selftest.h"
#include "runtime/requests/waiting.h"

enum { MAX_LOAD_SHAPES = 4096 };

static elk_status check_name(const elk_engine *engine, const elk_model_source *source)
{
    if (!source->options->name) return ELK_OK;
    if (source->size || source->path)
        return elk_fail(ELK_INVALID_ARGUMENT, "give a model or a served name, not both");
    ELK_TRY(elk_engine_require(engine, ELK_CAN_LOAD_BY_NAME,
                               "loading by name, which is for a server's models: give the file"));
    return source->options->public_key ? elk_refuse_to_verify_by_name() : ELK_OK;
}

/* Whether two entries name one input in the same way. The backend resolves the names. */
static bool have_same_key(const elk_input_shape *a, const elk_input_shape *b)
{
    if (a->name && b->name) return strcmp(a->name, b->name) == 0;
    return !a->name && !b->name && a->index == b->index;
}

/* NULL, or what is wrong with `shapes[index]`. */
static const char *shape_problem(const elk_input_shape *shapes, size_t index)
{
    const elk_input_shape *given = &shapes[index];
    if (given->rank < 0 || given->rank > ELK_MAX_RANK) return "must have a rank from 0 to 8";
    elk_shape shape = {.rank = given->rank};
    for (int axis = 0; axis < given->rank; axis++) {
        if (given->shape[axis] < 0) return "has a negative dimension: give each one's real size";
        shape.dims[axis] = given->shape[axis];
    }
    if (!elk_tensor_set_shape(&(elk_tensor){.dtype = ELK_UINT8}, &shape))
        return "is too large: a tensor has at most 1 GiB";
    for (size_t i = 0; i < index; i++)
        if (have_same_key(&shapes[i], given)) return "is given twice";
    return NULL;
}

static elk_status check_shapes(const elk_load_options *options)
{
    if (options->shape_count && !options->shapes)
        return elk_fail(ELK_INVALID_ARGUMENT, "shape_count is %zu, and shapes is NULL",
                        options->shape_count);
    if (options->shape_count > MAX_LOAD_SHAPES)
        return elk_fail(ELK_INVALID_ARGUMENT, "%zu input shapes are over the limit of %d",
                        options->shape_count, MAX_LOAD_SHAPES);
    for (size_t i = 0; i < options->shape_count; i++) {
        const elk_input_shape *given = &options->shapes[i];
        const char *problem = shape_problem(options->shapes, i);
        if (!problem) continue;
        return given->name ? elk_fail(ELK_INVALID_ARGUMENT, "the shape of input '%.200s' %s",
                                      given->name, problem)
                           : elk_fail(ELK_INVALID_ARGUMENT, "the shape of input %zu %s",
                                      given->index, problem);
    }
    return ELK_OK;
}

static elk_status check_signature(const elk_model_source *source)
{
    const elk_load_options *options = source->options;
    if (source->for_member) return ELK_OK;
    if (!options->public_key) {
        if (!options->signature) return ELK_OK;
        return elk_fail(ELK_INVALID_ARGUMENT, "a signature needs a public key to be checked with");
    }
    if (options->signature || !source->path)
        return elk_verify_signature(source->data, source->size, options->public_key,
                                    options->signature);

    char path[ELK_PATH_BYTES + sizeof ".minisig"];
    snprintf(path, sizeof path, "%s.minisig", source->path);
    uint8_t *signature;
    size_t size;
    elk_status status = elk_read_file(path, ELK_MAX_SIGNATURE_BYTES, &signature, &size);
    if (status == ELK_FILE_ERROR)
        return elk_fail(ELK_INVALID_MODEL, "the model has no signature: %s", elk_last_error());
    ELK_TRY(status);
    status = elk_verify_signature(source->data, source->size, options->public_key,
                                  (const char *)signature);
    elk_free_aligned(signature);
    return status;
}

static void list_package(elk_package *package, const elk_package *origin)
{
    elk_engine *engine = package->engine;
    elk_program *program = package->program;
    elk_mutex_lock(&engine->lock);
    elk_engine_assume_same(engine, package->device->engine);
    package->stage = package->device->stage == ELK_STAGE_OPEN ? ELK_STAGE_OPEN : ELK_STAGE_STOPPED;
    elk_list_insert_before(&engine->packages, &package->link);
    elk_estimate estimate = {.cost = program->cost,
                             .native_batch = (size_t)package->description->summary.native_batch};
    if (origin) {
        elk_engine_assume_same(engine, origin->engine);
        estimate = origin->flow.estimate;
    }
    elk_scheduler_add_flow(&engine->scheduler, &package->flow, &estimate, program->cache_token,
                           package->history != NULL);
    if (package->history) elk_state_set_program(engine, package->history, program);
    elk_apply_preferences(engine);
    elk_mutex_unlock(&engine->lock);
}

/* Takes over `program`, whatever happens, and retains `model`. It lists the package whether or not
 * the device is still open, so that there is one way to unload it. An instance has an `origin`. */
static elk_status install(elk_device *device, elk_program *program, elk_model_bytes *model,
                          const elk_package *origin, elk_package **out_package)
{
    static atomic_uint_fast64_t last_id;
    elk_engine *engine = device->engine;
    elk_description *description = program->description;
    const bool stateful = description->summary.stateful;
    elk_package *package = malloc(sizeof *package);
    elk_state_history *history = package && stateful ? elk_state_history_create(engine) : NULL;
    if (!package || (stateful && !history)) {
        free(package);
        engine->backend->ops->unload(engine->backend, program);
        elk_description_free(description);
        return elk_out_of_memory();
    }
    *package = (elk_package){
        .references = 1,
        .id = atomic_fetch_add(&last_id, 1) + 1,
        .device = device,
        .engine = engine,
        .description = description,
        .history = history,
        .has_raw_layout = program->has_raw_layout,
        .has_file = model->size > 0,
        .program = program,
        .model = model,
    };
    elk_device_retain(device);
    elk_refcount_retain(&model->references);
    list_package(package, origin);
    *out_package = package;
    return ELK_OK;
}

static elk_status create_package(elk_device *device, const elk_model_source *source,
                                 elk_model_bytes *model, elk_package **out_package)
{
    elk_backend *backend = device->engine->backend;
    elk_program *program = NULL;
    elk_status status = check_name(device->engine, source);
    if (status == ELK_OK) status = check_signature(source);
    if (status == ELK_OK) status = backend->ops->load(backend, source, &program);
    if (status != ELK_OK) {
        const bool about_model = status == ELK_INVALID_MODEL || status == ELK_UNSUPPORTED;
        if (about_model && source->path && !source->for_member)
            elk_set_error("%s: %s", source->path, elk_last_error());
        return status;
    }
    const elk_device_info *info = &device->engine->info;
    if (info->accelerator && !program->description->summary.compiled && !source->for_member)
        elk_log(
            ELK_LOG_WARNING,
            "%s is not compiled for the Edge TPU, so nothing will run on the accelerator of %s: "
            "load the *_edgetpu.tflite file that edgetpu_compiler makes of it",
            source->path ? source->path : "the model", info->uri);
    return install(device, program, model, NULL, out_package);
}

/* Gives the caller `package`, which is NULL if it was not made, or else releases it. */
static elk_status return_package(elk_package *package, elk_status status, elk_package **out_package)
{
    if (status == ELK_OK && !elk_package_is_open(package))
        status = elk_fail(ELK_CLOSED, "the device was closed during the load");
    if (status != ELK_OK) {
        elk_error error;
        elk_error_save(&error, status);
        elk_package_release(package);
        return elk_error_restore(&error);
    }
    *out_package = package;
    return ELK_OK;
}

static elk_status load_bytes(elk_device *device, elk_model_source source, elk_model_bytes *model,
                             const elk_load_options *given, elk_package **out_package)
{
    elk_load_options options;
    source.options = &options;
    ELK_TRY(ELK_READ_SIZED(elk_load_options, &options, given));
    ELK_TRY(check_shapes(&options));
    ELK_TRY(elk_check_may_wait("load a model"));
    ELK_TRY(elk_device_enter(device));
    elk_package *package = NULL;
    elk_status status = create_package(device, &source, model, &package);
    if (status == ELK_OK) status = elk_selftest_after_load(device->engine);
    elk_device_leave(device);
    return return_package(package, status, out_package);
}

/* Owns the source's bytes, whatever happens. */
static elk_status load(elk_device *device, elk_model_source source, const elk_load_options *options,
                       elk_package **out_package)
{
    elk_model_bytes *model = malloc(sizeof *model);
    if (!model) {
        elk_free_aligned((void *)source.data);
        return elk_out_of_memory();
    }
    *model =
        (elk_model_bytes){.references = 1, .data = (uint8_t *)source.data, .size = source.size};
    const elk_status status = load_bytes(device, source, model, options, out_package);
    elk_model_bytes_release(model);
    return status;
}

elk_status elk_package_load(elk_device *device, const void *model, size_t size,
                            const elk_load_options *options, elk_package **out_package)
{
    if (size > ELK_MAX_MODEL_BYTES)
        return elk_fail(ELK_INVALID_MODEL, "the model has %zu bytes, and the limit is %d", size,
                        ELK_MAX_MODEL_BYTES);
    if (!model && size) return elk_fail(ELK_INVALID_ARGUMENT, "the model is NULL");
    uint8_t *copy = elk_allocate_aligned(size);
    if (!copy) return elk_out_of_memory();
    if (size) memcpy(copy, model, size);
    return load(device, (elk_model_source){.data = copy, .size = size}, options, out_package);
}

elk_status elk_package_load_file(elk_device *device, const char *path,
                                 const elk_load_options *options, elk_package **out_package)
{
    uint8_t *data;
    size_t size;
    ELK_TRY(elk_read_file(path, ELK_MAX_MODEL_BYTES, &data, &size));
    return load(device, (elk_model_source){.data = data, .size = size, .path = path}, options,
                out_package);
}

elk_status elk_package_load_member(elk_device *member, const elk_model_source *source,
                                   elk_package **out_package)
{
    uint8_t *data = elk_allocate_aligned(source->size);
    if (!data) return elk_out_of_memory();
    if (source->size) memcpy(data, source->data, source->size);
    elk_model_source copy = *source;
    copy.data = data;
    copy.for_member = true;
    return load(member, copy, source->options, out_package);
}

/* The device and `origin` have been entered. */
static elk_status instantiate(elk_package *origin, elk_package **out_package)
{
    elk_engine *engine = origin->engine;
    elk_backend *backend = engine->backend;
    if (!backend->ops->instantiate)
        return elk_fail(ELK_UNSUPPORTED, "%s does not support instances", engine->info.uri);
    elk_program *program;
    ELK_TRY(backend->ops->instantiate(backend, origin->program, &program));
    return install(origin->device, program, origin->model, origin, out_package);
}

elk_status elk_package_create_instance(elk_package *package, elk_package **out_package)
{
    ELK_TRY(elk_check_may_wait("create an instance"));
    ELK_TRY(elk_package_enter(package));
    elk_package *instance = NULL;
    elk_status status = elk_device_enter(package->device);
    if (status == ELK_OK) {
        status = instantiate(package, &instance);
        elk_device_leave(package->device);
    }
    elk_package_leave(package);
    return return_package(instance, status, out_package);
}
