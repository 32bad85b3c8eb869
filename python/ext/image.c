/* elk_image_resize() on NumPy arrays, for elkhorn.vision. */
#include "core.h"

/* Release `view`, which starts zeroed, whether or not this succeeds. */
static bool view_image(PyObject *array, int flags, Py_buffer *view, elk_image *out_image)
{
    if (PyObject_GetBuffer(array, view, flags | PyBUF_STRIDES) < 0) return false;
    if (view->itemsize != 1 || view->ndim != 3 || view->len == 0 ||
        view->shape[2] != ELK_IMAGE_CHANNELS || view->strides[2] != 1 ||
        (view->shape[1] > 1 && view->strides[1] != ELK_IMAGE_CHANNELS) || view->strides[0] < 0) {
        PyErr_SetString(PyExc_ValueError, "a picture is rows of packed pixels of 3 bytes");
        return false;
    }
    *out_image = (elk_image){view->buf, (size_t)view->shape[0], (size_t)view->shape[1],
                             (size_t)view->strides[0]};
    return true;
}

static PyObject *resize(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *source, *target;
    const char *table;
    Py_ssize_t table_bytes;
    int is_bgr;
    if (!PyArg_ParseTuple(args, "OOy#p", &source, &target, &table, &table_bytes, &is_bgr))
        return NULL;
    if (table_bytes != (Py_ssize_t)ELK_IMAGE_CHANNELS * ELK_IMAGE_LEVELS)
        return PyErr_Format(PyExc_ValueError, "a table has %d bytes",
                            ELK_IMAGE_CHANNELS * ELK_IMAGE_LEVELS);

    Py_buffer source_view = {0}, target_view = {0};
    elk_image from, to;
    elk_status status = ELK_OK;
    if (view_image(source, PyBUF_SIMPLE, &source_view, &from) &&
        view_image(target, PyBUF_WRITABLE, &target_view, &to))
        WITHOUT_GIL(status = elk_image_resize(&from, &to, (const uint8_t *)table, is_bgr));
    PyBuffer_Release(&target_view);
    PyBuffer_Release(&source_view);
    return none_or_raise(status);
}

PyMethodDef image_functions[] = {
    {"resize", resize, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
