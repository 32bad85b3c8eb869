/* The "grpc" and "grpcs" schemes, which load the remote device when it is first asked for. */
#include <string.h>

#include "backends/remote/module.h"
#include "base/os/library.h"

#define HOST_ENTRY(name) .name = elk_##name,
static const elk_remote_host host = {ELK_HOST_FUNCTIONS(HOST_ENTRY)};

/* Written once. The module is never unloaded, because gRPC's threads outlive its channels. */
static const elk_remote_module *module;
static elk_error failure;

static elk_status load(void)
{
    char path[ELK_PATH_BYTES];
    if (!elk_library_find_sibling(ELK_REMOTE_FILE, path))
        return elk_fail(
            ELK_UNSUPPORTED,
            "this elkhorn was built without gRPC, so it has no remote device: install "
            "libgrpc-dev, libprotobuf-c-dev, protobuf-c-compiler, protobuf-compiler and "
            "libsodium-dev, and then elkhorn again");
    const void *symbol;
    if (elk_library_load_symbol(path, ELK_REMOTE_SYMBOL, &symbol) != ELK_OK)
        return elk_fail(ELK_UNSUPPORTED, "cannot load the remote device: %s", elk_last_error());
    const elk_remote_module *found = symbol;
    if (strcmp(found->version, elk_version()) != 0)
        return elk_fail(ELK_UNSUPPORTED, "%s belongs to elkhorn %s, not %s: install elkhorn again",
                        path, found->version, elk_version());
    found->attach(&host);
    module = found;
    return ELK_OK;
}

static void load_and_remember(void)
{
    elk_error_save(&failure, load());
}

static elk_status find(const char *scheme, const char *address, elk_device_visitor visit,
                       void *user_data)
{
    static elk_once once = ELK_ONCE_INITIALIZER;
    elk_call_once(&once, load_and_remember);
    return module ? module->find(scheme, address, visit, user_data) : elk_error_restore(&failure);
}

static elk_status find_plain(const char *address, elk_device_visitor visit, void *user_data)
{
    return find("grpc", address, visit, user_data);
}

static elk_status find_secure(const char *address, elk_device_visitor visit, void *user_data)
{
    return find("grpcs", address, visit, user_data);
}

static elk_status open_found(const elk_device_info *info, const elk_open_options *options,
                             elk_engine *engine, elk_backend **out_backend)
{
    return module->open(info, options, engine, out_backend);
}

/* Each handle is a client of its own, with its own credentials and its own share of a server. */
const elk_driver elk_grpc_driver = {
    .scheme = "grpc", .private_backends = true, .find = find_plain, .open = open_found};
const elk_driver elk_grpcs_driver = {
    .scheme = "grpcs", .private_backends = true, .find = find_secure, .open = open_found};
