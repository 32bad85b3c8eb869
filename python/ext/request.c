/* _core.Request: a request, and the arrays that must outlive its work. */
#include "core.h"

typedef struct request_object {
    PyObject_HEAD package_object *package;
    PyObject *inputs;
    PyObject *strings; /* as in array_call */
    PyObject *outputs; /* a tuple; None until submitted, and if the library allocates them */
    elk_request_options options;
    elk_request *request; /* NULL until submitted */
} request_object;

bool parse_request(PyObject *const *args, Py_ssize_t count, elk_request_options *out_options)
{
    enum { FIRST = 2, FLAGS = 0, PRIORITY, TIMEOUT, PREFILL, OPTION_COUNT };
    if (count < FIRST || count > FIRST + OPTION_COUNT)
        return PyErr_Format(PyExc_TypeError, "a request takes inputs, outputs and options");
    long long values[OPTION_COUNT] = {0};
    for (Py_ssize_t i = 0; FIRST + i < count; i++) {
        values[i] = PyLong_AsLongLong(args[FIRST + i]);
        if (values[i] == -1 && PyErr_Occurred()) return false;
    }
    *out_options = (elk_request_options){.size = sizeof *out_options,
                                         .flags = (uint32_t)values[FLAGS],
                                         .priority = (int32_t)values[PRIORITY],
                                         .timeout_ns = values[TIMEOUT],
                                         .prefill = (uint8_t)values[PREFILL]};
    return true;
}

/* A request that has not been submitted. */
static PyObject *request_create(PyObject *package, PyObject *inputs, PyObject *outputs,
                                const elk_request_options *options)
{
    request_object *prepared = new_object(request_type);
    if (!prepared) return NULL;
    prepared->package = (package_object *)Py_NewRef(package);
    prepared->inputs = Py_NewRef(inputs);
    prepared->outputs = Py_NewRef(outputs);
    prepared->options = *options;
    return (PyObject *)prepared;
}

PyObject *package_prepare(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    elk_request_options options;
    if (!parse_request(args, count, &options)) return NULL;
    return request_create(self, args[0], args[1], &options);
}

/* An undoable request on the user's arrays as they are. None unless they have exactly the described
 * types and shapes. */
PyObject *package_prepare_direct(PyObject *self, PyObject *given)
{
    const elk_request_options options = {.size = sizeof options, .flags = ELK_REQUEST_UNDOABLE};
    PyObject *inputs = freeze_inputs(given), *request = NULL;
    if (!inputs) return NULL;
    array_call arrays;
    if (array_call_init(&arrays, (package_object *)self))
        request = array_call_try_inputs(&arrays, inputs) && arrays.is_described
                      ? request_create(self, inputs, Py_None, &options)
                      : Py_NewRef(Py_None);
    array_call_release(&arrays);
    Py_DECREF(inputs);
    return request;
}

static elk_status wait_for(void *request, int64_t timeout_ns)
{
    return elk_request_wait(request, timeout_ns);
}

static bool is_pending(void *request)
{
    return elk_request_get_state(request) != ELK_REQUEST_DONE;
}

static void request_dealloc(PyObject *object)
{
    request_object *self = (request_object *)object;
    if (self->request && is_pending(self->request))
        WITHOUT_GIL(elk_request_abort(self->request); elk_request_wait(self->request, ELK_FOREVER));
    /* Where this thread may not wait, a leak is better than a device writing to freed memory. */
    if (!self->request || !is_pending(self->request)) {
        elk_request_release(self->request);
        Py_DECREF(self->outputs);
        Py_DECREF(self->inputs);
        Py_XDECREF(self->strings);
        Py_DECREF((PyObject *)self->package);
    }
    free_object(self);
}

static void post_completion(void *completion, elk_request *request)
{
    (void)request;
    notice_post(completion);
}

