/* A model that is ready to run on the host: its checked operators and packed weights, and the plans
 * that have been made for it. Any number of threads and instances may share one. */
#ifndef ELK_GRAPH_MODULE_H
#define ELK_GRAPH_MODULE_H

#include "elkhorn/package.h"
#include "format/description.h"
#include "format/tflite/model.h"

typedef struct elk_module elk_module;

typedef struct elk_module_options {
    int threads; /* the most that a run will use, for sizing scratch memory */

    /* Custom operators of this name in the main graph become external steps, which the caller
     * performs. Their operands have the sizes in the file, and they may rewrite inputs that are
     * variable tensors. */
    const char *external_operator;

    /* Inputs to fix at these shapes. */
    const elk_input_shape *shapes;
    size_t shape_count;

    /* If `outputs` is not NULL, the module is only the part of the main graph that computes these
     * tensors from those, and has no entry points. */
    const int32_t *inputs, *outputs;
    size_t input_count, output_count;

    /* The module is only to be described, so it need not be able to run. */
    bool is_for_inspection;
} elk_module_options;

/* `model` must outlive the module. If no entry can run, ELK_UNSUPPORTED lists every operator that
 * the main graph needs and elkhorn lacks. Otherwise one that cannot says why when it is called. */
elk_status elk_module_create(const elk_model *model, const elk_module_options *options,
                             elk_module **out_module);
void elk_module_destroy(elk_module *module);

/* A new description, with its entry points, and one plan entry for each step in order. */
elk_status elk_module_describe(elk_module *module, elk_description **out_description);

/* A new description of one entry, for one shape of each of its inputs. `entry` is ELK_MAIN_ENTRY or
 * the index of an entry point. */
elk_status elk_module_describe_entry(elk_module *module, int32_t entry,
                                     const elk_shape *input_shapes,
                                     elk_description **out_description);

/* The size of an instance of the module; 0 if it is stateless. */
size_t elk_module_variable_count(const elk_module *module);

#endif
