/* Python's bytes objects as the elements of a string tensor, and back. */
#include "core.h"

/* Takes over the reference to `object`, which may be NULL. */
static bool hold(PyObject **holder, PyObject *object)
{
    if (object && !*holder) *holder = PyList_New(0);
    const bool is_held = object && *holder && PyList_Append(*holder, object) == 0;
    Py_XDECREF(object);
    return is_held;
}

elk_string *hold_strings(PyObject *const *objects, size_t count, PyObject **holder)
{
    /* A bytearray's memory is aligned for any type, unless it is empty. */
    PyObject *memory =
        PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)((count + 1) * sizeof(elk_string)));
    if (!hold(holder, memory)) return NULL;
    elk_string *strings = (void *)PyByteArray_AsString(memory);
    for (size_t i = 0; i < count; i++) {
        PyObject *object = objects[i];
        if (!object || !PyBytes_Check(object)) {
            raise_message(ELK_INVALID_ARGUMENT, "each element of a string tensor must be bytes");
            return NULL;
        }
        if (!hold(holder, Py_NewRef(object))) return NULL;
        strings[i] = (elk_string){PyBytes_AsString(object), (size_t)PyBytes_Size(object)};
    }
    return strings;
}

bool make_bytes_objects(const elk_string *strings, size_t count, PyObject **out_objects)
{
    for (size_t i = 0; i < count; i++) {
        out_objects[i] = PyBytes_FromStringAndSize(strings[i].data, (Py_ssize_t)strings[i].size);
        if (!out_objects[i]) return false;
    }
    return true;
}
