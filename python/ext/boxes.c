/* Non-maximum suppression, and boxes as pixels of a picture, for elkhorn.vision.
 *
 * The arrays are contiguous float64. A box is its left, top, right and bottom. */
#include "core.h"

#include <math.h>
#include <stdlib.h>

typedef struct finding {
    double left, top, right, bottom, score, category;
    Py_ssize_t row;
} finding;

typedef struct findings {
    finding *items; /* release with PyMem_Free() */
    size_t count;
} findings;

static bool gather(const Py_buffer *boxes, const Py_buffer *scores, const Py_buffer *classes,
                   findings *out)
{
    if (boxes->len != 4 * scores->len || classes->len != scores->len) {
        PyErr_SetString(PyExc_ValueError, "each box needs four sides, a score and a class");
        return false;
    }
    out->count = (size_t)scores->len / sizeof(double);
    out->items = PyMem_Calloc(out->count, sizeof *out->items);
    if (!out->items) return PyErr_NoMemory() != NULL;
    const double *box = boxes->buf, *score = scores->buf, *category = classes->buf;
    for (size_t i = 0; i < out->count; i++, box += 4)
        out->items[i] =
            (finding){box[0], box[1], box[2], box[3], score[i], category[i], (Py_ssize_t)i};
    return true;
}

/* `arrays` are the boxes, the scores and the classes. */
static bool read_findings(PyObject *arrays, findings *out)
{
    Py_buffer boxes, scores, classes;
    if (!PyArg_ParseTuple(arrays, "y*y*y*", &boxes, &scores, &classes)) return false;
    const bool has_read = gather(&boxes, &scores, &classes, out);
    PyBuffer_Release(&classes);
    PyBuffer_Release(&scores);
    PyBuffer_Release(&boxes);
    return has_read;
}

/* Equals keep their order, and NaN comes last. */
static int best_first(const void *first, const void *second)
{
    const finding *a = first, *b = second;
    if (a->score > b->score) return -1;
    if (a->score < b->score) return 1;
    if (!isnan(a->score) != !isnan(b->score)) return isnan(a->score) ? 1 : -1;
    return a->row < b->row ? -1 : 1;
}

static double smaller(double a, double b)
{
    return a < b ? a : b;
}

static double larger(double a, double b)
{
    return a > b ? a : b;
}

static double area(const finding *box)
{
    return (box->right - box->left) * (box->bottom - box->top);
}

static bool overlap(const finding *a, const finding *b, double iou)
{
    const double width = smaller(a->right, b->right) - larger(a->left, b->left);
    const double height = smaller(a->bottom, b->bottom) - larger(a->top, b->top);
    const double shared = width * height;
    return (a->category == b->category) & (smaller(width, height) > 0) &&
           shared > iou * (area(a) + area(b) - shared);
}

/* Moves those that are kept to the front, and returns their number. */
static size_t keep_distinct(findings all, double iou, size_t most)
{
    qsort(all.items, all.count, sizeof *all.items, best_first);
    size_t kept = 0;
    for (size_t i = 0; i < all.count && kept < most; i++) {
        size_t better = 0;
        while (better < kept && !overlap(&all.items[better], &all.items[i], iou)) better++;
        if (better == kept) all.items[kept++] = all.items[i];
    }
    return kept;
}

static PyObject *suppress(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *arrays;
    double iou;
    Py_ssize_t most;
    findings all;
    if (!PyArg_ParseTuple(args, "O!dn", &PyTuple_Type, &arrays, &iou, &most) ||
        !read_findings(arrays, &all))
        return NULL;
    size_t kept;
    WITHOUT_GIL(kept = keep_distinct(all, iou, (size_t)most));
    PyObject *rows = PyList_New(0);
    for (size_t i = 0; rows && i < kept; i++)
        append_or_clear(&rows, PyLong_FromSsize_t(all.items[i].row));
    PyMem_Free(all.items);
    return rows;
}

/* In place, from centers and sizes. Each axis is multiplied by its factor. */
static PyObject *make_corners(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer boxes;
    double factors[2];
    if (!PyArg_ParseTuple(args, "w*dd", &boxes, &factors[0], &factors[1])) return NULL;
    double *box = boxes.buf;
    for (size_t i = 0; i < (size_t)boxes.len / (4 * sizeof *box); i++, box += 4) {
        for (size_t side = 0; side < 2; side++) {
            const double center = box[side], half = box[side + 2] / 2;
            box[side] = (center - half) * factors[side];
            box[side + 2] = (center + half) * factors[side];
        }
    }
    PyBuffer_Release(&boxes);
    Py_RETURN_NONE;
}

/* Where a picture lies along one axis of the model's input. */
typedef struct axis {
    double start, share, pixels;
} axis;

/* NaN stays NaN. */
static double to_pixel(double fraction, axis along)
{
    const double pixel = (fraction - along.start) * (along.pixels / along.share);
    return pixel < 0 ? 0 : pixel > along.pixels ? along.pixels : pixel;
}

/* Moves those that show in the picture and reach the threshold to the front, best first. */
static size_t keep_visible(findings all, axis x, axis y, double threshold)
{
    size_t kept = 0;
    for (size_t i = 0; i < all.count; i++) {
        finding box = all.items[i];
        box.left = to_pixel(box.left, x);
        box.top = to_pixel(box.top, y);
        box.right = to_pixel(box.right, x);
        box.bottom = to_pixel(box.bottom, y);
        if (box.right > box.left && box.bottom > box.top && isfinite(box.category) &&
            isfinite(box.score) && box.score >= threshold)
            all.items[kept++] = box;
    }
    qsort(all.items, kept, sizeof *all.items, best_first);
    return kept;
}

static PyObject *place_boxes(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *arrays;
    axis x, y;
    float threshold; /* rounded as the scores are */
    Py_ssize_t most;
    findings all;
    if (!PyArg_ParseTuple(args, "O!(dddd)(dd)fn", &PyTuple_Type, &arrays, &x.start, &y.start,
                          &x.share, &y.share, &x.pixels, &y.pixels, &threshold, &most) ||
        !read_findings(arrays, &all))
        return NULL;
    const size_t kept = keep_visible(all, x, y, threshold);
    PyObject *rows = PyList_New(0);
    for (size_t i = 0; rows && i < kept && i < (size_t)most; i++) {
        const finding *box = &all.items[i];
        append_or_clear(&rows,
                        Py_BuildValue("nNd(dddd)", box->row, PyLong_FromDouble(rint(box->category)),
                                      box->score, box->left, box->top, box->right, box->bottom));
    }
    PyMem_Free(all.items);
    return rows;
}

PyMethodDef box_functions[] = {
    {"suppress", suppress, METH_VARARGS, NULL},
    {"make_corners", make_corners, METH_VARARGS, NULL},
    {"place_boxes", place_boxes, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
