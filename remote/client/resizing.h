/* Applies a load's input shapes to a served model's description. The server's model is not
 * changed: each request forces the shapes instead. */
#ifndef ELK_CLIENT_RESIZING_H
#define ELK_CLIENT_RESIZING_H

#include "client/file.h"

/* ELK_INVALID_ARGUMENT unless each of the options' shapes names an input of `model`. */
elk_status elk_check_input_names(const elk_description *model, const elk_load_options *options);

/* Changes `entry`, which is `model` or one of its entry points, to what a load with `options`
 * gives. `out_resized` says whether its described shapes now differ from the server's. */
elk_status elk_resize_entry(const elk_served_file *file, elk_description *model,
                            const elk_load_options *options, elk_description *entry,
                            bool *out_resized);

#endif
