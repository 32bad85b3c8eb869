/* _core.Binding. Python lets one thread use it at a time. */
#include "core.h"

typedef struct binding_object {
    PyObject_HEAD elk_binding *binding;
    const elk_description *description; /* of the package, which the binding keeps */
    int raw;
} binding_object;

static elk_binding *binding_of(PyObject *self)
{
    return ((binding_object *)self)->binding;
}

PyObject *package_bind(PyObject *self, PyObject *args)
{
    elk_package *package = ((package_object *)self)->package;
    int raw;
    if (!PyArg_ParseTuple(args, "p", &raw)) return NULL;
    binding_object *bound = new_object(binding_type);
    if (!bound) return NULL;
    bound->description = elk_package_description(package);
    bound->raw = raw;
    const elk_status status = elk_binding_create(package, raw, &bound->binding);
    if (status == ELK_OK) return (PyObject *)bound;
    raise_status(status);
    Py_DECREF((PyObject *)bound);
    return NULL;
}

static void binding_dealloc(PyObject *self)
{
    WITHOUT_GIL(elk_binding_free(binding_of(self)));
    free_object(self);
}

static PyObject *views(PyObject *object,
                       const elk_tensor_info *(*describe)(const elk_description *, size_t),
                       void *(*locate)(const elk_binding *, size_t))
{
    const binding_object *self = (binding_object *)object;
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && describe(self->description, i); i++) {
        const elk_tensor_info *tensor = describe(self->description, i);
        append_or_clear(&list, byte_view(locate(self->binding, i),
                                         self->raw ? tensor->padded_bytes : tensor->bytes, object));
    }
    return list;
}

static PyObject *binding_inputs(PyObject *self, PyObject *Py_UNUSED(args))
{
    return views(self, elk_description_input, elk_binding_input);
}

static PyObject *binding_outputs(PyObject *self, PyObject *Py_UNUSED(args))
{
    return views(self, elk_description_output, elk_binding_output);
}

static PyObject *call(PyObject *self, elk_status (*stage)(elk_binding *))
{
    elk_status status;
    WITHOUT_GIL(status = stage(binding_of(self)));
    return none_or_raise(status);
}

static PyObject *binding_upload(PyObject *self, PyObject *Py_UNUSED(args))
{
    return call(self, elk_binding_upload);
}

static PyObject *binding_start(PyObject *self, PyObject *Py_UNUSED(args))
{
    return call(self, elk_binding_start);
}

static PyObject *binding_download(PyObject *self, PyObject *Py_UNUSED(args))
{
    return call(self, elk_binding_download);
}

static elk_status wait_for(void *binding, int64_t timeout_ns)
{
    return elk_binding_wait(binding, timeout_ns);
}

static bool is_running(void *binding)
{
    return elk_binding_is_running(binding);
}

static PyObject *binding_wait(PyObject *self, PyObject *args)
{
    long long timeout_ns;
    if (!PyArg_ParseTuple(args, "L", &timeout_ns)) return NULL;
    if (!wait_interruptibly(wait_for, is_running, binding_of(self),
                            timeout_ns ? timeout_ns : ELK_FOREVER))
        return NULL;
    return none_or_raise(elk_binding_wait(binding_of(self), 0));
}

static PyMethodDef methods[] = {
    {"inputs", binding_inputs, METH_NOARGS, NULL},
    {"outputs", binding_outputs, METH_NOARGS, NULL},
    {"upload", binding_upload, METH_NOARGS, NULL},
    {"start", binding_start, METH_NOARGS, NULL},
    {"wait", binding_wait, METH_VARARGS, NULL},
    {"download", binding_download, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, binding_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec binding_spec = {"elkhorn._core.Binding", sizeof(binding_object), 0, NATIVE_TYPE_FLAGS,
                            slots};
