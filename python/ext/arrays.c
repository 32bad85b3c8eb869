/* NumPy arrays as the library's tensor views, and back. The only file that uses NumPy's C API.
 *
 * Whether a shape suits the model is for the library to say. */
#include "core.h"

#include <string.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

/* NumPy lets other threads run during a longer copy. */
enum { LARGEST_COPY_WITH_GIL = 1 << 16 };

int import_numpy(void)
{
    return PyArray_ImportNumPyAPI();
}

/* NumPy knows ml_dtypes' types by name once that is imported, which describing a model sees to. */
static int find_added_type(elk_dtype dtype)
{
    PyObject *name = PyUnicode_FromString(elk_dtype_name(dtype));
    PyArray_Descr *type = NULL;
    if (!name || !PyArray_DescrConverter(name, &type)) PyErr_Clear();
    const int number = type ? type->type_num : NPY_NOTYPE;
    Py_XDECREF((PyObject *)type);
    Py_XDECREF(name);
    return number;
}

/* NPY_NOTYPE, which no array has or can be made with, if NumPy lacks the type. */
static int type_number(elk_dtype dtype)
{
    static int numbers[] = {
        [ELK_FLOAT32] = NPY_FLOAT32,      [ELK_FLOAT16] = NPY_FLOAT16,
        [ELK_INT32] = NPY_INT32,          [ELK_UINT8] = NPY_UINT8,
        [ELK_INT64] = NPY_INT64,          [ELK_BOOL] = NPY_BOOL,
        [ELK_INT16] = NPY_INT16,          [ELK_INT8] = NPY_INT8,
        [ELK_UINT16] = NPY_UINT16,        [ELK_UINT32] = NPY_UINT32,
        [ELK_UINT64] = NPY_UINT64,        [ELK_FLOAT64] = NPY_FLOAT64,
        [ELK_COMPLEX64] = NPY_COMPLEX64,  [ELK_COMPLEX128] = NPY_COMPLEX128,
        [ELK_STRING] = NPY_OBJECT,        [ELK_BFLOAT16] = NPY_NOTYPE,
        [ELK_FLOAT8_E4M3FN] = NPY_NOTYPE, [ELK_FLOAT8_E5M2] = NPY_NOTYPE,
    };
    if (numbers[dtype] == NPY_NOTYPE) numbers[dtype] = find_added_type(dtype);
    return numbers[dtype];
}

static bool view_array(PyObject *object, elk_dtype dtype, bool writable, elk_tensor_view *view)
{
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_Check(object) || !PyArray_ISCARRAY_RO(array) ||
        (writable && !PyArray_ISWRITEABLE(array)) || PyArray_NDIM(array) > ELK_MAX_RANK)
        return false;
    const int type = PyArray_TYPE(array);
    const int wanted = type_number(dtype);
    if (type != wanted && !(PyTypeNum_ISNUMBER(type) && PyTypeNum_ISNUMBER(wanted) &&
                            PyArray_EquivTypenums(type, wanted)))
        return false;
    *view = (elk_tensor_view){dtype, PyArray_NDIM(array), .data = PyArray_DATA(array)};
    for (int axis = 0; axis < view->rank; axis++) {
        if (PyArray_DIM(array, axis) > INT32_MAX) return false;
        view->shape[axis] = (int32_t)PyArray_DIM(array, axis);
    }
    return true;
}

static bool has_described_shape(const elk_tensor_view *view, const elk_tensor_info *tensor)
{
    if (view->rank != tensor->rank) return false;
    for (int axis = 0; axis < view->rank; axis++)
        if (view->shape[axis] != tensor->shape[axis]) return false;
    return true;
}

