/* _core.Package: loading a model, running it at once, and its settings. */
#include "core.h"

elk_package *package_of(PyObject *self)
{
    return ((package_object *)self)->package;
}

static PyObject *select_description(package_object *self, const elk_description *description)
{
    self->description = description;
    self->summary = elk_description_summary(description);
    return (PyObject *)self;
}

/* `list` holds pairs of a name or an index, and a shape. The result borrows the names from it. */
static elk_input_shape *parse_input_shapes(PyObject *list)
{
    const Py_ssize_t count = PyList_Size(list);
    elk_input_shape *shapes = PyMem_Calloc((size_t)count + 1, sizeof *shapes);
    if (!shapes) return (elk_input_shape *)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *key, *shape;
        if (!PyArg_ParseTuple(PyList_GetItem(list, i), "OO", &key, &shape) ||
            !parse_shape(shape, &shapes[i].rank, shapes[i].shape))
            break;
        if (PyLong_Check(key))
            shapes[i].index = PyLong_AsSize_t(key);
        else
            shapes[i].name = PyUnicode_AsUTF8AndSize(key, NULL);
    }
    if (!PyErr_Occurred()) return shapes;
    PyMem_Free(shapes);
    return NULL;
}

static PyObject *load(elk_device *device, const char *path, const char *model, size_t size,
                      const elk_load_options *options)
{
    package_object *loaded = new_object(package_type);
    if (!loaded) return NULL;
    elk_status status;
    begin_warnings();
    INTERRUPTIBLY(status = path ? elk_package_load_file(device, path, options, &loaded->package)
                                : elk_package_load(device, model, size, options, &loaded->package));
    if (status != ELK_OK) raise_status(status);
    if (end_warnings()) return select_description(loaded, elk_package_description(loaded->package));
    Py_DECREF((PyObject *)loaded);
    return NULL;
}

PyObject *device_load(PyObject *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"shapes",          "model",      "model_path", "twin", "twin_path",
                            "pattern_outputs", "public_key", "signature",  "name", NULL};
    elk_load_options options = {.size = sizeof options};
    PyObject *shape_list;
    const char *model = NULL, *path = NULL, *twin = NULL;
    Py_ssize_t size = 0, twin_size = 0;
    int pattern_outputs = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!|$y#yy#ypyys", names, &PyList_Type,
                                     &shape_list, &model, &size, &path, &twin, &twin_size,
                                     &options.twin_path, &pattern_outputs, &options.public_key,
                                     &options.signature, &options.name))
        return NULL;
    elk_input_shape *shapes = parse_input_shapes(shape_list);
    if (!shapes) return NULL;
    options.twin = twin;
    options.twin_size = (size_t)twin_size;
    options.pattern_outputs = pattern_outputs;
    options.shapes = shapes;
    options.shape_count = (size_t)PyList_Size(shape_list);
    PyObject *loaded = load(((device_object *)self)->device, path, model, (size_t)size, &options);
    PyMem_Free(shapes);
    return loaded;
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
    if (!joined) return NULL;
    if (status == ELK_OK)
        return select_description(joined, elk_package_description(joined->package));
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
    Py_XDECREF((PyObject *)((package_object *)self)->outputs_type);
    free_object(self);
}

/* Another object for the same package, which runs the entry point with this index. */
static PyObject *package_entry_point(PyObject *self, PyObject *args)
{
    Py_ssize_t index;
    if (!PyArg_ParseTuple(args, "n", &index)) return NULL;
    const elk_description *description =
        elk_description_entry_point(((package_object *)self)->description, (size_t)index);
    if (!description) return PyErr_Format(PyExc_IndexError, "no entry point %zd", index);
    package_object *entry = new_object(package_type);
    if (!entry) return NULL;
    entry->package = package_of(self);
    elk_package_retain(entry->package);
    return select_description(entry, description);
}

static PyObject *package_set_outputs_type(PyObject *object, PyObject *type)
{
    package_object *self = (package_object *)object;
    if (!PyType_Check(type) || !PyType_IsSubtype((PyTypeObject *)type, &PyTuple_Type))
        return PyErr_Format(PyExc_TypeError, "the outputs' type must derive from tuple");
    PyObject *earlier = (PyObject *)self->outputs_type;
    self->outputs_type = (PyTypeObject *)Py_NewRef(type);
    Py_XDECREF(earlier);
    Py_RETURN_NONE;
}

/* Runs a call that has its inputs, and returns the outputs. With `may_decline`, a call that the
 * library refuses as invalid gives None, and nothing has run. */
static PyObject *run(array_call *arrays, PyObject *given_outputs, elk_request_options *options,
                     bool may_decline)
{
    PyObject *outputs = check_may_block() ? array_call_set_outputs(arrays, given_outputs) : NULL;
    if (!outputs) return NULL;
    options->flags |= ELK_REQUEST_WAIT_FOR_RESULT;
    watch_signals(options);
    elk_request *request = NULL;
    elk_status status;
    WITHOUT_GIL(status =
                    elk_submit_call(arrays->target->package, &arrays->call, options, &request));
    const bool declines = may_decline && status == ELK_INVALID_ARGUMENT;
    if (status == ELK_OK) status = elk_request_result(request);
    if (status != ELK_OK || PyErr_Occurred() || outputs == Py_None) {
        Py_DECREF(outputs);
        if (status == ELK_OK && !PyErr_Occurred())
            outputs = result_arrays(request, arrays->target);
        else
            outputs = none_or_raise(declines ? ELK_OK : status);
    }
    elk_request_release(request);
    return outputs;
}

