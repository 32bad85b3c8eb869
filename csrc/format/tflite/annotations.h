/* What a model file says about the meaning of its outputs: their roles, and embedded labels. */
#ifndef ELK_FORMAT_TFLITE_ANNOTATIONS_H
#define ELK_FORMAT_TFLITE_ANNOTATIONS_H

#include "format/description.h"
#include "format/tflite/model.h"

/* Sets the attachment, and the role of each tensor, in a description of `model`. */
elk_status elk_description_annotate(elk_description *description, const elk_model *model);

#endif
