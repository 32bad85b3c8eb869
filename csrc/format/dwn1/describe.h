/* Adds what a model's compiled packages say to its description. */
#ifndef ELK_FORMAT_DWN1_DESCRIBE_H
#define ELK_FORMAT_DWN1_DESCRIBE_H

#include "format/description.h"
#include "format/dwn1/model.h"

/* Extends a description from graph/, and its entry points, with device layouts, the compiler's
 * facts, and after each accelerator step its instruction chunks and transfers. */
elk_status elk_tpu_model_describe(const elk_tpu_model *model, elk_description *description);

/* What the hints of `executable` move over the link. */
uint64_t elk_tpu_link_bytes(const elk_executable *executable);

#endif
