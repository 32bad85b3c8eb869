/* What a description says of a model beyond its tensors and steps. */
#ifndef ELK_FORMAT_TFLITE_ANNOTATIONS_H
#define ELK_FORMAT_TFLITE_ANNOTATIONS_H

#include "format/description.h"
#include "format/tflite/model.h"

/* Sets the `role` of each of the description's tensors, which belong to `graph`. */
elk_status elk_description_assign_roles(elk_description *description, const elk_subgraph *graph);

/* Copies the zip archive at the end of the file, if there is one, into the summary. */
elk_status elk_description_attach(elk_description *description, elk_bytes bytes);

#endif
