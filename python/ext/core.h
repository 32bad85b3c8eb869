/* Declarations that the files of elkhorn._core share. The extension holds no policy. */
#ifndef ELK_PYTHON_CORE_H
#define ELK_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "elkhorn/elkhorn.h"

/* For a method whose signature is not PyCFunction's. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Made only by the binding, and fixed. */
#define NATIVE_TYPE_FLAGS                                                                          \
    (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE)

/* Any call into the library that can wait goes through this. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *saved_ = PyEval_SaveThread();                                               \
        statement;                                                                                 \
        PyEval_RestoreThread(saved_);                                                              \
    } while (0)

/* The same, for a call that Ctrl-C may end. What a signal handler raised is then set. */
#define INTERRUPTIBLY(statement)                                                                   \
    do {                                                                                           \
        watch_thread_signals();                                                                    \
        WITHOUT_GIL(statement);                                                                    \
        elk_set_interrupt_check(NULL, NULL);                                                       \
    } while (0)

typedef struct device_object {
    PyObject_HEAD elk_device *device;
    PyObject *mailbox; /* where its events go, or NULL */
} device_object;

/* A package, as seen through its main graph or through one of its entry points. */
typedef struct package_object {
    PyObject_HEAD elk_package *package;
    const elk_description *description; /* of what this object runs */
    const elk_summary *summary;         /* the description's */
    PyTypeObject *outputs_type; /* a subclass of tuple for its results; or NULL, for tuple itself */
} package_object;

/* module.c creates each type from its specification, and adds each list of functions. */
extern PyTypeObject *device_type, *package_type, *request_type, *buffer_type, *binding_type,
    *mailbox_type, *model_file_type;
extern PyType_Spec device_spec, package_spec, request_spec, buffer_spec, binding_spec, mailbox_spec,
    model_file_spec, gate_spec;
extern PyMethodDef error_functions[], signal_functions[], device_functions[],
    description_functions[], package_functions[], buffer_functions[], notice_functions[],
    image_functions[], score_functions[], box_functions[], sim_functions[], model_file_functions[],
    array_functions[];

/* objects.c */

/* Raises for `status` with the library's last error, unless something has been raised already.
 * Returns NULL. */
PyObject *raise_status(elk_status status);
PyObject *none_or_raise(elk_status status);

/* The same, with a message of the binding's own. */
PyObject *raise_message(elk_status status, const char *text);

/* A zeroed instance of `type`, and its counterpart. */
void *new_object(PyTypeObject *type);
void free_object(void *object);

/* Text from a file or a device, which need not be valid UTF-8. Also a Py_BuildValue converter. */
PyObject *to_text(void *text);

/* Appends `item`, whose reference it takes over, to `*list`. Any failure leaves `*list` NULL. */
void append_or_clear(PyObject **list, PyObject *item);

/* A tuple, such as a shape, and back. */
PyObject *to_integers(const int32_t *values, int32_t count);
bool parse_shape(PyObject *tuple, int32_t *out_rank, int32_t out_shape[ELK_MAX_RANK]);

/* signals.c */

/* Sets `options->interrupted`, so that Ctrl-C ends a wait on the thread that can receive it. */
void watch_signals(elk_request_options *options);

/* The same, through this thread's interrupt check. */
void watch_thread_signals(void);

/* The `close` of a device or a package. `args` are whether to cancel, and how long to wait before
 * the pending requests are aborted and the rest is left to the background; 0 for no limit. */
PyObject *close_handle(elk_status (*close)(void *handle, bool cancel), void *handle,
                       PyObject *args);

/* Releases a device or a package from its destructor. Ctrl-C leaves the close to the background,
 * and is raised once the destructor has returned. */
void drop_handle(void (*release)(void *handle), void *handle);

/* False, with an exception, where a wait for a request would be a wait for this very thread: on a
 * dispatcher, and in a signal handler that interrupted the library. */
bool check_may_block(void);

/* Calls `wait` in short slices, without the GIL, until `is_pending` is false or `timeout_ns` has
 * passed. False, with an exception, if a signal handler raised or `wait` failed. */
bool wait_interruptibly(elk_status (*wait)(void *subject, int64_t timeout_ns),
                        bool (*is_pending)(void *subject), void *subject, int64_t timeout_ns);

/* arrays.c */

int import_numpy(void);

/* An elk_call whose tensors are NumPy arrays, which the caller keeps alive. */
typedef struct array_call {
    elk_call call;
    const package_object *target;
    bool is_described;      /* every array so far has its tensor's described shape */
    elk_tensor_view *views; /* the inputs, then the outputs */
    elk_tensor_view few[8]; /* which are here for all but unusual models */
    PyObject *strings;      /* NULL, or what the views of strings refer to; must outlive the work */
} array_call;

