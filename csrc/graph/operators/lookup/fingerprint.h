/* FarmHash's Fingerprint64, which trained models depend on bit for bit. */
#ifndef ELK_GRAPH_OPERATORS_LOOKUP_FINGERPRINT_H
#define ELK_GRAPH_OPERATORS_LOOKUP_FINGERPRINT_H

#include <stddef.h>
#include <stdint.h>

/* Of at least four bytes. */
uint64_t elk_fingerprint(const uint8_t *data, size_t size);

#endif
