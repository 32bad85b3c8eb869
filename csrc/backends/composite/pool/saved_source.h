/* A copy of a load's arguments, for loading the same model on another member later. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_SAVED_SOURCE_H
#define ELK_BACKENDS_COMPOSITE_POOL_SAVED_SOURCE_H

#include "runtime/backend.h"

typedef struct elk_saved_source {
    elk_model_source source; /* the model's bytes are not copied */
    elk_load_options options;
    elk_region memory; /* what those two point to */
} elk_saved_source;

/* `saved` starts as {0}, and must not move. Free its `memory` whether or not this succeeds. */
elk_status elk_source_save(const elk_model_source *source, elk_saved_source *saved);

#endif
