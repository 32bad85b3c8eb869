/* The "grpc" and "grpcs" schemes, which load the remote device when it is first asked for. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "backends/remote/module.h"

#define HOST_ENTRY(name) .name = elk_##name,
static const elk_remote_host host = {ELK_HOST_FUNCTIONS(HOST_ENTRY)};

/* Written once. The module is never unloaded, because gRPC's threads outlive its channels. */
static const elk_remote_module *module;
static elk_error failure;

static elk_status locate(char path[PATH_MAX])
{
    Dl_info library;
    const char *slash = dladdr(&host, &library) ? strrchr(library.dli_fname, '/') : NULL;
    if (slash) {
        snprintf(path, PATH_MAX, "%.*s/" ELK_REMOTE_FILE, (int)(slash - library.dli_fname),
                 library.dli_fname);
        if (access(path, F_OK) == 0) return ELK_OK;
    }
    return elk_fail(ELK_UNSUPPORTED,
                    "this elkhorn was built without gRPC, so it has no remote device: install "
                    "libgrpc-dev, libprotobuf-c-dev, protobuf-c-compiler, protobuf-compiler and "
                    "libsodium-dev, and then elkhorn again");
}

static elk_status load(void)
{
    char path[PATH_MAX];
    ELK_TRY(locate(path));
    void *file = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const elk_remote_module *found = file ? dlsym(file, ELK_REMOTE_SYMBOL) : NULL;
    if (!found) return elk_fail(ELK_UNSUPPORTED, "cannot load the remote device: %s", dlerror());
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
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_and_remember);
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