bool array_call_init(array_call *self, const package_object *target)
{
    const elk_summary *summary = target->summary;
    const size_t count = summary->input_count + summary->output_count;
    const bool few = count <= sizeof self->few / sizeof self->few[0];
    self->target = target;
    self->views = few ? self->few : PyMem_Calloc(count, sizeof *self->views);
    self->is_described = true;
    self->strings = NULL;
    self->call = (elk_call){.size = sizeof self->call,
                            .entry_point = summary->entry_point,
                            .inputs = self->views,
                            .input_count = summary->input_count};
    return self->views || PyErr_NoMemory();
}

void array_call_release(array_call *self)
{
    if (self->views != self->few) PyMem_Free(self->views);
    Py_XDECREF(self->strings);
}

/* An array holds objects, so the library gets a list of elk_strings in its place. */
static bool view_strings(array_call *self, PyArrayObject *array, elk_tensor_view *view)
{
    view->data = hold_strings(PyArray_DATA(array), (size_t)PyArray_SIZE(array), &self->strings);
    return view->data != NULL;
}

/* Only strings can raise an exception. */
static bool view_arrays(array_call *self, PyObject *arrays, bool are_outputs, bool takes_strings)
{
    const elk_summary *summary = self->target->summary;
    const size_t count = are_outputs ? summary->output_count : summary->input_count;
    elk_tensor_view *views = self->views + (are_outputs ? summary->input_count : 0);
    const bool is_single = PyArray_CheckExact(arrays) || !PyTuple_Check(arrays);
    if ((is_single ? 1 : (size_t)PyTuple_Size(arrays)) != count) return false;
    for (size_t i = 0; i < count; i++) {
        const elk_tensor_info *tensor =
            (are_outputs ? elk_description_output
                         : elk_description_input)(self->target->description, i);
        PyObject *array = is_single ? arrays : PyTuple_GetItem(arrays, (Py_ssize_t)i);
        if (!view_array(array, tensor->dtype, are_outputs, &views[i])) return false;
        if (tensor->dtype == ELK_STRING &&
            !(takes_strings && view_strings(self, (PyArrayObject *)array, &views[i])))
            return false;
        self->is_described &= has_described_shape(&views[i], tensor);
    }
    if (are_outputs) {
        self->call.outputs = views;
        self->call.output_count = count;
    }
    return true;
}

bool array_call_try_inputs(array_call *self, PyObject *inputs)
{
    if (!view_arrays(self, inputs, false, false)) return false;
    /* Python adds a leading 1 that was left out, which the library would take time to refuse. */
    for (size_t i = 0; !self->is_described && i < self->call.input_count; i++)
        if (self->views[i].rank != elk_description_input(self->target->description, i)->rank)
            return false;
    return true;
}

/* Python explains the usual mistakes first. This keeps any other from reaching memory. */
static bool refuse_arrays(void)
{
    if (PyErr_Occurred()) return false;
    return raise_message(ELK_INVALID_ARGUMENT,
                         "each tensor needs a contiguous array of its own type, with at most 8 "
                         "dimensions of fewer than 2**31 elements each");
}

bool array_call_set_inputs(array_call *self, PyObject *inputs)
{
    return view_arrays(self, inputs, false, true) || refuse_arrays();
}

/* With `data` NULL, an array with new memory of its own. */
static PyObject *make_array(elk_dtype dtype, int32_t rank, const int32_t *shape, void *data)
{
    npy_intp sizes[ELK_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) sizes[axis] = shape[axis];
    return data ? PyArray_SimpleNewFromData(rank, sizes, type_number(dtype), data)
                : PyArray_SimpleNew(rank, sizes, type_number(dtype));
}

/* A tuple to fill with one array for each output. */
static PyObject *new_output_tuple(const package_object *target)
{
    const Py_ssize_t count = (Py_ssize_t)target->summary->output_count;
    return target->outputs_type ? PyType_GenericAlloc(target->outputs_type, count)
                                : PyTuple_New(count);
}