/* Unless `mailbox` is NULL, its dispatcher is handed `subject` when the request is complete. */
static void submit(request_object *self, const elk_call *call, PyObject *mailbox, PyObject *subject)
{
    notice *completion = mailbox ? notice_create(mailbox, subject) : NULL;
    if (mailbox && !completion) return;
    elk_request_options options = self->options;
    options.on_complete = completion ? post_completion : NULL;
    options.user_data = completion;
    watch_signals(&options);
    elk_status status;
    WITHOUT_GIL(status = elk_submit_call(self->package->package, call, &options, &self->request));
    if (status != ELK_OK) raise_status(status);
    if (status != ELK_OK && completion) notice_discard(completion);
}

static bool check_and_submit(request_object *self, PyObject *mailbox, PyObject *subject)
{
    if (self->request) return PyErr_Format(PyExc_ValueError, "submitted twice");
    const uint32_t waits = ELK_REQUEST_WAIT_FOR_ROOM | ELK_REQUEST_WAIT_FOR_RESULT;
    if (self->options.flags & waits && !check_may_block()) return false;
    array_call arrays;
    PyObject *outputs = NULL;
    if (array_call_init(&arrays, self->package) && array_call_set_inputs(&arrays, self->inputs))
        outputs = array_call_set_outputs(&arrays, self->outputs);
    if (outputs) {
        Py_DECREF(self->outputs);
        self->outputs = outputs;
        Py_XDECREF(self->strings);
        self->strings = Py_XNewRef(arrays.strings);
        submit(self, &arrays.call, mailbox, subject);
    }
    array_call_release(&arrays);
    return !PyErr_Occurred();
}

static PyObject *request_submit(PyObject *self, PyObject *args)
{
    PyObject *mailbox = NULL, *subject = Py_None;
    if (!PyArg_ParseTuple(args, "|O!O", mailbox_type, &mailbox, &subject)) return NULL;
    return check_and_submit((request_object *)self, mailbox, subject) ? Py_NewRef(Py_None) : NULL;
}

/* The outputs of a request that is complete, or its error. */
static PyObject *outputs_or_raise(const request_object *self)
{
    const elk_status status = elk_request_result(self->request);
    if (status != ELK_OK) return raise_status(status);
    return self->outputs == Py_None ? result_arrays(self->request, self->package)
                                    : Py_NewRef(self->outputs);
}

static PyObject *request_run(PyObject *object, PyObject *Py_UNUSED(args))
{
    request_object *self = (request_object *)object;
    self->options.flags |= ELK_REQUEST_WAIT_FOR_RESULT;
    return check_and_submit(self, NULL, NULL) ? outputs_or_raise(self) : NULL;
}

/* NULL, with an exception, before it has been submitted. */
static elk_request *request_of(PyObject *self)
{
    elk_request *request = ((request_object *)self)->request;
    if (!request) PyErr_SetString(PyExc_ValueError, "the request has not been submitted");
    return request;
}

static PyObject *request_result(PyObject *self, PyObject *Py_UNUSED(args))
{
    elk_request *request = request_of(self);
    if (!request || !wait_interruptibly(wait_for, is_pending, request, ELK_FOREVER)) return NULL;
    return outputs_or_raise((request_object *)self);
}

/* Whether it is complete within the timeout. */
static PyObject *request_wait(PyObject *self, PyObject *args)
{
    long long timeout_ns;
    elk_request *request = request_of(self);
    if (!request || !PyArg_ParseTuple(args, "L", &timeout_ns)) return NULL;
    if (timeout_ns > 0) {
        if (!wait_interruptibly(wait_for, is_pending, request, timeout_ns)) return NULL;
    } else if (elk_request_wait(request, 0) == ELK_CLOSED) {
        return raise_status(ELK_CLOSED);
    }
    return PyBool_FromLong(!is_pending(request));
}

/* Its elk_status, or None while it is pending. */
static PyObject *request_outcome(PyObject *self, PyObject *Py_UNUSED(args))
{
    elk_request *request = request_of(self);
    if (!request) return NULL;
    return is_pending(request) ? Py_NewRef(Py_None) : PyLong_FromLong(elk_request_result(request));
}

