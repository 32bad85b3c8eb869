/* Whatever the texts of a key and of a signature say, no other model passes than the signed one.
 *
 * An input is the key, a NUL and the signature. The seeds sign the model below. */
#include "runtime/handles/signature.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *key = strndup((const char *)data, size);
    CHECK(key);
    const size_t used = strlen(key) + 1;
    char *signature = used <= size ? strndup((const char *)data + used, size - used) : NULL;

    const elk_status status = elk_verify_signature("model", 5, key, signature);
    CHECK(status == ELK_OK || status == ELK_INVALID_MODEL || status == ELK_INVALID_ARGUMENT ||
          status == ELK_UNSUPPORTED);
    if (status == ELK_OK)
        CHECK_FAILS(elk_verify_signature("other", 5, key, signature), ELK_INVALID_MODEL, "changed");
    free(signature);
    free(key);
    return 0;
}
