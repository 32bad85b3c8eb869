/* Questions about shapes and entry points that pools and pipelines both ask. */
#ifndef ELK_BACKENDS_COMPOSITE_SHAPES_H
#define ELK_BACKENDS_COMPOSITE_SHAPES_H

#include "elkhorn/request.h"
#include "format/description.h"

bool elk_has_open_input(const elk_description *entry);

/* `input_shapes` has one for each input. */
bool elk_are_described_shapes(const elk_description *entry, const elk_shape *input_shapes);

/* The package's entry point of the same name as `entry`, or its main graph if that is one. NULL if
 * it has none. */
const elk_description *elk_same_entry(const elk_package *package, const elk_description *entry);

/* elk_package_describe_call() for the package's entry point of the same name as `entry`, with one
 * shape for each input. */
elk_status elk_describe_shapes(elk_package *package, const elk_description *entry,
                               const elk_shape *input_shapes, elk_description **out_description);

#endif
