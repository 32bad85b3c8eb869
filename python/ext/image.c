/* Pixels for elkhorn.vision: elkhorn/image.h on NumPy arrays, and frames of other channels. */
#include "core.h"

#include <string.h>

/* Whether an array is (height, width, channels), in rows that are packed or lie in planes. */
static bool is_image(const Py_buffer *view)
{
    if (view->ndim != 3 || view->len == 0 || view->strides[0] < 0) return false;
    const Py_ssize_t channels = view->shape[2], value = view->itemsize;
    if (channels != 1 && (channels != ELK_IMAGE_CHANNELS || view->strides[2] <= 0)) return false;
    const Py_ssize_t pixel = view->strides[2] == value ? channels * value : value;
    return view->shape[1] == 1 || view->strides[1] == pixel;
}

static elk_image image_of(const Py_buffer *view)
{
    return (elk_image){view->buf, (size_t)view->shape[0], (size_t)view->shape[1],
                       (size_t)view->strides[0]};
}

static PyObject *convert(const Py_buffer *source, const Py_buffer *target, const Py_buffer *table,
                         bool swap_red_blue, const Py_buffer *frame, const Py_buffer *copy)
{
    if (!is_image(source) || source->shape[2] != ELK_IMAGE_CHANNELS || source->itemsize != 1 ||
        source->strides[2] != 1)
        return PyErr_Format(PyExc_ValueError, "a picture is rows of packed pixels of 3 bytes");
    if (!is_image(target) || table->len != target->shape[2] * ELK_IMAGE_LEVELS * target->itemsize)
        return PyErr_Format(PyExc_ValueError, "the target is no image, or the table is not for it");
    if (frame->len != copy->len)
        return PyErr_Format(PyExc_ValueError, "a frame and its copy differ in size");
    const bool gray = target->shape[2] == 1;
    const elk_image from = image_of(source), to = image_of(target);
    const elk_image_options options = {
        .size = sizeof options,
        .table = table->buf,
        .value_bytes = (size_t)target->itemsize,
        .plane_bytes =
            gray || target->strides[2] == target->itemsize ? 0 : (size_t)target->strides[2],
        .swap_red_blue = swap_red_blue,
        .gray = gray,
        .frame = frame->buf,
        .frame_copy = copy->buf,
        .frame_bytes = (size_t)frame->len,
    };
    elk_status status;
    WITHOUT_GIL(status = elk_image_convert(&from, &to, &options));
    return none_or_raise(status);
}

static PyObject *resize(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *source_array, *target_array, *result = NULL;
    Py_buffer source = {0}, target = {0}, table, frame = {0}, copy = {0};
    int swap_red_blue;
    if (!PyArg_ParseTuple(args, "OOy*p|y*w*", &source_array, &target_array, &table, &swap_red_blue,
                          &frame, &copy))
        return NULL;
    if (PyObject_GetBuffer(source_array, &source, PyBUF_STRIDES) == 0 &&
        PyObject_GetBuffer(target_array, &target, PyBUF_STRIDES | PyBUF_WRITABLE) == 0)
        result = convert(&source, &target, &table, swap_red_blue, &frame, &copy);
    PyBuffer_Release(&target);
    PyBuffer_Release(&source);
    PyBuffer_Release(&copy);
    PyBuffer_Release(&frame);
    PyBuffer_Release(&table);
    return result;
}

static PyObject *copy_frame(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer frame, copy;
    if (!PyArg_ParseTuple(args, "y*w*", &frame, &copy)) return NULL;
    elk_status status = ELK_OK;
    if (frame.len == copy.len)
        WITHOUT_GIL(status = elk_image_copy(frame.buf, copy.buf, (size_t)frame.len));
    else
        PyErr_SetString(PyExc_ValueError, "a frame and its copy differ in size");
    PyBuffer_Release(&copy);
    PyBuffer_Release(&frame);
    return none_or_raise(status);
}

/* Both of these store four bytes for each pixel but the last, which is quicker than three. */

static void spread_gray(const uint8_t *restrict gray, size_t count, uint8_t *restrict pixels)
{
    for (size_t i = 0; i + 1 < count; i++) memset(pixels + i * ELK_IMAGE_CHANNELS, gray[i], 4);
    memset(pixels + (count - 1) * ELK_IMAGE_CHANNELS, gray[count - 1], ELK_IMAGE_CHANNELS);
}

/* Returns whether the fourth bytes were all 255 or all 0. */
static bool drop_fourth(const uint8_t *restrict wide, size_t count, uint8_t *restrict pixels)
{
    const uint8_t *last = wide + (count - 1) * 4;
    uint32_t pattern, differences = 0;
    memcpy(&pattern, last, 4);
#pragma GCC unroll 8
    for (size_t i = 0; i + 1 < count; i++) {
        uint32_t pixel;
        memcpy(&pixel, wide + i * 4, 4);
        differences |= pixel ^ pattern;
        memcpy(pixels + i * ELK_IMAGE_CHANNELS, &pixel, 4);
    }
    memcpy(pixels + (count - 1) * ELK_IMAGE_CHANNELS, last, ELK_IMAGE_CHANNELS);
    uint8_t by_channel[4];
    memcpy(by_channel, &differences, 4);
    return !by_channel[3] && (last[3] == 0 || last[3] == UINT8_MAX);
}

/* From a contiguous frame of one channel or four. False if the fourth says more than "opaque". */
static PyObject *to_three_channels(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer frame, pixels;
    if (!PyArg_ParseTuple(args, "y*w*", &frame, &pixels)) return NULL;
    const size_t count = (size_t)pixels.len / ELK_IMAGE_CHANNELS;
    bool is_opaque = true;
    if (count && (size_t)frame.len == count)
        WITHOUT_GIL(spread_gray(frame.buf, count, pixels.buf));
    else if (count && (size_t)frame.len == 4 * count)
        WITHOUT_GIL(is_opaque = drop_fourth(frame.buf, count, pixels.buf));
    else
        PyErr_SetString(PyExc_ValueError, "the frame has neither one channel nor four");
    PyBuffer_Release(&pixels);
    PyBuffer_Release(&frame);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(is_opaque);
}

PyMethodDef image_functions[] = {
    {"resize", resize, METH_VARARGS, NULL},
    {"copy_frame", copy_frame, METH_VARARGS, NULL},
    {"to_three_channels", to_three_channels, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