static PyObject *new_outputs(array_call *self)
{
    const size_t count = self->target->summary->output_count;
    elk_tensor_view *views = self->views + self->call.input_count;
    PyObject *outputs = new_output_tuple(self->target);
    for (size_t i = 0; outputs && i < count; i++) {
        const elk_tensor_info *tensor = elk_description_output(self->target->description, i);
        PyObject *array = make_array(tensor->dtype, tensor->rank, tensor->shape, NULL);
        if (array) {
            views[i] = (elk_tensor_view){tensor->dtype, tensor->rank,
                                         .data = PyArray_DATA((PyArrayObject *)array)};
            memcpy(views[i].shape, tensor->shape, sizeof tensor->shape);
        }
        if (!array || PyTuple_SetItem(outputs, (Py_ssize_t)i, array) < 0) Py_CLEAR(outputs);
    }
    self->call.outputs = views;
    self->call.output_count = count;
    return outputs;
}

static bool gives_strings(const package_object *target)
{
    for (size_t i = 0; i < target->summary->output_count; i++)
        if (elk_description_output(target->description, i)->dtype == ELK_STRING) return true;
    return false;
}

bool array_call_set_expected(array_call *self, PyObject *outputs)
{
    return view_arrays(self, outputs, true, true) || refuse_arrays();
}

PyObject *array_call_set_outputs(array_call *self, PyObject *outputs)
{
    if (outputs != Py_None)
        return view_arrays(self, outputs, true, false) || refuse_arrays() ? Py_NewRef(outputs)
                                                                          : NULL;
    const elk_summary *summary = self->target->summary;
    if (self->is_described && !summary->has_dynamic_outputs && !summary->needs_shapes &&
        !gives_strings(self->target))
        return new_outputs(self);
    Py_RETURN_NONE;
}

/* Takes over the reference to `array`, which may be NULL. */
static PyObject *keep_alive(PyObject *array, PyObject *owner)
{
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(owner)) < 0)
        Py_CLEAR(array);
    return array;
}

static bool is_quick_to_copy(PyArrayObject *array)
{
    return PyArray_ISCARRAY_RO(array) && PyArray_ISNUMBER(array) &&
           PyArray_NBYTES(array) <= LARGEST_COPY_WITH_GIL;
}

/* As ndarray.copy(), but quicker for a small array. */
static PyObject *copy_array(PyArrayObject *array)
{
    if (!is_quick_to_copy(array)) return PyArray_NewCopy(array, NPY_CORDER);
    PyObject *copy =
        PyArray_SimpleNew(PyArray_NDIM(array), PyArray_DIMS(array), PyArray_TYPE(array));
    if (copy)
        memcpy(PyArray_DATA((PyArrayObject *)copy), PyArray_DATA(array),
               (size_t)PyArray_NBYTES(array));
    return copy;
}

PyObject *copy_value(PyObject *Py_UNUSED(module), PyObject *object)
{
    if (!PyArray_Check(object)) return PyErr_Format(PyExc_TypeError, "it is not an array");
    PyArrayObject *copy = (PyArrayObject *)copy_array((PyArrayObject *)object);
    return !copy || PyArray_ISOBJECT(copy) ? (PyObject *)copy : PyArray_Return(copy);
}

static void release_request(PyObject *capsule)
{
    elk_request_release(PyCapsule_GetPointer(capsule, NULL));
}

PyObject *string_array(const elk_tensor_view *view)
{
    PyArrayObject *array = (PyArrayObject *)make_array(ELK_STRING, view->rank, view->shape, NULL);
    if (array && !make_bytes_objects(view->data, (size_t)PyArray_SIZE(array), PyArray_DATA(array)))
        Py_CLEAR(array);
    return (PyObject *)array;
}

static PyObject *result_array(const elk_tensor_view *view, PyObject *owner, bool copy)
{
    if (view->dtype == ELK_STRING) return string_array(view);
    PyObject *array =
        keep_alive(make_array(view->dtype, view->rank, view->shape, view->data), owner);
    if (!array || !copy) return array;
    PyObject *own = copy_array((PyArrayObject *)array);
    Py_DECREF(array);
    return own;
}

