/* Inputs and outputs for running whatever model a target has loaded. */
#ifndef ELK_TESTS_FUZZ_OPERANDS_H
#define ELK_TESTS_FUZZ_OPERANDS_H

#include "base/memory.h"
#include "elkhorn/description.h"

/* A mutation can make a sound model that is merely large. Those are loaded but not run. */
enum { MAX_RUN_BYTES = 1 << 20, MAX_RUN_MULTIPLY_ADDS = 1 << 22 };

bool is_quick_to_run(const elk_description *description);

typedef struct operands {
    const void *const *inputs;
    void *const *outputs;
    elk_region memory;
} operands;

/* Each buffer has exactly its size, and holds zeros, small integers, noise or short strings. */
operands create_operands(const elk_description *description, size_t batch, uint64_t *seed);

/* Checks that a model was refused as the manual says that one can be. */
void check_refusal(elk_status status);

#endif
