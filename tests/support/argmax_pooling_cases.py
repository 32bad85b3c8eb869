"""Models of MediaPipe's pooling with indices, and of its unpooling. Needs no elkhorn."""

import numpy as np

from support.tflite_writer import Model

SAME, VALID = 1, 2


def pool_options(window, strides=None, padding=VALID, activation=0):
    """A TfLitePoolParams. The pairs are (height, width)."""
    return np.int32(
        [padding, *(strides or window)[::-1], *window[::-1], activation, 0, 0]
    ).tobytes()


def pooling(shape, window, strides=None, padding=VALID, activation=0, *, unpool=False):
    """The outputs are the maxima, their indices and, with `unpool`, the maxima put back."""
    model, (batch, *sizes, channels) = Model(), shape
    steps = strides or window
    pooled = (np.subtract(sizes, window if padding == VALID else 1) + steps) // steps
    x = model.input(shape, "float32")
    outputs = [model.tensor((batch, *pooled, channels), "float32") for _ in range(2)]
    options = pool_options(window, strides, padding, activation)
    model.custom("MaxPoolingWithArgmax2D", [x], outputs, options)
    if unpool:
        y = model.tensor((batch, *pooled * window, channels), "float32")
        model.custom("MaxUnpooling2D", outputs, [y], pool_options(window, strides))
        outputs = [*outputs, y]
    return model.build(outputs)


def unpooling(shape, options, index_shape=None):
    model = Model()
    inputs = [model.input(shape, "float32"), model.input(index_shape or shape, "float32")]
    y = model.tensor((), "float32")
    model.custom("MaxUnpooling2D", inputs, [y], options)
    return model.build([y])
