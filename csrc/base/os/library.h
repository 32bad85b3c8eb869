/* Loading shared libraries at run time. */
#ifndef ELK_BASE_OS_LIBRARY_H
#define ELK_BASE_OS_LIBRARY_H

#include "base/os/file.h"

/* Gives the path of the file `name` in the folder of the library that holds this code. False if
 * there is no such file. */
bool elk_library_find_sibling(const char *name, char out_path[ELK_PATH_BYTES]);

/* Loads a library, which is never unloaded, and finds `symbol` in it. Its symbols stay private to
 * it. ELK_UNSUPPORTED, with the loader's message, if either step fails. */
elk_status elk_library_load_symbol(const char *path, const char *symbol, const void **out_address);

#endif
