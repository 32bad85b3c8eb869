/* Makes Python objects and exceptions from the library's values. */
#include "core.h"

#include <errno.h>
#include <string.h>

PyObject *to_text(void *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *raise_message(elk_status status, const char *text)
{
    const int error_number = errno;
    if (PyErr_Occurred()) return NULL;
    PyObject *message = to_text((void *)text);
    PyObject *errors = message ? PyImport_ImportModule("elkhorn._errors") : NULL;
    PyObject *error =
        errors ? PyObject_CallMethod(errors, "from_status", "iOi", status, message, error_number)
               : NULL;
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    Py_XDECREF(message);
    return NULL;
}

PyObject *raise_status(elk_status status)
{
    return raise_message(status, elk_last_error());
}

PyObject *none_or_raise(elk_status status)
{
    return status == ELK_OK && !PyErr_Occurred() ? Py_NewRef(Py_None) : raise_status(status);
}

void *new_object(PyTypeObject *type)
{
    return PyType_GenericAlloc(type, 0);
}

void free_object(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    PyObject_Free(object);
    Py_DECREF((PyObject *)type);
}

void append_or_clear(PyObject **list, PyObject *item)
{
    if (*list && (!item || PyList_Append(*list, item) < 0)) Py_CLEAR(*list);
    Py_XDECREF(item);
}

PyObject *to_integers(const int32_t *values, int32_t count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++) {
        PyObject *value = PyLong_FromLong(values[i]);
        if (!value || PyTuple_SetItem(tuple, i, value) < 0) Py_CLEAR(tuple);
    }
    return tuple;
}

bool parse_shape(PyObject *tuple, int32_t *out_rank, int32_t out_shape[ELK_MAX_RANK])
{
    const Py_ssize_t rank = PyTuple_Size(tuple);
    if (rank > ELK_MAX_RANK)
        return raise_message(ELK_INVALID_ARGUMENT, "a shape has at most 8 dimensions");
    for (Py_ssize_t axis = 0; axis < rank; axis++)
        if (!PyArg_Parse(PyTuple_GetItem(tuple, axis), "i", &out_shape[axis])) return false;
    *out_rank = (int32_t)rank;
    return rank >= 0;
}

static PyObject *grpc_code(PyObject *Py_UNUSED(module), PyObject *args)
{
    int status;
    if (!PyArg_ParseTuple(args, "i", &status)) return NULL;
    return PyLong_FromLong(elk_status_grpc_code((elk_status)status));
}

PyMethodDef error_functions[] = {{"grpc_code", grpc_code, METH_VARARGS, NULL}, {0}};
