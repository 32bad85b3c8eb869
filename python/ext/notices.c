/* _core.Mailbox: a queue from the library's threads to one dispatcher. Each device handle has one
 * for its completions and events, and the log has another. */
#include "core.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/process.h"
#include "base/os/thread.h"

/* Beyond this many, messages and events are dropped while a callback holds the dispatcher up. */
enum { MAX_QUEUED_TEXTS = 10000 };

typedef struct mailbox {
    PyObject_HEAD unsigned forks; /* the value of `forks` in the process that made it */

    /* Guarded by the GIL. */
    size_t expected; /* notices with a subject that have been created and not discarded */
    bool finishing, ended;

    elk_mutex lock;
    elk_condition arrived;
    notice *first ELK_GUARDED_BY(lock);
    notice **end ELK_GUARDED_BY(lock);
    size_t texts ELK_GUARDED_BY(lock);
    bool may_be_finished ELK_GUARDED_BY(lock); /* wakes the dispatcher with no notice */
} mailbox;

struct notice {
    struct notice *next;
    mailbox *box;      /* owned if there is a subject */
    PyObject *subject; /* owned; NULL for a log message or an event */
    bool is_event;
    elk_log_level level;
    elk_event event;
    char text[];
};

static mailbox *log_mailbox;

/* Written only in a child that has no other thread yet. */
static unsigned forks;

static _Thread_local bool is_dispatcher;

static _Thread_local struct {
    bool wanted;
    char text[1024]; /* the first, or "" */
} warning;

static void init_mailbox(mailbox *box)
{
    box->forks = forks;
    box->expected = 0;
    elk_mutex_init(&box->lock);
    elk_condition_init(&box->arrived);
    elk_mutex_lock(&box->lock);
    box->texts = 0;
    box->first = NULL;
    box->end = &box->first;
    elk_mutex_unlock(&box->lock);
}

/* In a child, what is queued is the parent's business. */
static void reset_after_fork(void)
{
    forks++;
    is_dispatcher = false;
    init_mailbox(log_mailbox);
}

/* Its dispatcher is gone and its lock may be held. */
static bool is_inherited(const mailbox *box)
{
    return box->forks != forks;
}

static bool is_finished(const mailbox *box)
{
    return box->finishing && !box->expected;
}

static void wake_if_finished(mailbox *box)
{
    if (!is_finished(box) || is_inherited(box)) return;
    elk_mutex_lock(&box->lock);
    box->may_be_finished = true;
    elk_condition_signal(&box->arrived);
    elk_mutex_unlock(&box->lock);
}

void mailbox_finish(PyObject *self)
{
    ((mailbox *)self)->finishing = true;
    wake_if_finished((mailbox *)self);
}

void notice_post(notice *item)
{
    mailbox *box = item->box;
    elk_mutex_lock(&box->lock);
    const bool fits = item->subject || box->texts++ < MAX_QUEUED_TEXTS;
    if (fits) {
        *box->end = item;
        box->end = &item->next;
        /* Under the lock, because the notice may be all that keeps the mailbox. */
        elk_condition_signal(&box->arrived);
    }
    elk_mutex_unlock(&box->lock);
    if (!fits) free(item);
}

notice *notice_create(PyObject *box, PyObject *subject)
{
    notice *item = calloc(1, sizeof *item);
    if (!item) return (notice *)PyErr_NoMemory();
    item->box = (mailbox *)Py_NewRef(box);
    item->box->expected++;
    item->subject = Py_NewRef(subject);
    return item;
}

void notice_discard(notice *item)
{
    if (item->subject) {
        item->box->expected--;
        wake_if_finished(item->box);
        Py_DECREF(item->subject);
        Py_DECREF((PyObject *)item->box);
    }
    free(item);
}

static void post_text(notice header, const char *text)
{
    const size_t size = strlen(text) + 1;
    notice *item = malloc(sizeof *item + size);
    if (!item) return;
    *item = header;
    memcpy(item->text, text, size);
    notice_post(item);
}

void post_event(void *box, const elk_event *event)
{
    post_text((notice){.box = box, .is_event = true, .event = *event}, event->message);
}

static void post_log(void *unused, elk_log_level level, const char *message)
{
    (void)unused;
    if (level == ELK_LOG_WARNING && warning.wanted && !warning.text[0])
        snprintf(warning.text, sizeof warning.text, "%s", message);
    else
        post_text((notice){.box = log_mailbox, .level = level}, message);
}

PyObject *mailbox_create(void)
{
    mailbox *box = new_object(mailbox_type);
    if (box) init_mailbox(box);
    return (PyObject *)box;
}

