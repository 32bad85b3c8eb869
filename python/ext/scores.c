/* Finds the rows of a detector's output that have a high score, for elkhorn.vision. */
#include "core.h"

#include <string.h>

typedef struct table {
    const char *values;
    Py_ssize_t rows, fields, row_bytes, field_bytes;
} table;

#define AS_IT_IS(value, least) ((value) >= (least))

/* A float16's bits, as an integer in the same order. NaNs lie beyond the infinities. */
static inline int16_t half_rank(int16_t bits)
{
    return (int16_t)(bits < 0 ? -(bits & INT16_MAX) : bits);
}

enum { HALF_INFINITY = 0x7c00 };
#define AS_HALF(value, least) ((half_rank(value) >= half_rank(least)) & ((value) <= HALF_INFINITY))

/* Defines `name`, which sets the mark of each row that has a value of at least `*threshold`. The
 * loops along a contiguous axis are those that compilers vectorize. */
#define DEFINE_MARKER(name, type, reaches)                                                         \
    static inline uint8_t name##_one(const char *at, type least)                                   \
    {                                                                                              \
        type value;                                                                                \
        memcpy(&value, at, sizeof value);                                                          \
        return reaches(value, least);                                                              \
    }                                                                                              \
                                                                                                   \
    static void name(table scores, const void *threshold, uint8_t *restrict marks)                 \
    {                                                                                              \
        const Py_ssize_t size = sizeof(type);                                                      \
        type least;                                                                                \
        memcpy(&least, threshold, sizeof least);                                                   \
        if (scores.fields > 1 && scores.field_bytes == size) {                                     \
            for (Py_ssize_t row = 0; row < scores.rows; row++) {                                   \
                const char *values = scores.values + row * scores.row_bytes;                       \
                uint8_t mark = 0;                                                                  \
                for (Py_ssize_t i = 0; i < scores.fields; i++)                                     \
                    mark |= name##_one(values + i * size, least);                                  \
                marks[row] = mark;                                                                 \
            }                                                                                      \
            return;                                                                                \
        }                                                                                          \
        memset(marks, 0, (size_t)scores.rows);                                                     \
        for (Py_ssize_t field = 0; field < scores.fields; field++) {                               \
            const char *values = scores.values + field * scores.field_bytes;                       \
            if (scores.row_bytes == size)                                                          \
                for (Py_ssize_t i = 0; i < scores.rows; i++)                                       \
                    marks[i] |= name##_one(values + i * size, least);                              \
            else                                                                                   \
                for (Py_ssize_t i = 0; i < scores.rows; i++)                                       \
                    marks[i] |= name##_one(values + i * scores.row_bytes, least);                  \
        }                                                                                          \
    }

DEFINE_MARKER(mark_uint8, uint8_t, AS_IT_IS)
DEFINE_MARKER(mark_int8, int8_t, AS_IT_IS)
DEFINE_MARKER(mark_int16, int16_t, AS_IT_IS)
DEFINE_MARKER(mark_float16, int16_t, AS_HALF)
DEFINE_MARKER(mark_float32, float, AS_IT_IS)

typedef void (*marker)(table scores, const void *threshold, uint8_t *marks);

/* `code` is NumPy's character for a type. */
static marker marker_for(int code, Py_ssize_t size)
{
    switch (code) {
    case 'B': return mark_uint8;
    case 'b': return mark_int8;
    case 'h': return size == 2 ? mark_int16 : NULL;
    case 'e': return size == 2 ? mark_float16 : NULL;
    case 'f': return size == 4 ? mark_float32 : NULL;
    default: return NULL;
    }
}

static PyObject *mark_rows(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *array;
    int code;
    const char *least;
    Py_ssize_t size;
    Py_buffer view = {0}, marks;
    if (!PyArg_ParseTuple(args, "OCy#w*", &array, &code, &least, &size, &marks)) return NULL;
    if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES) == 0) {
        const marker mark = marker_for(code, size);
        if (mark && view.ndim == 2 && view.itemsize == size && view.shape[0] == marks.len) {
            const table scores = {view.buf, view.shape[0], view.shape[1], view.strides[0],
                                  view.strides[1]};
            WITHOUT_GIL(mark(scores, least, marks.buf));
        } else {
            PyErr_SetString(PyExc_ValueError, "the scores, the threshold and the marks differ");
        }
    }
    PyBuffer_Release(&view);
    PyBuffer_Release(&marks);
    return none_or_raise(ELK_OK);
}

PyMethodDef score_functions[] = {
    {"mark_rows", mark_rows, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
