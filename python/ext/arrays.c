/* NumPy arrays as the library's buffers. The only file that uses NumPy's C API. */
#include "core.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

int import_numpy(void)
{
    return PyArray_ImportNumPyAPI();
}

static int type_number(elk_dtype dtype)
{
    static const int numbers[] = {
        [ELK_FLOAT32] = NPY_FLOAT32, [ELK_FLOAT16] = NPY_FLOAT16, [ELK_INT32] = NPY_INT32,
        [ELK_UINT8] = NPY_UINT8,     [ELK_INT64] = NPY_INT64,     [ELK_BOOL] = NPY_BOOL,
        [ELK_INT16] = NPY_INT16,     [ELK_INT8] = NPY_INT8,
    };
    return numbers[dtype];
}

/* Python has explained every mistake of a user's; this keeps one of ours from reaching memory. */
static void *address_of(PyObject *object, const elk_tensor_info *tensor, uint32_t batch,
                        bool writable)
{
    PyArrayObject *array = (PyArrayObject *)object;
    if (PyArray_Check(object) && PyArray_ISCARRAY_RO(array) &&
        (!writable || PyArray_ISWRITEABLE(array)) &&
        (uint64_t)PyArray_NBYTES(array) == (uint64_t)tensor->bytes * batch)
        return PyArray_DATA(array);
    PyErr_Format(PyExc_ValueError, "the array for '%s' does not fit it", tensor->name);
    return NULL;
}

bool array_list_init(array_list *list, const elk_package *package, PyObject *inputs,
                     PyObject *outputs, uint32_t batch)
{
    const elk_description *description = elk_package_description(package);
    const size_t input_count = elk_description_summary(description)->input_count;
    const size_t count = input_count + elk_description_summary(description)->output_count;
    const bool few = count <= sizeof list->few / sizeof list->few[0];
    list->data = few ? list->few : PyMem_Calloc(count, sizeof(void *));
    if (!list->data) return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) {
        const bool is_output = i >= input_count;
        const size_t index = is_output ? i - input_count : i;
        PyObject *array = PyTuple_GetItem(is_output ? outputs : inputs, (Py_ssize_t)index);
        const elk_tensor_info *tensor = is_output ? elk_description_output(description, index)
                                                  : elk_description_input(description, index);
        list->data[i] = array ? address_of(array, tensor, batch, is_output) : NULL;
        if (!list->data[i]) return false;
    }
    return true;
}

void array_list_release(array_list *list)
{
    if (list->data != list->few) PyMem_Free(list->data);
}

static bool is_exact(PyObject *object, const elk_tensor_info *tensor)
{
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_Check(object) || !PyArray_ISCARRAY_RO(array) ||
        PyArray_TYPE(array) != type_number(tensor->dtype) || PyArray_NDIM(array) != tensor->rank)
        return false;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (PyArray_DIM(array, axis) != tensor->shape[axis]) return false;
    return true;
}

PyObject *exact_inputs(const elk_description *description, PyObject *given)
{
    const bool is_list = PyList_Check(given) || PyTuple_Check(given);
    PyObject *inputs = is_list ? PySequence_Tuple(given) : PyTuple_Pack(1, given);
    if (!inputs) return NULL;
    const Py_ssize_t count = PyTuple_Size(inputs);
    bool exact = (size_t)count == elk_description_summary(description)->input_count;
    for (Py_ssize_t i = 0; exact && i < count; i++)
        exact = is_exact(PyTuple_GetItem(inputs, i), elk_description_input(description, (size_t)i));
    if (exact) return inputs;
    Py_DECREF(inputs);
    Py_RETURN_NONE;
}

PyObject *new_outputs(const elk_description *description)
{
    const size_t count = elk_description_summary(description)->output_count;
    PyObject *outputs = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; outputs && i < count; i++) {
        const elk_tensor_info *tensor = elk_description_output(description, i);
        npy_intp shape[ELK_MAX_RANK];
        for (int axis = 0; axis < tensor->rank; axis++) shape[axis] = tensor->shape[axis];
        PyObject *array = PyArray_SimpleNew(tensor->rank, shape, type_number(tensor->dtype));
        if (!array || PyTuple_SetItem(outputs, (Py_ssize_t)i, array) < 0) Py_CLEAR(outputs);
    }
    return outputs;
}

PyObject *byte_view(void *data, size_t bytes, PyObject *owner)
{
    npy_intp length = (npy_intp)bytes;
    PyObject *array = PyArray_SimpleNewFromData(1, &length, NPY_UINT8, data);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(owner)) < 0)
        Py_CLEAR(array);
    return array;
}
