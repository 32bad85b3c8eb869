/* Loading shared libraries, on dlopen(). */
#include "base/os/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

bool elk_library_find_sibling(const char *name, char out_path[ELK_PATH_BYTES])
{
    static const char inside_this_library;
    Dl_info library;
    if (!dladdr(&inside_this_library, &library)) return false;
    const char *slash = strrchr(library.dli_fname, '/');
    if (!slash) return false;
    snprintf(out_path, ELK_PATH_BYTES, "%.*s/%s", (int)(slash - library.dli_fname),
             library.dli_fname, name);
    return elk_file_exists(out_path);
}

elk_status elk_library_load_symbol(const char *path, const char *symbol, const void **out_address)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    *out_address = library ? dlsym(library, symbol) : NULL;
    return *out_address ? ELK_OK : elk_fail(ELK_UNSUPPORTED, "%s", dlerror());
}
