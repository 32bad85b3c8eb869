/* Random bytes from the operating system. */
#ifndef ELK_BASE_OS_ENTROPY_H
#define ELK_BASE_OS_ENTROPY_H

#include "base/status.h"

/* Fills at most 256 bytes. A forked child gets other bytes than its parent. */
elk_status elk_entropy(void *out_bytes, size_t count);

#endif
