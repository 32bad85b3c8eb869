/* _core.Package. */
#include "core.h"

static elk_package *package_of(PyObject *self)
{
    return ((package_object *)self)->package;
}

static size_t input_count(const elk_package *package)
{
    return elk_description_summary(elk_package_description(package))->input_count;
}

PyObject *device_load(PyObject *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"model",      "model_path", "twin", "twin_path", "pattern_outputs",
                            "public_key", "signature",  "name", NULL};
    elk_load_options options = {.size = sizeof options};
    const char *model = NULL, *path = NULL, *twin = NULL;
    Py_ssize_t size = 0, twin_size = 0;
    int pattern_outputs = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$y#yy#ypyys", names, &model, &size, &path,
                                     &twin, &twin_size, &options.twin_path, &pattern_outputs,
                                     &options.public_key, &options.signature, &options.name))
        return NULL;
    options.twin = twin;
    options.twin_size = (size_t)twin_size;
    options.pattern_outputs = pattern_outputs;

    package_object *loaded = new_object(package_type);
    if (!loaded) return NULL;
    elk_device *device = ((device_object *)self)->device;
    elk_status status;
    begin_warnings();
    INTERRUPTIBLY(
        status = path ? elk_package_load_file(device, path, &options, &loaded->package)
                      : elk_package_load(device, model, (size_t)size, &options, &loaded->package));
    if (status != ELK_OK) raise_status(status);
    if (!end_warnings()) Py_CLEAR(loaded);
    return (PyObject *)loaded;
}

static PyObject *create_pipeline(PyObject *Py_UNUSED(module), PyObject *tuple)
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0) return NULL;
    elk_package **segments = PyMem_Calloc((size_t)count + 1, sizeof(elk_package *));
    if (!segments) return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        if (PyObject_TypeCheck(item, package_type)) segments[i] = package_of(item);
    }
    package_object *joined = new_object(package_type);
    elk_status status = ELK_OK;
    if (joined)
        WITHOUT_GIL(status = elk_pipeline_create(segments, (size_t)count, &joined->package));
    PyMem_Free(segments);
    if (status == ELK_OK) return (PyObject *)joined;
    raise_status(status);
    Py_DECREF(joined);
    return NULL;
}

static PyObject *package_device(PyObject *self, PyObject *Py_UNUSED(args))
{
    device_object *handle = new_object(device_type);
    if (!handle) return NULL;
    handle->device = elk_package_device(package_of(self));
    elk_device_retain(handle->device);
    return (PyObject *)handle;
}

static void release_package(void *package)
{
    elk_package_release(package);
}

static void package_dealloc(PyObject *self)
{
    drop_handle(release_package, package_of(self));
    free_object(self);
}

/* Whether it succeeded; if not, an exception is set. */
static bool run(elk_package *package, PyObject *inputs, PyObject *outputs,
                elk_request_options *options)
{
    array_list arrays;
    if (array_list_init(&arrays, package, inputs, outputs, options->batch) && check_may_block()) {
        watch_signals(options);
        elk_status status;
        WITHOUT_GIL(status = elk_run(package, (const void *const *)arrays.data,
                                     arrays.data + input_count(package), options));
        if (status != ELK_OK) raise_status(status);
    }
    array_list_release(&arrays);
    return !PyErr_Occurred();
}

static PyObject *package_run(PyObject *self, PyObject *args)
{
    PyObject *inputs, *outputs;
    elk_request_options options;
    if (!parse_request(args, &inputs, &outputs, &options)) return NULL;
    return run(package_of(self), inputs, outputs, &options) ? Py_NewRef(Py_None) : NULL;
}

/* The common call, with no Python in its way. None if the inputs need a closer look, or the run
 * would change a state. */
static PyObject *package_run_exact(PyObject *self, PyObject *given)
{
    const elk_description *description = elk_package_description(package_of(self));
    if (elk_description_summary(description)->stateful) Py_RETURN_NONE;
    PyObject *inputs = exact_inputs(description, given);
    if (!inputs || inputs == Py_None) return inputs;
    elk_request_options options = {.size = sizeof options, .batch = 1};
    PyObject *outputs = new_outputs(description);
    if (outputs && !run(package_of(self), inputs, outputs, &options)) Py_CLEAR(outputs);
    Py_DECREF(inputs);
    return outputs;
}

/* The same call on a stateful package, as an undoable request and its outputs; or None. */
static PyObject *package_prepare_exact(PyObject *self, PyObject *given)
{
    const elk_description *description = elk_package_description(package_of(self));
    PyObject *inputs = exact_inputs(description, given);
    if (!inputs || inputs == Py_None) return inputs;
    const elk_request_options options = {
        .size = sizeof options, .batch = 1, .flags = ELK_REQUEST_UNDOABLE};
    PyObject *outputs = new_outputs(description);
    PyObject *request = outputs ? request_create(self, inputs, outputs, &options) : NULL;
    PyObject *both = request ? PyTuple_Pack(2, request, outputs) : NULL;
    Py_XDECREF(request);
    Py_XDECREF(outputs);
    Py_DECREF(inputs);
    return both;
}

static PyObject *package_id(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromUnsignedLongLong(elk_package_id(package_of(self)));
}

