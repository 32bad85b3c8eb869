"""A detector whose findings a test can work out from the picture, plain or compiled for `sim`."""

import numpy as np

from support.dwn1_writer import compile_twin
from support.tflite_writer import Model

BOXES = np.float32([[0.1, 0.2, 0.5, 0.9], [0.25, 0.0, 1.0, 0.5], [-0.1, 0.5, 0.75, 1.2]])
"""Of red, green and blue, as top, left, bottom and right. Blue's overhangs the picture."""


def colour_detector(first_class=0, side=32):
    """An SSD that always has three boxes, whose scores are the means of red, green and blue."""
    model = Model()
    pixels = model.input((1, side, side, 3), "uint8", 1 / 255)

    def constant(values):
        values = np.float32(values)
        result = model.tensor(values.shape, "float32")
        model.operator("RESHAPE", [model.constant(values), model.constant(values.shape)], [result])
        return result

    scores = model.tensor((1, 3), "uint8", 1 / 255)
    model.operator("MEAN", [pixels, model.constant([1, 2])], [scores], keep_dims=False)
    classes = constant([first_class + np.arange(3)])
    return model.build([constant([BOXES]), classes, scores, constant([3])])


def write_colour_files(folder):
    """`colours.tflite`, `colours_edgetpu.tflite` and `colours.txt`."""
    (folder / "colours.tflite").write_bytes(colour_detector())
    (folder / "colours_edgetpu.tflite").write_bytes(compile_twin(colour_detector()))
    (folder / "colours.txt").write_text("red\ngreen\nblue\n")


def frame(colour, side=32):
    return np.full((1, side, side, 3), colour, np.uint8)


def expected_rows(colour, first_class=0):
    """What Frigate should get for a frame of one colour."""
    rows = np.zeros((20, 6), np.float32)
    found = sorted((c for c in range(3) if colour[c] >= 0.4 * 255), key=lambda c: -colour[c])
    for row, channel in zip(rows, found, strict=False):
        row[:] = first_class + channel, colour[channel] / 255, *BOXES[channel].clip(0, 1)
    return rows


def assert_rows(rows, colour, first_class=0):
    assert rows is not None, "the frame timed out"
    np.testing.assert_allclose(rows, expected_rows(colour, first_class), atol=1e-6)