/* Release the call whether or not this succeeds. */
bool array_call_init(array_call *self, const package_object *target);
void array_call_release(array_call *self);

/* `inputs` is one array or a tuple of them, which need no conversion. If not, both return false,
 * but only the first raises. Only the first takes strings, as object arrays of bytes. */
bool array_call_set_inputs(array_call *self, PyObject *inputs);
bool array_call_try_inputs(array_call *self, PyObject *inputs);

/* Follows the inputs. `outputs` is a tuple of arrays, or None to have new ones. Returns the tuple
 * that the call writes to, or None if the library will size and allocate the outputs. */
PyObject *array_call_set_outputs(array_call *self, PyObject *outputs);

/* Follows the inputs, in place of the above: `outputs` are those of a known answer. */
bool array_call_set_expected(array_call *self, PyObject *outputs);

/* A tuple of the outputs that the library allocated for `request`, which has succeeded. */
PyObject *result_arrays(elk_request *request, const package_object *target);

/* A new object array, with a copy of each of the view's strings as bytes. */
PyObject *string_array(const elk_tensor_view *view);

/* A writable uint8 array over `data` that keeps `owner` alive. */
PyObject *byte_view(void *data, size_t bytes, PyObject *owner);

/* A copy of an array, as LiteRT gives one: a number with no dimensions becomes a scalar. */
PyObject *copy_value(PyObject *module, PyObject *object);

/* Copies one array to another if both are small and contiguous, with the same type and shape. That
 * is several times quicker than checking and assigning in Python. It keeps the GIL. */
bool copy_if_alike(PyObject *source_object, PyObject *target_object);

/* A view of the array that starts the list `lease`. It, and every view of it, refers to the list.
 */
PyObject *leased_view(PyObject *module, PyObject *lease);

/* Python's or NumPy's, and of no derived class. */
bool is_plain_integer(PyObject *object);

/* strings.c */

/* The elk_strings for `count` bytes objects. They stay valid as long as `*holder`, a list that is
 * made if it is NULL, whatever becomes of `objects`. NULL with an exception on failure. */
elk_string *hold_strings(PyObject *const *objects, size_t count, PyObject **holder);

/* Fills `out_objects`, which are NULL, with new bytes objects. */
bool make_bytes_objects(const elk_string *strings, size_t count, PyObject **out_objects);

/* enumerations.c */

bool add_enumerations(PyObject *module);

/* description.c */

PyObject *description_to_dict(const elk_description *description);

/* package.c, request.c, binding.c and model_file.c: methods that make an object of that file's
 * type. */

elk_package *package_of(PyObject *self);
PyObject *package_model_file(PyObject *package, PyObject *args);
PyObject *device_load(PyObject *self, PyObject *args, PyObject *keywords);
PyObject *package_prepare(PyObject *self, PyObject *const *args, Py_ssize_t count);
PyObject *package_prepare_direct(PyObject *self, PyObject *given);
PyObject *package_bind(PyObject *self, PyObject *args);

/* `given`, but a list becomes a tuple, which no other thread can take the arrays out of. */
PyObject *freeze_inputs(PyObject *given);

/* Retracts `request`, which may be NULL. With `wait`, it has let go of its arrays on return. */
PyObject *retract(elk_request *request, bool wait);

/* Reads the options among the arguments of `run` and `prepare`, after the inputs and outputs. */
bool parse_request(PyObject *const *args, Py_ssize_t count, elk_request_options *out_options);

/* notices.c: how the library's threads, which never take the GIL, reach a dispatcher. */

typedef struct notice notice;

/* Adds `log_mailbox` to the module, and sends the library's log there. */
bool start_notices(PyObject *module);

PyObject *mailbox_create(void);

/* A notice that hands `subject` to the dispatcher of `mailbox`. Post it, without the GIL if need
 * be, or else discard it. */
notice *notice_create(PyObject *mailbox, PyObject *subject);
void notice_post(notice *item);
void notice_discard(notice *item);

/* An elk_event_callback. */
void post_event(void *mailbox, const elk_event *event);

/* Lets a mailbox's dispatcher end, once the notices that have been created are handled. */
void mailbox_finish(PyObject *self);

bool on_dispatcher(void);

/* Between these, the library's warnings on this thread become Python warnings. The second returns
 * false if one was raised as an error. */
void begin_warnings(void);
bool end_warnings(void);

#endif
