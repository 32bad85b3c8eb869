/* Resizes a camera's frame into a model's input in one pass, for elkhorn.vision.
 *
 * A new pixel is the mean of the area that it covers. When enlarging, that area is taken to be one
 * old pixel wide, which is bilinear interpolation. */
#include "core.h"

#include <math.h>
#include <stdlib.h>

enum { CHANNELS = 3, LEVELS = 256, ROW_BITS = 8, COLUMN_BITS = 15 };

typedef struct picture {
    uint8_t *pixels;
    size_t height, width, row_bytes;
} picture;

/* Along one axis, each new pixel weighs `taps` old ones, starting at its `first`. */
typedef struct filter {
    size_t taps;
    size_t *first;
    uint16_t *weights;
} filter;

/* The weights of each new pixel add up to exactly 2^bits. Release `self` even after a failure. */
static bool filter_init(filter *self, size_t from, size_t to, int bits)
{
    const double step = (double)from / (double)to, span = fmax(step, 1);
    const size_t reach = from % to == 0 ? from / to : (size_t)ceil(span) + 1;
    self->taps = reach < from ? reach : from;
    self->first = calloc(to, sizeof *self->first);
    self->weights = calloc(to, self->taps * sizeof *self->weights);
    if (!self->first || !self->weights) return false;

    const double whole = 1 << bits;
    for (size_t i = 0; i < to; i++) {
        const double start = ((double)i + 0.5) * step - span / 2;
        const size_t first = start > 0 ? (size_t)start : 0;
        self->first[i] = first < from - self->taps ? first : from - self->taps;
        int given = 0;
        for (size_t tap = 0; tap < self->taps; tap++) {
            const double share = ((double)(self->first[i] + tap + 1) - start) / span;
            const bool is_rest = share > 1 || tap + 1 == self->taps;
            const int covered = (int)(is_rest ? whole : share > 0 ? share * whole + 0.5 : 0);
            self->weights[i * self->taps + tap] = (uint16_t)(covered - given);
            given = covered;
        }
    }
    return true;
}

static void filter_release(filter *self)
{
    free(self->weights);
    free(self->first);
}

/* Rows are blended first: that step sees all of the frame, and it is the one that vectorises. */
static void blend_rows(const picture *from, const filter *down, size_t y, uint16_t *restrict sums)
{
    const size_t count = from->width * CHANNELS;
    const uint16_t *weights = down->weights + y * down->taps;
    const uint8_t *restrict row = from->pixels + down->first[y] * from->row_bytes;
    for (size_t i = 0; i < count; i++) sums[i] = (uint16_t)(row[i] * weights[0]);
    for (size_t tap = 1; tap < down->taps; tap++) {
        const uint16_t weight = weights[tap];
        row += from->row_bytes;
        if (weight == 0) continue;
        for (size_t i = 0; i < count; i++) sums[i] = (uint16_t)(sums[i] + row[i] * weight);
    }
}

typedef struct conversion {
    const uint8_t *table; /* LEVELS values for each channel of the result */
    size_t red;           /* 0, or 2 for a frame in BGR order */
} conversion;

static inline void blend_columns(const uint16_t *sums, const filter *across, size_t taps,
                                 conversion colour, uint8_t *restrict out, size_t width)
{
    enum { SHIFT = ROW_BITS + COLUMN_BITS, HALF = 1 << (SHIFT - 1) };
    for (size_t x = 0; x < width; x++, out += CHANNELS) {
        const uint16_t *pixel = sums + across->first[x] * CHANNELS;
        uint32_t red = HALF, green = HALF, blue = HALF;
        for (size_t tap = 0; tap < taps; tap++, pixel += CHANNELS) {
            const uint32_t weight = across->weights[x * taps + tap];
            red += weight * pixel[colour.red];
            green += weight * pixel[1];
            blue += weight * pixel[2 - colour.red];
        }
        out[0] = colour.table[red >> SHIFT];
        out[1] = colour.table[LEVELS + (green >> SHIFT)];
        out[2] = colour.table[2 * LEVELS + (blue >> SHIFT)];
    }
}

static bool resize_picture(const picture *from, const picture *to, conversion colour)
{
    filter down = {0}, across = {0};
    uint16_t *sums = calloc(from->width, CHANNELS * sizeof *sums);
    const bool has_memory = sums && filter_init(&down, from->height, to->height, ROW_BITS) &&
                            filter_init(&across, from->width, to->width, COLUMN_BITS);
    for (size_t y = 0; has_memory && y < to->height; y++) {
        uint8_t *out = to->pixels + y * to->row_bytes;
        blend_rows(from, &down, y, sums);
        /* Constants let the compiler unroll the usual cases. */
        switch (across.taps) {
        case 1: blend_columns(sums, &across, 1, colour, out, to->width); break;
        case 2: blend_columns(sums, &across, 2, colour, out, to->width); break;
        case 3: blend_columns(sums, &across, 3, colour, out, to->width); break;
        default: blend_columns(sums, &across, across.taps, colour, out, to->width);
        }
    }
    filter_release(&across);
    filter_release(&down);
    free(sums);
    return has_memory;
}

/* Release `view`, which starts zeroed, whether or not this succeeds. */
static bool view_picture(PyObject *array, int flags, Py_buffer *view, picture *out_picture)
{
    if (PyObject_GetBuffer(array, view, flags | PyBUF_STRIDES) < 0) return false;
    if (view->itemsize != 1 || view->ndim != 3 || view->len == 0 || view->shape[2] != CHANNELS ||
        view->strides[2] != 1 || (view->shape[1] > 1 && view->strides[1] != CHANNELS) ||
        view->strides[0] < 0) {
        PyErr_SetString(PyExc_ValueError, "a picture is rows of packed pixels of 3 bytes");
        return false;
    }
    *out_picture = (picture){view->buf, (size_t)view->shape[0], (size_t)view->shape[1],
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
    if (table_bytes != (Py_ssize_t)CHANNELS * LEVELS)
        return PyErr_Format(PyExc_ValueError, "a table has %d bytes", CHANNELS * LEVELS);

    Py_buffer source_view = {0}, target_view = {0};
    picture from, to;
    bool succeeded = view_picture(source, PyBUF_SIMPLE, &source_view, &from) &&
                     view_picture(target, PyBUF_WRITABLE, &target_view, &to);
    if (succeeded) {
        const conversion colour = {(const uint8_t *)table, is_bgr ? 2 : 0};
        WITHOUT_GIL(succeeded = resize_picture(&from, &to, colour));
        if (!succeeded) PyErr_NoMemory();
    }
    PyBuffer_Release(&target_view);
    PyBuffer_Release(&source_view);
    return succeeded ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef resize_functions[] = {
    {"resize", resize, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
