/* SHA-256, for checks that must work in a build without libsodium. */
#ifndef ELK_BASE_SHA256_H
#define ELK_BASE_SHA256_H

#include <stddef.h>

typedef struct elk_sha256 {
    char hex[65]; /* in lower case, as sha256sum prints it */
} elk_sha256;

elk_sha256 elk_sha256_of(const void *data, size_t size);

#endif