static PyObject *package_run(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    PyObject *outputs = NULL;
    elk_request_options options;
    if (!parse_request(args, count, &options)) return NULL;
    array_call arrays;
    if (array_call_init(&arrays, (package_object *)self) && array_call_set_inputs(&arrays, args[0]))
        outputs = run(&arrays, args[1], &options, false);
    array_call_release(&arrays);
    return outputs;
}

PyObject *freeze_inputs(PyObject *given)
{
    return PyList_Check(given) ? PyList_AsTuple(given) : Py_NewRef(given);
}

/* The common call: the user's arrays as they are, with no options. None if they need converting or
 * explaining, or if the run would change a state. */
static PyObject *package_run_direct(PyObject *object, PyObject *given)
{
    const package_object *self = (package_object *)object;
    if (self->summary->stateful) Py_RETURN_NONE;
    PyObject *inputs = freeze_inputs(given), *outputs = NULL;
    if (!inputs) return NULL;
    elk_request_options options = {.size = sizeof options};
    array_call arrays;
    if (array_call_init(&arrays, self))
        outputs = array_call_try_inputs(&arrays, inputs) ? run(&arrays, Py_None, &options, true)
                                                         : Py_NewRef(Py_None);
    array_call_release(&arrays);
    Py_DECREF(inputs);
    return outputs;
}

static PyObject *describe_outputs(elk_package *package, const elk_call *call)
{
    elk_description *description;
    elk_status status;
    INTERRUPTIBLY(status = elk_package_describe_call(package, call, &description));
    if (status != ELK_OK) return raise_status(status);
    PyObject *shapes = PyErr_Occurred() ? NULL : PyList_New(0);
    for (size_t i = 0; shapes && elk_description_output(description, i); i++) {
        const elk_tensor_info *output = elk_description_output(description, i);
        append_or_clear(&shapes, to_integers(output->shape, output->rank));
    }
    const bool are_dynamic = elk_description_summary(description)->has_dynamic_outputs;
    elk_description_free(description);
    return Py_BuildValue("NN", shapes, PyBool_FromLong(are_dynamic));
}

/* The outputs' shapes for a tuple of the inputs' shapes, and whether a run may give others. */
static PyObject *package_output_shapes(PyObject *object, PyObject *shapes)
{
    const package_object *self = (package_object *)object;
    array_call arrays;
    bool is_valid = array_call_init(&arrays, self);
    for (size_t i = 0; is_valid && i < self->summary->input_count; i++) {
        elk_tensor_view *view = &arrays.views[i];
        *view = (elk_tensor_view){.dtype = elk_description_input(self->description, i)->dtype};
        PyObject *shape = PyTuple_GetItem(shapes, (Py_ssize_t)i);
        is_valid = shape && parse_shape(shape, &view->rank, view->shape);
    }
    PyObject *result = is_valid ? describe_outputs(self->package, &arrays.call) : NULL;
    array_call_release(&arrays);
    return result;
}

static PyObject *package_id(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromUnsignedLongLong(elk_package_id(package_of(self)));
}

static PyObject *package_description(PyObject *self, PyObject *Py_UNUSED(args))
{
    return description_to_dict(((package_object *)self)->description);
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

static PyObject *add_known_answer(const array_call *arrays, double tolerance)
{
    if (!arrays->is_described)
        return raise_message(ELK_INVALID_ARGUMENT, "a known answer needs the described shapes");
    const size_t count = arrays->call.input_count + arrays->call.output_count;
    const void **data = PyMem_Calloc(count, sizeof *data);
    if (!data) return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) data[i] = arrays->views[i].data;
    PyObject *result = none_or_raise(elk_package_add_known_answer(
        arrays->target->package, data, data + arrays->call.input_count, tolerance));
    PyMem_Free(data);
    return result;
}

static PyObject *package_add_known_answer(PyObject *self, PyObject *args)
{
    PyObject *inputs, *outputs, *result = NULL;
    double tolerance;
    if (!PyArg_ParseTuple(args, "OO!d", &inputs, &PyTuple_Type, &outputs, &tolerance)) return NULL;
    array_call arrays;
    if (array_call_init(&arrays, (package_object *)self) &&
        array_call_set_inputs(&arrays, inputs) && array_call_set_expected(&arrays, outputs))
        result = add_known_answer(&arrays, tolerance);
    array_call_release(&arrays);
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
    {"entry_point", package_entry_point, METH_VARARGS, NULL},
    {"set_outputs_type", package_set_outputs_type, METH_O, NULL},
    {"output_shapes", package_output_shapes, METH_O, NULL},
    {"is_open", package_is_open, METH_NOARGS, NULL},
    {"run", AS_METHOD(package_run), METH_FASTCALL, NULL},
    {"run_direct", package_run_direct, METH_O, NULL},
    {"prepare", AS_METHOD(package_prepare), METH_FASTCALL, NULL},
    {"prepare_direct", package_prepare_direct, METH_O, NULL},
    {"bind", package_bind, METH_VARARGS, NULL},
    {"abort", package_abort, METH_NOARGS, NULL},
    {"close", package_close, METH_VARARGS, NULL},
    {"reset_state", package_reset_state, METH_NOARGS, NULL},
    {"model_file", package_model_file, METH_NOARGS, NULL},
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
