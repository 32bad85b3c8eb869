/* The queue from the library's threads to the dispatcher: completions, events and log messages. */
#include "core.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Beyond this many, messages and events are dropped while a callback holds the dispatcher up. */
enum { MAX_QUEUED_TEXTS = 10000 };

struct notice {
    struct notice *next;
    PyObject *subject; /* owned; NULL for a log message or an event */
    void *key;         /* an event's; NULL for a log message */
    elk_log_level level;
    elk_event event;
    char text[];
};

static struct {
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t arrived;
    notice *first, **end;
    size_t texts;
} queue;

static _Thread_local bool is_dispatcher;

static _Thread_local struct {
    bool wanted;
    char text[1024]; /* the first, or "" */
} warning;

/* In a child, what is queued is the parent's business. */
static void start_afresh(void)
{
    pthread_mutex_init(&queue.lock, NULL);
    pthread_cond_init(&queue.arrived, NULL);
    queue.first = NULL;
    queue.end = &queue.first;
    queue.texts = 0;
    is_dispatcher = false;
}

void notice_post(notice *item)
{
    pthread_mutex_lock(&queue.lock);
    const bool fits = item->subject || queue.texts++ < MAX_QUEUED_TEXTS;
    if (fits) {
        *queue.end = item;
        queue.end = &item->next;
    }
    pthread_mutex_unlock(&queue.lock);
    pthread_cond_signal(&queue.arrived);
    if (!fits) free(item);
}

notice *notice_create(PyObject *subject)
{
    notice *item = calloc(1, sizeof *item);
    if (item)
        item->subject = Py_NewRef(subject);
    else
        PyErr_NoMemory();
    return item;
}

void notice_discard(notice *item)
{
    Py_XDECREF(item->subject);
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

void post_event(void *key, const elk_event *event)
{
    post_text((notice){.key = key, .event = *event}, event->message);
}

static void post_log(void *unused, elk_log_level level, const char *message)
{
    (void)unused;
    if (level == ELK_LOG_WARNING && warning.wanted && !warning.text[0])
        snprintf(warning.text, sizeof warning.text, "%s", message);
    else
        post_text((notice){.level = level}, message);
}

void start_notices(void)
{
    start_afresh();
    pthread_atfork(NULL, NULL, start_afresh);
    elk_set_log_sink(post_log, NULL);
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
    if (!item->key) return Py_BuildValue("siO&", "log", (int)item->level, to_text, item->text);
    const elk_event *event = &item->event;
    return Py_BuildValue("sNiiO&dK", "event", PyLong_FromVoidPtr(item->key), (int)event->kind,
                         (int)event->status, to_text, item->text, event->celsius,
                         (unsigned long long)event->package_id);
}

static notice *wait_for_notices(void)
{
    pthread_mutex_lock(&queue.lock);
    while (!queue.first) pthread_cond_wait(&queue.arrived, &queue.lock);
    notice *first = queue.first;
    queue.first = NULL;
    queue.end = &queue.first;
    queue.texts = 0;
    pthread_mutex_unlock(&queue.lock);
    return first;
}

/* Whoever calls this is the dispatcher. */
static PyObject *next_notices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    is_dispatcher = true;
    notice *item;
    WITHOUT_GIL(item = wait_for_notices());
    PyObject *list = PyList_New(0);
    for (notice *next; item; item = next) {
        next = item->next;
        if (list) append_or_clear(&list, to_tuple(item));
        notice_discard(item);
    }
    return list;
}

static PyObject *post(PyObject *Py_UNUSED(module), PyObject *subject)
{
    notice *item = notice_create(subject);
    if (!item) return NULL;
    notice_post(item);
    Py_RETURN_NONE;
}

static PyObject *set_verbosity(PyObject *Py_UNUSED(module), PyObject *args)
{
    int verbosity;
    if (!PyArg_ParseTuple(args, "i", &verbosity)) return NULL;
    elk_set_verbosity(verbosity);
    Py_RETURN_NONE;
}

PyMethodDef notice_functions[] = {
    {"next_notices", next_notices, METH_NOARGS, NULL},
    {"post", post, METH_O, NULL},
    {"set_verbosity", set_verbosity, METH_VARARGS, NULL},
    {0},
};
