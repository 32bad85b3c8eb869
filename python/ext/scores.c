/* Finds the rows of a detector's output that have a high score, and reads them, for elkhorn.vision.
 *
 * An output is a 2-D array with any strides, which comes with NumPy's character for its type. */
#include "core.h"

#include <math.h>
#include <string.h>

typedef struct table {
    const char *values;
    Py_ssize_t rows, fields, row_bytes, field_bytes;
} table;

typedef struct value_type {
    int code;
    Py_ssize_t size;

    /* Sets the mark of each row that has a value of at least `*least`, and clears the others. */
    void (*mark)(table scores, const void *least, uint8_t *marks);

    void (*read)(table output, Py_ssize_t row, double scale, double zero_point, float *out_fields);
} value_type;

enum { HALF_FRACTION_BITS = 10, HALF_INFINITY = 0x7c00, HALF_LEAST_EXPONENT = -24 };

/* A float16's bits, as an integer in the same order. NaNs lie beyond the infinities. */
static inline int16_t half_rank(int16_t bits)
{
    return (int16_t)(bits < 0 ? -(bits & INT16_MAX) : bits);
}

static inline double half_value(int16_t bits)
{
    const int rest = bits & INT16_MAX, exponent = rest >> HALF_FRACTION_BITS;
    const int shift = exponent ? exponent - 1 : 0;
    double size = rest == HALF_INFINITY ? INFINITY : NAN;
    if (rest < HALF_INFINITY)
        size = ldexp(rest - (shift << HALF_FRACTION_BITS), shift + HALF_LEAST_EXPONENT);
    return bits < 0 ? -size : size;
}

#define HALF_REACHES(value, least)                                                                 \
    ((half_rank(value) >= half_rank(least)) & ((value) <= HALF_INFINITY))
#define REACHES(value, least) ((value) >= (least))
#define AS_IT_IS(value) (value)

