/* What the graph tells of each output's meaning. */
#ifndef ELK_FORMAT_TFLITE_ORIGINS_H
#define ELK_FORMAT_TFLITE_ORIGINS_H

#include "format/description.h"
#include "format/tflite/model.h"

/* Sets `role`, `last_operator` and `class_count` in the description's tensors, which belong to
 * `graph`. */
elk_status elk_description_trace_origins(elk_description *description, const elk_subgraph *graph);

#endif