bool start_notices(PyObject *module)
{
    log_mailbox = (mailbox *)mailbox_create();
    if (!log_mailbox) return false;
    elk_on_fork(NULL, NULL, reset_after_fork);
    elk_set_log_sink(post_log, NULL);
    return PyModule_AddObjectRef(module, "log_mailbox", (PyObject *)log_mailbox) == 0;
}

void begin_warnings(void)
{
    warning.wanted = true;
    warning.text[0] = '\0';
}

bool end_warnings(void)
{
    warning.wanted = false;
    if (PyErr_Occurred()) return false;
    if (!warning.text[0]) return true;
    PyObject *errors = PyImport_ImportModule("elkhorn._errors");
    Py_XDECREF(errors ? PyObject_CallMethod(errors, "warn", "O&", to_text, warning.text) : NULL);
    Py_XDECREF(errors);
    return !PyErr_Occurred();
}

bool on_dispatcher(void)
{
    return is_dispatcher;
}

static PyObject *to_tuple(notice *item)
{
    if (item->subject) return Py_BuildValue("sO", "call", item->subject);
    if (!item->is_event) return Py_BuildValue("siO&", "log", (int)item->level, to_text, item->text);
    const elk_event *event = &item->event;
    return Py_BuildValue("siiO&dK", "event", (int)event->kind, (int)event->status, to_text,
                         item->text, event->celsius, (unsigned long long)event->package_id);
}

static notice *wait_for_notices(mailbox *box)
{
    elk_mutex_lock(&box->lock);
    while (!box->first && !box->may_be_finished) elk_condition_wait(&box->arrived, &box->lock);
    notice *first = box->first;
    box->first = NULL;
    box->end = &box->first;
    box->texts = 0;
    box->may_be_finished = false;
    elk_mutex_unlock(&box->lock);
    return first;
}

/* Waits for notices, and gives None once there will be no more. Its caller is a dispatcher. */
static PyObject *mailbox_take(PyObject *self, PyObject *Py_UNUSED(args))
{
    mailbox *box = (mailbox *)self;
    if (box->ended || is_inherited(box)) Py_RETURN_NONE;
    is_dispatcher = true;
    notice *item;
    wake_if_finished(box);
    WITHOUT_GIL(item = wait_for_notices(box));
    box->ended = !item && is_finished(box);
    PyObject *list = PyList_New(0);
    for (notice *next; item; item = next) {
        next = item->next;
        if (list) append_or_clear(&list, to_tuple(item));
        notice_discard(item);
    }
    return list;
}

/* False if no dispatcher will come for it. */
static PyObject *mailbox_post(PyObject *self, PyObject *subject)
{
    if (((mailbox *)self)->ended || is_inherited((mailbox *)self)) Py_RETURN_FALSE;
    notice *item = notice_create(self, subject);
    if (!item) return NULL;
    notice_post(item);
    Py_RETURN_TRUE;
}

static PyObject *finish(PyObject *self, PyObject *Py_UNUSED(args))
{
    mailbox_finish(self);
    Py_RETURN_NONE;
}

/* Only events can be left, since any other notice would keep it. */
static void mailbox_dealloc(PyObject *self)
{
    mailbox *box = (mailbox *)self;
    if (!is_inherited(box)) {
        elk_mutex_lock(&box->lock);
        for (notice *item = box->first, *next; item; item = next) {
            next = item->next;
            free(item);
        }
        elk_mutex_unlock(&box->lock);
        elk_condition_destroy(&box->arrived);
        elk_mutex_destroy(&box->lock);
    }
    free_object(self);
}

static PyMethodDef methods[] = {
    {"take", mailbox_take, METH_NOARGS, NULL},
    {"post", mailbox_post, METH_O, NULL},
    {"finish", finish, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, mailbox_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec mailbox_spec = {"elkhorn._core.Mailbox", sizeof(mailbox), 0, NATIVE_TYPE_FLAGS, slots};

static PyObject *is_on_dispatcher(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(is_dispatcher);
}

static PyObject *set_verbosity(PyObject *Py_UNUSED(module), PyObject *args)
{
    int verbosity;
    if (!PyArg_ParseTuple(args, "i", &verbosity)) return NULL;
    elk_set_verbosity(verbosity);
    Py_RETURN_NONE;
}

PyMethodDef notice_functions[] = {
    {"on_dispatcher", is_on_dispatcher, METH_NOARGS, NULL},
    {"set_verbosity", set_verbosity, METH_VARARGS, NULL},
    {0},
};