PyObject *result_arrays(elk_request *request, const package_object *target)
{
    const elk_summary *summary = target->summary;
    PyObject *owner = PyCapsule_New(request, NULL, release_request);
    if (!owner) return NULL;
    elk_request_retain(request);
    PyObject *outputs = new_output_tuple(target);
    for (size_t i = 0; outputs && i < summary->output_count; i++) {
        /* A stateful request holds a copy of the whole state, which no result should keep alive. */
        PyObject *array = result_array(elk_request_output(request, i), owner, summary->stateful);
        if (!array || PyTuple_SetItem(outputs, (Py_ssize_t)i, array) < 0) Py_CLEAR(outputs);
    }
    Py_DECREF(owner);
    return outputs;
}

PyObject *byte_view(void *data, size_t bytes, PyObject *owner)
{
    npy_intp length = (npy_intp)bytes;
    return keep_alive(PyArray_SimpleNewFromData(1, &length, NPY_UINT8, data), owner);
}

bool copy_if_alike(PyObject *source_object, PyObject *target_object)
{
    if (!PyArray_Check(source_object) || !PyArray_Check(target_object)) return false;
    PyArrayObject *source = (PyArrayObject *)source_object;
    PyArrayObject *target = (PyArrayObject *)target_object;
    if (!is_quick_to_copy(source) || !PyArray_ISCARRAY(target) ||
        PyArray_TYPE(source) != PyArray_TYPE(target) || !PyArray_SAMESHAPE(source, target))
        return false;
    memmove(PyArray_DATA(target), PyArray_DATA(source), (size_t)PyArray_NBYTES(source));
    return true;
}

bool is_plain_integer(PyObject *object)
{
    return PyLong_CheckExact(object) ||
           (PyArray_IsScalar(object, Integer) && PyArray_CheckAnyScalarExact(object));
}

/* A view of the whole of `object`, which may be NULL with an exception. */
static PyObject *view_owned_by(PyObject *object, PyObject *owner)
{
    PyArrayObject *array = (PyArrayObject *)object;
    if (!array) return NULL;
    if (!PyArray_Check((PyObject *)array))
        return PyErr_Format(PyExc_TypeError, "it is not an array");
    PyArray_Descr *type = PyArray_DESCR(array);
    Py_INCREF((PyObject *)type);
    return keep_alive(PyArray_NewFromDescr(&PyArray_Type, type, PyArray_NDIM(array),
                                           PyArray_DIMS(array), PyArray_STRIDES(array),
                                           PyArray_DATA(array),
                                           PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE, NULL),
                      owner);
}

PyObject *leased_view(PyObject *Py_UNUSED(module), PyObject *lease)
{
    return view_owned_by(PyList_GetItem(lease, 0), lease);
}

/* This is in C because Python code in a destructor can swallow a Ctrl-C. */
static void end_loan(PyObject *capsule)
{
    PyObject *args = PyCapsule_GetPointer(capsule, NULL), *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(
        PyObject_CallFunctionObjArgs(PyTuple_GetItem(args, 1), PyTuple_GetItem(args, 0), NULL));
    Py_DECREF(args);
    PyErr_Restore(type, value, traceback);
}

/* A view of the array that starts the tuple `loan`. Once it and every view of it have gone,
 * `give_back(loan)` is called. */
static PyObject *lend(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *loan, *give_back;
    if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &loan, &give_back)) return NULL;
    PyObject *capsule = PyCapsule_New(args, NULL, end_loan);
    if (!capsule) return NULL;
    Py_INCREF(args);
    PyObject *view = view_owned_by(PyTuple_GetItem(loan, 0), capsule);
    Py_DECREF(capsule);
    return view;
}

PyMethodDef array_functions[] = {
    {"copy_value", copy_value, METH_O, NULL},
    {"leased_view", leased_view, METH_O, NULL},
    {"lend", lend, METH_VARARGS, NULL},
    {0},
};
