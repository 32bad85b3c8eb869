/* What tools attach to a model for the programs that use it. */
#ifndef ELK_FORMAT_TFLITE_ATTACHMENTS_H
#define ELK_FORMAT_TFLITE_ATTACHMENTS_H

#include "format/description.h"
#include "format/tflite/model.h"

/* Copies the model's TFLITE_METADATA and the zip archive at its end, where it has them, into the
 * summary. */
elk_status elk_description_attach(elk_description *description, const elk_model *model);

#endif
