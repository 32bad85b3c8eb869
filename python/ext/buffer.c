/* _core.Buffer: page-aligned memory that other processes can map. */
#include "core.h"

typedef struct buffer_object {
    PyObject_HEAD elk_buffer *buffer;
    size_t bytes;
} buffer_object;

/* New memory or, given a descriptor, another process's. */
static PyObject *make_buffer(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_ssize_t bytes;
    int descriptor = 0;
    if (!PyArg_ParseTuple(args, "n|i", &bytes, &descriptor)) return NULL;
    buffer_object *self = new_object(buffer_type);
    if (!self) return NULL;
    self->bytes = (size_t)bytes;
    const elk_status status = PyTuple_Size(args) == 1
                                  ? elk_buffer_create(self->bytes, &self->buffer)
                                  : elk_buffer_import(descriptor, self->bytes, &self->buffer);
    if (status == ELK_OK) return (PyObject *)self;
    raise_status(status);
    Py_DECREF((PyObject *)self);
    return NULL;
}

static PyObject *buffer_alignment(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyLong_FromSize_t(elk_buffer_alignment());
}

static void buffer_dealloc(PyObject *self)
{
    elk_buffer_free(((buffer_object *)self)->buffer);
    free_object(self);
}

static PyObject *buffer_view(PyObject *object, PyObject *Py_UNUSED(args))
{
    const buffer_object *self = (buffer_object *)object;
    return byte_view(elk_buffer_data(self->buffer), self->bytes, object);
}

static PyObject *buffer_export(PyObject *self, PyObject *Py_UNUSED(args))
{
    int descriptor;
    const elk_status status = elk_buffer_export(((buffer_object *)self)->buffer, &descriptor);
    return status == ELK_OK ? PyLong_FromLong(descriptor) : raise_status(status);
}

static PyMethodDef methods[] = {
    {"view", buffer_view, METH_NOARGS, NULL},
    {"export", buffer_export, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, buffer_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec buffer_spec = {"elkhorn._core.Buffer", sizeof(buffer_object), 0, NATIVE_TYPE_FLAGS,
                           slots};

PyMethodDef buffer_functions[] = {
    {"buffer", make_buffer, METH_VARARGS, NULL},
    {"buffer_alignment", buffer_alignment, METH_NOARGS, NULL},
    {0},
};