/* Defines the functions of a value_type. Compilers vectorize the loops along a contiguous axis. */
#define DEFINE_TYPE(name, type, reaches, to_number)                                                \
    static inline type load_##name(const char *at)                                                 \
    {                                                                                              \
        type value;                                                                                \
        memcpy(&value, at, sizeof value);                                                          \
        return value;                                                                              \
    }                                                                                              \
                                                                                                   \
    static void mark_##name(table scores, const void *threshold, uint8_t *restrict marks)          \
    {                                                                                              \
        const Py_ssize_t size = sizeof(type);                                                      \
        const type least = load_##name(threshold);                                                 \
        if (scores.fields > 1 && scores.field_bytes == size) {                                     \
            for (Py_ssize_t row = 0; row < scores.rows; row++) {                                   \
                const char *values = scores.values + row * scores.row_bytes;                       \
                uint8_t mark = 0;                                                                  \
                for (Py_ssize_t i = 0; i < scores.fields; i++)                                     \
                    mark |= reaches(load_##name(values + i * size), least);                        \
                marks[row] = mark;                                                                 \
            }                                                                                      \
            return;                                                                                \
        }                                                                                          \
        memset(marks, 0, (size_t)scores.rows);                                                     \
        for (Py_ssize_t field = 0; field < scores.fields; field++) {                               \
            const char *values = scores.values + field * scores.field_bytes;                       \
            if (scores.row_bytes == size)                                                          \
                for (Py_ssize_t i = 0; i < scores.rows; i++)                                       \
                    marks[i] |= reaches(load_##name(values + i * size), least);                    \
            else                                                                                   \
                for (Py_ssize_t i = 0; i < scores.rows; i++)                                       \
                    marks[i] |= reaches(load_##name(values + i * scores.row_bytes), least);        \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static void read_##name(table output, Py_ssize_t row, double scale, double zero_point,         \
                            float *out_fields)                                                     \
    {                                                                                              \
        const char *values = output.values + row * output.row_bytes;                               \
        for (Py_ssize_t i = 0; i < output.fields; i++) {                                           \
            const double value = to_number(load_##name(values + i * output.field_bytes));          \
            out_fields[i] = (float)((value - zero_point) * scale);                                 \
        }                                                                                          \
    }

DEFINE_TYPE(uint8, uint8_t, REACHES, AS_IT_IS)
DEFINE_TYPE(int8, int8_t, REACHES, AS_IT_IS)
DEFINE_TYPE(int16, int16_t, REACHES, AS_IT_IS)
DEFINE_TYPE(float16, int16_t, HALF_REACHES, half_value)
DEFINE_TYPE(float32, float, REACHES, AS_IT_IS)

static const value_type types[] = {
    {'B', 1, mark_uint8, read_uint8},     {'b', 1, mark_int8, read_int8},
    {'h', 2, mark_int16, read_int16},     {'e', 2, mark_float16, read_float16},
    {'f', 4, mark_float32, read_float32},
};

/* NULL with an exception. Release `view`, which starts zeroed, either way. */
static const value_type *view_table(PyObject *array, int code, Py_buffer *view, table *out_table)
{
    if (PyObject_GetBuffer(array, view, PyBUF_STRIDES) < 0) return NULL;
    for (size_t i = 0; view->ndim == 2 && i < sizeof types / sizeof *types; i++) {
        if (types[i].code != code || types[i].size != view->itemsize) continue;
        *out_table =
            (table){view->buf, view->shape[0], view->shape[1], view->strides[0], view->strides[1]};
        return &types[i];
    }
    PyErr_SetString(PyExc_ValueError, "an output has two axes, and one of the usual types");
    return NULL;
}

static bool check_sizes(bool do_fit)
{
    if (!do_fit) PyErr_SetString(PyExc_ValueError, "the other arguments do not fit the output");
    return do_fit;
}

static PyObject *mark_rows(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *array;
    int code;
    const char *least;
    Py_ssize_t size;
    Py_buffer view = {0}, marks;
    if (!PyArg_ParseTuple(args, "OCy#w*", &array, &code, &least, &size, &marks)) return NULL;
    table scores;
    const value_type *type = view_table(array, code, &view, &scores);
    if (type && check_sizes(size == type->size && marks.len == scores.rows))
        WITHOUT_GIL(type->mark(scores, least, marks.buf));
    PyBuffer_Release(&view);
    PyBuffer_Release(&marks);
    return none_or_raise(ELK_OK);
}

/* The first of the largest, or else a NaN. */
static Py_ssize_t best_of(const float *scores, Py_ssize_t count)
{
    Py_ssize_t best = 0;
    float highest = scores[0];
    for (Py_ssize_t i = 0; i < count; i++) {
        if (scores[i] <= highest) continue;
        if (isnan(scores[i])) return i;
        highest = scores[best = i];
    }
    return best;
}

/* For each of `rows`, writes its real fields, and the value and index of the best of `count` from
 * `first`. Rows and indices are intp, and the rest float32. */
static PyObject *read_rows(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *array;
    int code;
    double scale, zero_point;
    Py_ssize_t first, count;
    Py_buffer view = {0}, rows, fields, scores, classes;
    if (!PyArg_ParseTuple(args, "OCddy*nnw*w*w*", &array, &code, &scale, &zero_point, &rows, &first,
                          &count, &fields, &scores, &classes))
        return NULL;
    table output;
    const value_type *type = view_table(array, code, &view, &output);
    const Py_ssize_t wanted = rows.len / (Py_ssize_t)sizeof(Py_ssize_t);
    const bool is_valid =
        type &&
        check_sizes(first >= 0 && count > 0 && count <= output.fields - first &&
                    classes.len == rows.len && scores.len == wanted * (Py_ssize_t)sizeof(float) &&
                    fields.len / output.fields == scores.len);
    for (Py_ssize_t i = 0; is_valid && i < wanted; i++) {
        const Py_ssize_t row = ((const Py_ssize_t *)rows.buf)[i];
        if (!check_sizes(row >= 0 && row < output.rows)) break;
        float *real = (float *)fields.buf + i * output.fields;
        type->read(output, row, scale, zero_point, real);
        const Py_ssize_t best = best_of(real + first, count);
        ((float *)scores.buf)[i] = real[first + best];
        ((Py_ssize_t *)classes.buf)[i] = best;
    }
    PyBuffer_Release(&view);
    PyBuffer_Release(&classes);
    PyBuffer_Release(&scores);
    PyBuffer_Release(&fields);
    PyBuffer_Release(&rows);
    return none_or_raise(ELK_OK);
}

PyMethodDef score_functions[] = {
    {"mark_rows", mark_rows, METH_VARARGS, NULL},
    {"read_rows", read_rows, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