static PyObject *package_description(PyObject *self, PyObject *Py_UNUSED(args))
{
    return description_to_dict(elk_package_description(package_of(self)));
}

static PyObject *package_is_open(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(elk_package_is_open(package_of(self)));
}

static PyObject *package_abort(PyObject *self, PyObject *Py_UNUSED(args))
{
    WITHOUT_GIL(elk_package_stop(package_of(self), ELK_STOP_ABORT, 0));
    Py_RETURN_NONE;
}

static elk_status close_package(void *package, bool cancel)
{
    return elk_package_close(package, cancel);
}

static PyObject *package_close(PyObject *self, PyObject *args)
{
    return close_handle(close_package, package_of(self), args);
}

static PyObject *package_reset_state(PyObject *self, PyObject *Py_UNUSED(args))
{
    elk_status status;
    INTERRUPTIBLY(status = elk_package_reset_state(package_of(self)));
    return none_or_raise(status);
}

static PyObject *package_verify_signature(PyObject *self, PyObject *args)
{
    const char *key, *signature = NULL;
    if (!PyArg_ParseTuple(args, "y|y", &key, &signature)) return NULL;
    elk_status status;
    WITHOUT_GIL(status = elk_package_verify_signature(package_of(self), key, signature));
    return none_or_raise(status);
}

static PyObject *package_add_known_answer(PyObject *self, PyObject *args)
{
    elk_package *package = package_of(self);
    PyObject *inputs, *outputs;
    double tolerance;
    if (!PyArg_ParseTuple(args, "OOd", &inputs, &outputs, &tolerance)) return NULL;
    array_list arrays;
    PyObject *result = NULL;
    if (array_list_init(&arrays, package, inputs, outputs, 1)) {
        const void *const *data = (const void *const *)arrays.data;
        result = none_or_raise(
            elk_package_add_known_answer(package, data, data + input_count(package), tolerance));
    }
    array_list_release(&arrays);
    return result;
}

static PyObject *package_settings(PyObject *self, PyObject *Py_UNUSED(args))
{
    elk_package_settings settings = {.size = sizeof settings};
    const elk_status status = elk_package_get_settings(package_of(self), &settings);
    if (status != ELK_OK) return raise_status(status);
    // clang-format off
    return Py_BuildValue("{sL sL sL si sN}",
        "latency_tolerance", (long long)settings.latency_tolerance_ns,
        "transfer_timeout", (long long)settings.transfer_timeout_ns,
        "execution_timeout", (long long)settings.execution_timeout_ns,
        "preference", (int)settings.preference,
        "skip_selftest", PyBool_FromLong(settings.skip_selftest));
    // clang-format on
}

static int parse_time(PyObject *value, void *out_ns)
{
    *(int64_t *)out_ns = PyLong_AsLongLong(value);
    return !PyErr_Occurred();
}

/* Holding the GIL from the read to the write keeps two threads from undoing each other's change. */
static PyObject *package_update(PyObject *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"latency_tolerance", "period",           "max_execution",
                            "period_tolerance",  "transfer_timeout", "execution_timeout",
                            "preference",        "skip_selftest",    NULL};
    elk_package_settings settings = {.size = sizeof settings};
    const elk_status status = elk_package_get_settings(package_of(self), &settings);
    if (status != ELK_OK) return raise_status(status);
    int preference = (int)settings.preference, skip_selftest = settings.skip_selftest;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "|$O&O&O&O&O&O&ip", names, parse_time, &settings.latency_tolerance_ns,
            parse_time, &settings.period_ns, parse_time, &settings.max_execution_ns, parse_time,
            &settings.period_tolerance_ns, parse_time, &settings.transfer_timeout_ns, parse_time,
            &settings.execution_timeout_ns, &preference, &skip_selftest))
        return NULL;
    settings.preference = (elk_preference)preference;
    settings.skip_selftest = skip_selftest;
    return none_or_raise(elk_package_set_settings(package_of(self), &settings));
}

static PyMethodDef methods[] = {
    {"id", package_id, METH_NOARGS, NULL},
    {"device", package_device, METH_NOARGS, NULL},
    {"description", package_description, METH_NOARGS, NULL},
    {"is_open", package_is_open, METH_NOARGS, NULL},
    {"run", package_run, METH_VARARGS, NULL},
    {"run_exact", package_run_exact, METH_O, NULL},
    {"prepare", package_prepare, METH_VARARGS, NULL},
    {"prepare_exact", package_prepare_exact, METH_O, NULL},
    {"bind", package_bind, METH_VARARGS, NULL},
    {"abort", package_abort, METH_NOARGS, NULL},
    {"close", package_close, METH_VARARGS, NULL},
    {"reset_state", package_reset_state, METH_NOARGS, NULL},
    {"verify_signature", package_verify_signature, METH_VARARGS, NULL},
    {"add_known_answer", package_add_known_answer, METH_VARARGS, NULL},
    {"settings", package_settings, METH_NOARGS, NULL},
    {"update", AS_METHOD(package_update), METH_VARARGS | METH_KEYWORDS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, package_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec package_spec = {"elkhorn._core.Package", sizeof(package_object), 0, NATIVE_TYPE_FLAGS,
                            slots};

PyMethodDef package_functions[] = {{"pipeline", create_pipeline, METH_O, NULL}, {0}};
