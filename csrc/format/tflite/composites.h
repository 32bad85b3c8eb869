/* Replaces each STABLEHLO_COMPOSITE by the operators of its decomposition, so that they are planned
 * and fused with their neighbours. */
#ifndef ELK_FORMAT_TFLITE_COMPOSITES_H
#define ELK_FORMAT_TFLITE_COMPOSITES_H

#include "format/tflite/model.h"

/* The option of a composite that names its subgraph. */
enum { ELK_COMPOSITE_DECOMPOSITION = 1 };

/* A subgraph's own tensors keep their indices. A composite stays where a copy would not mean the
 * same as a call, and once the copies have grown as large as parsing may. */
elk_status elk_inline_composites(elk_model *model);

#endif
