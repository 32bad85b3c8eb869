/* What URIs mean, and what is attached. */
#include "runtime/handles/uri.h"

#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "runtime/handles/manager.h"

elk_status elk_list_devices(elk_device_visitor visit, void *user_data)
{
    for (const elk_driver *const *driver = elk_drivers; *driver; driver++) {
        if (!(*driver)->attached) continue;
        const elk_status status = (*driver)->find("", visit, user_data);
        if (status == ELK_CANCELLED) return status;
        /* A bus that cannot be searched must not hide the others. */
        if (status != ELK_OK)
            elk_log(ELK_LOG_INFO, "not listing %s: %s", (*driver)->scheme, elk_last_error());
    }
    return ELK_OK;
}

typedef struct name_list {
    char text[ELK_MESSAGE_BYTES / 2];
} name_list;

static void append_name(name_list *list, const char *name)
{
    const size_t used = strlen(list->text);
    snprintf(list->text + used, sizeof list->text - used, "%s%s", used ? ", " : "", name);
}

static void append_uri(void *list, const elk_device_info *info)
{
    append_name(list, info->uri);
}

/* Adds what is attached to this thread's last error. */
static elk_status with_attached(elk_status status)
{
    elk_error error;
    elk_error_save(&error, status);
    name_list attached = {""};
    elk_list_devices(append_uri, &attached);
    return elk_fail(status, "%s. Attached: %s", error.message, attached.text);
}

typedef struct search {
    const elk_driver *driver;
    const elk_open_options *options;
    bool accelerators_only;
    elk_engine *engine; /* once one has opened */
    elk_error refusal;
} search;

void elk_note_refusal(elk_error *refusal, elk_status status)
{
    if (refusal->status == ELK_OK || status == ELK_FIRMWARE_MISSING || status == ELK_CANCELLED)
        elk_error_save(refusal, status);
}

static bool has_ended(const search *state)
{
    return state->engine || state->refusal.status == ELK_CANCELLED;
}

static void try_device(void *user_data, const elk_device_info *info)
{
    search *state = user_data;
    if (has_ended(state) || (state->accelerators_only && !info->accelerator)) return;
    elk_engine *engine;
    const elk_status status = elk_manager_acquire(state->driver, info, state->options, &engine);
    if (status == ELK_OK)
        state->engine = engine;
    else
        elk_note_refusal(&state->refusal, status);
}

static elk_status find_driver(const char *uri, const elk_driver **out_driver)
{
    const size_t length = strcspn(uri, ":");
    name_list schemes = {""};
    for (const elk_driver *const *driver = elk_drivers; *driver; driver++) {
        const char *scheme = (*driver)->scheme;
        *out_driver = *driver;
        if (strlen(scheme) == length && strncmp(uri, scheme, length) == 0) return ELK_OK;
        append_name(&schemes, scheme);
    }
    return elk_fail(ELK_INVALID_ARGUMENT, "'%s' is not a device URI: one starts with %s", uri,
                    schemes.text);
}

const elk_driver *elk_uri_driver(const elk_device_info *info)
{
    const elk_driver *driver = NULL;
    (void)find_driver(info->uri, &driver);
    return driver;
}

static elk_status parse(const char *uri, const elk_driver **out_driver, const char **out_address)
{
    if (strnlen(uri, ELK_URI_BYTES) == ELK_URI_BYTES)
        return elk_fail(ELK_INVALID_ARGUMENT, "a device URI has at most %d bytes",
                        ELK_URI_BYTES - 1);
    if (strpbrk(uri, "?#"))
        return elk_fail(ELK_INVALID_ARGUMENT, "'%s' is not a device URI: '?' and '#' are reserved",
                        uri);
    ELK_TRY(find_driver(uri, out_driver));
    const char *colon = strchr(uri, ':');
    if (colon && !colon[1])
        return elk_fail(ELK_INVALID_ARGUMENT, "'%s' is not a device URI: nothing follows the colon",
                        uri);
    *out_address = colon ? colon + 1 : "";
    return ELK_OK;
}

elk_status elk_uri_find(const char *uri, elk_device_visitor visit, void *user_data)
{
    const elk_driver *driver = NULL;
    const char *address = NULL;
    ELK_TRY(parse(uri, &driver, &address));
    return driver->find(address, visit, user_data);
}

static elk_status acquire_named(const char *uri, const elk_open_options *options,
                                elk_engine **out_engine)
{
    search state = {.options = options};
    const char *address = NULL;
    elk_status status = parse(uri, &state.driver, &address);
    if (status == ELK_OK) status = state.driver->find(address, try_device, &state);
    *out_engine = state.engine;
    if (state.engine) return ELK_OK;
    if (status == ELK_INVALID_ARGUMENT && strchr(uri, ',') && !strstr(uri, "//"))
        elk_set_error("%s. For several devices, write pool:usb:0+pci:0", elk_last_error());
    if (status == ELK_INVALID_ARGUMENT || status == ELK_DEVICE_NOT_FOUND)
        return with_attached(status);
    ELK_TRY(status);
    ELK_TRY(elk_error_restore(&state.refusal));
    return with_attached(elk_fail(ELK_DEVICE_NOT_FOUND, "there is no device '%s'", uri));
}

static elk_status acquire_default(const elk_open_options *options, elk_engine **out_engine)
{
    search state = {.options = options, .accelerators_only = true};
    name_list unsearched = {""};
    for (const elk_driver *const *driver = elk_drivers; *driver && !has_ended(&state); driver++) {
        state.driver = *driver;
        if (!state.driver->attached) continue;
        const elk_status status = state.driver->find("", try_device, &state);
        if (status == ELK_CANCELLED)
            elk_note_refusal(&state.refusal, status);
        else if (status != ELK_OK)
            append_name(&unsearched, elk_last_error());
    }
    *out_engine = state.engine;
    if (state.engine) return ELK_OK;
    if (state.refusal.status == ELK_CANCELLED) return elk_error_restore(&state.refusal);
    if (options->need_accelerator || state.refusal.status == ELK_FIRMWARE_MISSING) {
        ELK_TRY(elk_error_restore(&state.refusal));
        return elk_fail(ELK_DEVICE_NOT_FOUND,
                        "no Edge TPU is attached: 'elkhorn doctor' says why one is not seen, and "
                        "the device 'sim' stands in for one%s%s",
                        unsearched.text[0] ? ". Not searched: " : "", unsearched.text);
    }
    if (state.refusal.status != ELK_OK)
        elk_log(ELK_LOG_WARNING, "using the CPU instead of an Edge TPU: %s", state.refusal.message);
    return acquire_named("cpu", options, out_engine);
}

elk_status elk_uri_acquire(const char *uri, const elk_open_options *options,
                           elk_engine **out_engine)
{
    if (uri) return acquire_named(uri, options, out_engine);
    const char *chosen = getenv("ELKHORN_DEVICE");
    if (!chosen || !chosen[0]) return acquire_default(options, out_engine);
    const elk_status status = acquire_named(chosen, options, out_engine);
    return status == ELK_OK ? ELK_OK : elk_fail(status, "$ELKHORN_DEVICE: %s", elk_last_error());
}
