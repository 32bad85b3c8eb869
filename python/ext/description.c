/* Descriptions of models, as dictionaries. */
#include "core.h"

static PyObject *tensor_to_dict(const elk_tensor_info *tensor)
{
    // clang-format off
    return Py_BuildValue("{sO& sO& si sN ss sd si sn sn sN sn si sN sO& sO& si}",
        "name", to_text, tensor->name,
        "role", to_text, tensor->role ? tensor->role : "",
        "tensor_index", tensor->tensor_index,
        "shape", to_integers(tensor->shape, tensor->rank),
        "dtype", elk_dtype_name(tensor->dtype),
        "scale", (double)tensor->scale,
        "zero_point", tensor->zero_point,
        "size", (Py_ssize_t)tensor->element_count,
        "nbytes", (Py_ssize_t)tensor->bytes,
        "device_shape", to_integers(tensor->device_shape, tensor->device_rank),
        "padded_nbytes", (Py_ssize_t)tensor->padded_bytes,
        "device_layout", (int)tensor->device_layout,
        "shape_signature", to_integers(tensor->shape_signature, tensor->rank),
        "tensor_name", to_text, tensor->tensor_name ? tensor->tensor_name : tensor->name,
        "last_operator", to_text, tensor->last_operator ? tensor->last_operator : "",
        "class_count", tensor->class_count);
    // clang-format on
}

static PyObject *tensors_to_list(const elk_description *description,
                                 const elk_tensor_info *(*get)(const elk_description *, size_t))
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && get(description, i); i++)
        append_or_clear(&list, tensor_to_dict(get(description, i)));
    return list;
}

static PyObject *plan_to_list(const elk_description *description)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && elk_description_plan_entry(description, i); i++) {
        const elk_plan_entry *entry = elk_description_plan_entry(description, i);
        append_or_clear(&list,
                        Py_BuildValue("iO&O&KK", (int)entry->kind, to_text, entry->name, to_text,
                                      entry->detail, (unsigned long long)entry->bytes,
                                      (unsigned long long)entry->multiply_adds));
    }
    return list;
}

// NOLINTNEXTLINE(misc-no-recursion): an entry point has none of its own
static PyObject *entry_points_to_list(const elk_description *description)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && elk_description_entry_point(description, i); i++)
        append_or_clear(&list, description_to_dict(elk_description_entry_point(description, i)));
    return list;
}

// NOLINTNEXTLINE(misc-no-recursion)
PyObject *description_to_dict(const elk_description *description)
{
    const elk_summary *summary = elk_description_summary(description);
    // clang-format off
    return Py_BuildValue("{sN sN sN sO& sO& sO& si sN sN sK sK sN sO& sN sN sN sO& sN}",
        "inputs", tensors_to_list(description, elk_description_input),
        "outputs", tensors_to_list(description, elk_description_output),
        "plan", plan_to_list(description),
        "identifier", to_text, summary->identifier,
        "compiler_version", to_text, summary->compiler_version,
        "unsupported", to_text, summary->unsupported,
        "native_batch", summary->native_batch,
        "compiled", PyBool_FromLong(summary->compiled),
        "stateful", PyBool_FromLong(summary->stateful),
        "cached_parameter_bytes", (unsigned long long)summary->cached_parameter_bytes,
        "streamed_parameter_bytes", (unsigned long long)summary->streamed_parameter_bytes,
        "attachment", PyBytes_FromStringAndSize((const char *)summary->attachment,
                                                (Py_ssize_t)summary->attachment_size),
        "entry_point", to_text, summary->entry_point,
        "entry_points", entry_points_to_list(description),
        "has_dynamic_outputs", PyBool_FromLong(summary->has_dynamic_outputs),
        "needs_shapes", PyBool_FromLong(summary->needs_shapes),
        "refusal", to_text, summary->refusal,
        "metadata", PyBytes_FromStringAndSize((const char *)summary->metadata,
                                              (Py_ssize_t)summary->metadata_size));
    // clang-format on
}

static PyObject *inspect(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *model;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &model, &size)) return NULL;
    elk_description *description;
    elk_status status;
    WITHOUT_GIL(status = elk_inspect(model, (size_t)size, &description));
    if (status != ELK_OK) return raise_status(status);
    PyObject *fields = description_to_dict(description);
    elk_description_free(description);
    return fields;
}

static PyObject *is_compiled(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *model;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &model, &size)) return NULL;
    return PyBool_FromLong(elk_model_is_compiled(model, (size_t)size));
}

PyMethodDef description_functions[] = {
    {"inspect", inspect, METH_VARARGS, NULL},
    {"is_compiled", is_compiled, METH_VARARGS, NULL},
    {0},
};
