/* Describes a plain or compiled model without opening a device. */
#include "format/dwn1/describe.h"
#include "graph/module.h"

static elk_status describe_graph(const elk_tpu_model *model, elk_description **out_description)
{
    const elk_module_options options = {
        .threads = 1, .external_operator = ELK_EDGETPU_OPERATOR, .is_for_inspection = true};
    elk_module *module;
    ELK_TRY(elk_module_create(model->file, &options, &module));
    const elk_status status = elk_module_describe(module, out_description);
    elk_module_destroy(module);
    return status;
}

elk_status elk_inspect(const void *model, size_t size, elk_description **out_description)
{
    if (!model || !out_description)
        return elk_fail(ELK_INVALID_ARGUMENT, "elk_inspect() was given a NULL pointer");
    elk_tpu_model *parsed;
    ELK_TRY(elk_tpu_model_parse(model, size, &parsed));
    elk_description *description = NULL;
    elk_status status = describe_graph(parsed, &description);
    if (status == ELK_OK) status = elk_tpu_model_describe(parsed, description);
    elk_tpu_model_destroy(parsed);
    if (status == ELK_OK)
        *out_description = description;
    else
        elk_description_free(description);
    return status;
}