static PyObject *request_cancel(PyObject *self, PyObject *Py_UNUSED(args))
{
    elk_request *request = request_of(self);
    if (!request) return NULL;
    bool cancelled;
    WITHOUT_GIL(cancelled = elk_request_cancel(request));
    if (!cancelled && !is_pending(request))
        cancelled = elk_request_result(request) == ELK_CANCELLED;
    return PyBool_FromLong(cancelled);
}

static PyObject *request_abort(PyObject *self, PyObject *Py_UNUSED(args))
{
    elk_request *request = ((request_object *)self)->request;
    if (request) WITHOUT_GIL(elk_request_abort(request));
    Py_RETURN_NONE;
}

PyObject *retract(elk_request *request, bool wait)
{
    /* Where this thread may not wait, the wait fails at once. */
    if (request)
        WITHOUT_GIL(elk_request_retract(request);
                    elk_request_wait(request, wait ? ELK_FOREVER : 0));
    Py_RETURN_NONE;
}

static PyObject *request_retract(PyObject *self, PyObject *args)
{
    int wait = false;
    if (!PyArg_ParseTuple(args, "|p", &wait)) return NULL;
    return retract(((request_object *)self)->request, wait);
}

/* Once the request is complete, a kept Request need not keep its inputs. */
static PyObject *request_drop_inputs(PyObject *object, PyObject *Py_UNUSED(args))
{
    request_object *self = (request_object *)object;
    if (self->request && !is_pending(self->request)) {
        PyObject *inputs = self->inputs;
        self->inputs = Py_NewRef(Py_None);
        Py_DECREF(inputs);
        Py_CLEAR(self->strings);
    }
    Py_RETURN_NONE;
}

static PyObject *request_state(PyObject *self, PyObject *Py_UNUSED(args))
{
    const elk_request *request = request_of(self);
    return request ? PyLong_FromLong(elk_request_get_state(request)) : NULL;
}

static PyObject *request_id(PyObject *self, PyObject *Py_UNUSED(args))
{
    const elk_request *request = request_of(self);
    return request ? PyLong_FromUnsignedLongLong(elk_request_id(request)) : NULL;
}

static PyObject *request_timing(PyObject *self, PyObject *Py_UNUSED(args))
{
    elk_request *request = request_of(self);
    if (!request) return NULL;
    elk_timing timing = {.size = sizeof timing};
    const elk_status status = elk_request_get_timing(request, &timing);
    if (status != ELK_OK) return raise_status(status);
    PyObject *events = PyList_New(0);
    for (size_t i = 0; events && i < timing.event_count; i++) {
        const elk_timing_event *event = elk_request_timing_event(request, i);
        append_or_clear(&events,
                        Py_BuildValue("iiLL", (int)event->kind, event->plan_index,
                                      (long long)event->start_ns, (long long)event->end_ns));
    }
    return Py_BuildValue("LLLLN", (long long)timing.created_ns, (long long)timing.submitted_ns,
                         (long long)timing.started_ns, (long long)timing.completed_ns, events);
}

static PyMethodDef methods[] = {
    {"submit", request_submit, METH_VARARGS, NULL},
    {"run", request_run, METH_NOARGS, NULL},
    {"wait", request_wait, METH_VARARGS, NULL},
    {"outcome", request_outcome, METH_NOARGS, NULL},
    {"retract", request_retract, METH_VARARGS, NULL},
    {"result", request_result, METH_NOARGS, NULL},
    {"cancel", request_cancel, METH_NOARGS, NULL},
    {"abort", request_abort, METH_NOARGS, NULL},
    {"drop_inputs", request_drop_inputs, METH_NOARGS, NULL},
    {"state", request_state, METH_NOARGS, NULL},
    {"id", request_id, METH_NOARGS, NULL},
    {"timing", request_timing, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, request_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec request_spec = {"elkhorn._core.Request", sizeof(request_object), 0, NATIVE_TYPE_FLAGS,
                            slots};
