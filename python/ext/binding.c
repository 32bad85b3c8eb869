/* _core.Binding. One thread may use it at a time. */
#include "core.h"

typedef struct binding_object {
    PyObject_HEAD elk_binding *binding;
    const elk_description *description; /* of the package, which the binding keeps */
    int raw;
    bool in_use; /* guarded by the GIL: no lock, which Ctrl-C could leave held */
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

static bool begin_use(PyObject *object)
{
    binding_object *self = (binding_object *)object;
    if (self->in_use)
        return raise_message(ELK_INVALID_ARGUMENT,
                             "another thread is using this binding: bind one for each");
    self->in_use = true;
    return true;
}

static PyObject *end_use(PyObject *self, PyObject *result)
{
    ((binding_object *)self)->in_use = false;
    return result;
}

static PyObject *call(PyObject *self, elk_status (*stage)(elk_binding *))
{
    if (!begin_use(self)) return NULL;
    elk_status status;
    INTERRUPTIBLY(status = stage(binding_of(self)));
    return end_use(self, none_or_raise(status));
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
    if (!PyArg_ParseTuple(args, "L", &timeout_ns) || !begin_use(self)) return NULL;
    const bool waited = wait_interruptibly(wait_for, is_running, binding_of(self),
                                           timeout_ns ? timeout_ns : ELK_FOREVER);
    return end_use(self, waited ? none_or_raise(elk_binding_wait(binding_of(self), 0)) : NULL);
}

static unsigned long long latest_id(PyObject *self)
{
    const elk_request *request = elk_binding_request(binding_of(self));
    return request ? elk_request_id(request) : 0;
}

/* The id of the latest run, or 0. */
static PyObject *binding_latest(PyObject *self, PyObject *Py_UNUSED(args))
{
    return begin_use(self) ? end_use(self, PyLong_FromUnsignedLongLong(latest_id(self))) : NULL;
}

/* Retracts the latest run, unless that is the one with the id given. */
static PyObject *binding_retract_after(PyObject *self, PyObject *args)
{
    unsigned long long id;
    if (!PyArg_ParseTuple(args, "K", &id) || !begin_use(self)) return NULL;
    elk_request *request = latest_id(self) != id ? elk_binding_request(binding_of(self)) : NULL;
    return end_use(self, retract(request, true));
}

static PyMethodDef methods[] = {
    {"inputs", binding_inputs, METH_NOARGS, NULL},
    {"outputs", binding_outputs, METH_NOARGS, NULL},
    {"upload", binding_upload, METH_NOARGS, NULL},
    {"start", binding_start, METH_NOARGS, NULL},
    {"wait", binding_wait, METH_VARARGS, NULL},
    {"latest", binding_latest, METH_NOARGS, NULL},
    {"retract_after", binding_retract_after, METH_VARARGS, NULL},
    {"download", binding_download, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, binding_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec binding_spec = {"elkhorn._core.Binding", sizeof(binding_object), 0, NATIVE_TYPE_FLAGS,
                            slots};
