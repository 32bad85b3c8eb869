"""Small plain models whose results NumPy can work out."""

import functools

import numpy as np

from support.tflite_writer import Model

IMAGE_SHAPE = (1, 2, 4, 3)


def image(seed=0, items=1):
    return np.random.default_rng(seed).integers(0, 256, (items, *IMAGE_SHAPE[1:]), np.uint8)


@functools.cache
def rectifier():
    """ "image" -> "positive", both with scale 0.5 and zero point 128."""
    model = Model()
    x = model.input(IMAGE_SHAPE, "uint8", 0.5, 128, name="image")
    y = model.tensor(IMAGE_SHAPE, "uint8", 0.5, 128, name="positive")
    model.operator("RELU", [x], [y])
    return model.build([y])


def rectified(pixels):
    return np.maximum(pixels, 128)


@functools.cache
def extremes(shape=IMAGE_SHAPE):
    """ "a", "b" -> "larger", "smaller"."""
    model = Model()
    a, b = (model.input(shape, "uint8", 1.0, name=name) for name in "ab")
    larger, smaller = (model.tensor(shape, "uint8", 1.0, name=n) for n in ("larger", "smaller"))
    model.operator("MAXIMUM", [a, b], [larger])
    model.operator("MINIMUM", [a, b], [smaller])
    return model.build([larger, smaller])


@functools.cache
def laborious(layers=1):
    """Takes 16 bytes and gives 16, with 38 million multiply-adds for each layer between."""
    model, side = Model(), 128
    x = model.input((1, 1, 1, 16), "int8", 0.1, name="seed")
    weights = model.constant(np.ones((16, 3, 3, 16), np.int8), 0.001)
    bias = model.constant(np.zeros(16, np.int32), 0.0001)
    y = model.tensor((1, side, side, 16), "int8", 0.1)
    model.operator("RESIZE_NEAREST_NEIGHBOR", [x, model.constant([side, side])], [y])
    for _ in range(layers):
        x, y = y, model.tensor((1, side, side, 16), "int8", 0.1)
        model.operator("CONV_2D", [x, weights, bias], [y], padding="SAME", stride_w=1, stride_h=1)
    result = model.tensor((1, 1, 1, 16), "int8", 0.1, name="result")
    model.operator("REDUCE_MAX", [y, model.constant([1, 2])], [result], keep_dims=True)
    return model.build([result])


def labour(items=1):
    """An input for `laborious`."""
    return np.zeros((items, 1, 1, 16), np.int8)
