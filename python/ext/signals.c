/* Lets Ctrl-C end the library's waits, and refuses the waits that would deadlock. */
#include "core.h"

static const int64_t WAIT_SLICE_NS = 50000000;

/* The only thread on which Python runs signal handlers. */
static unsigned long main_thread;

static _Thread_local bool in_signal_handler;

/* What a handler raises stays set, and raise_status() leaves it. */
static bool signal_handler_raised(void *unused)
{
    (void)unused;
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool was_in_handler = in_signal_handler;
    in_signal_handler = true;
    const bool raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    in_signal_handler = was_in_handler;
    PyGILState_Release(state);
    return raised;
}

void watch_signals(elk_request_options *options)
{
    if (PyThread_get_thread_ident() == main_thread) options->interrupted = signal_handler_raised;
}

void watch_thread_signals(void)
{
    if (PyThread_get_thread_ident() == main_thread)
        elk_set_interrupt_check(signal_handler_raised, NULL);
}

static bool is_late_or_interrupted(void *deadline_ns)
{
    if (PyThread_get_thread_ident() == main_thread && signal_handler_raised(NULL)) return true;
    return elk_now_ns() >= *(int64_t *)deadline_ns;
}

PyObject *close_handle(elk_status (*close)(void *handle, bool cancel), void *handle, PyObject *args)
{
    int cancel;
    long long timeout_ns;
    if (!PyArg_ParseTuple(args, "pL", &cancel, &timeout_ns)) return NULL;
    int64_t deadline_ns = timeout_ns ? elk_now_ns() + timeout_ns : ELK_FOREVER;
    elk_status status;
    elk_set_interrupt_check(is_late_or_interrupted, &deadline_ns);
    WITHOUT_GIL(status = close(handle, cancel));
    elk_set_interrupt_check(NULL, NULL);
    return none_or_raise(status == ELK_CANCELLED ? ELK_OK : status);
}

/* What a signal handler raised in a destructor, which cannot pass it on. Guarded by the GIL. */
static PyObject *deferred_error;

static int raise_deferred_error(void *unused)
{
    (void)unused;
    PyObject *error = deferred_error;
    deferred_error = NULL;
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF(error);
    return -1;
}

/* One Ctrl-C also ends the waits of the handles that go with the first. */
static bool is_drop_interrupted(void *unused)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    if (!deferred_error && signal_handler_raised(unused)) {
        PyObject *type, *traceback;
        PyErr_Fetch(&type, &deferred_error, &traceback);
        PyErr_NormalizeException(&type, &deferred_error, &traceback);
        Py_DECREF(type);
        Py_XDECREF(traceback);
        if (Py_AddPendingCall(raise_deferred_error, NULL) < 0) Py_CLEAR(deferred_error);
    }
    const bool interrupted = deferred_error;
    PyGILState_Release(state);
    return interrupted;
}

void drop_handle(void (*release)(void *handle), void *handle)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    if (PyThread_get_thread_ident() == main_thread)
        elk_set_interrupt_check(is_drop_interrupted, NULL);
    WITHOUT_GIL(release(handle));
    elk_set_interrupt_check(NULL, NULL);
    PyErr_Restore(type, error, traceback);
}

bool check_may_block(void)
{
    if (on_dispatcher())
        return raise_message(
            ELK_INVALID_ARGUMENT,
            "a callback cannot wait for a request, because it would hold up its "
            "device's other callbacks: use submit and add_done_callback, or hand the "
            "work to another thread");
    if (in_signal_handler)
        return raise_message(ELK_INVALID_ARGUMENT,
                             "a signal handler cannot wait for a request, because the call that it "
                             "interrupted may hold the device: use submit and add_done_callback");
    return true;
}

bool wait_interruptibly(elk_status (*wait)(void *subject, int64_t timeout_ns),
                        bool (*is_pending)(void *subject), void *subject, int64_t timeout_ns)
{
    if (!is_pending(subject)) return true;
    if (!check_may_block()) return false;
    const int64_t start_ns = elk_now_ns();
    for (int64_t left_ns = timeout_ns; left_ns > 0;
         left_ns = timeout_ns - (elk_now_ns() - start_ns)) {
        elk_status status;
        WITHOUT_GIL(status = wait(subject, left_ns < WAIT_SLICE_NS ? left_ns : WAIT_SLICE_NS));
        if (!is_pending(subject)) break;
        if (status != ELK_DEADLINE_EXCEEDED) return raise_status(status);
        if (PyErr_CheckSignals() < 0) return false;
    }
    return true;
}

static PyObject *refuse_if_nested(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return check_may_block() ? Py_NewRef(Py_None) : NULL;
}

static PyObject *set_main_thread(PyObject *Py_UNUSED(module), PyObject *args)
{
    return PyArg_ParseTuple(args, "k", &main_thread) ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef signal_functions[] = {
    {"refuse_if_nested", refuse_if_nested, METH_NOARGS, NULL},
    {"set_main_thread", set_main_thread, METH_VARARGS, NULL},
    {0},
};
