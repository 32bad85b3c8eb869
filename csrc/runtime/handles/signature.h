/* Checking what minisign has signed. */
#ifndef ELK_RUNTIME_HANDLES_SIGNATURE_H
#define ELK_RUNTIME_HANDLES_SIGNATURE_H

#include "base/status.h"

/* `key_text` is the text of a key file or its key line, and `signature_text` that of a .minisig
 * file. ELK_INVALID_ARGUMENT for a malformed key; ELK_INVALID_MODEL for a signature that is
 * missing, malformed or wrong. */
elk_status elk_verify_signature(const void *data, size_t size, const char *key_text,
                                const char *signature_text);

/* For a package that was loaded by name, whose bytes this process never sees. */
static inline elk_status elk_refuse_to_verify_by_name(void)
{
    return elk_fail(ELK_UNSUPPORTED, "a model that is loaded by name stays on its server, so its "
                                     "signature cannot be checked here: load it from its file");
}

#endif
