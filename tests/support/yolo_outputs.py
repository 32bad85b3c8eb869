"""What detectors with a grid give: a box around every cell, and an object in a few of them."""

import json

import numpy as np

STRIDES = (8, 16, 32)
BOX = (24, 40, 88, 72)  # The usual object, in pixels of the input.
CELL = (56, 56, 16)  # The x, y and stride of the cell that finds it.


def cells(size, strides=STRIDES, anchors=1):
    """Rows of a center's x and y and a stride, for an input of this width and height."""
    width, height = size
    return np.array(
        [
            ((x + 0.5) * stride, (y + 0.5) * stride, stride)
            for stride in strides
            for _ in range(anchors)
            for y in range(-(-height // stride))
            for x in range(-(-width // stride))
        ]
    )


def row_of(grid, cell=CELL):
    return np.flatnonzero((grid == cell).all(axis=1))[0]


def corner_boxes(grid):
    """Boxes that reach half a cell to three cells each way, but for the usual object."""
    reach = np.random.default_rng(1).uniform(0.5, 3, (len(grid), 4)) * grid[:, 2:]
    boxes = grid[:, (0, 1, 0, 1)] + reach * (-1, -1, 1, 1)
    boxes[row_of(grid)] = BOX
    return boxes


def as_centers(boxes):
    boxes = np.asarray(boxes)
    return np.hstack(((boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]))


def class_scores(grid, classes, id):
    """Next to nothing, but for 0.9 for class `id` at the usual cell."""
    scores = np.random.default_rng(2).uniform(0, 0.002, (len(grid), classes))
    scores[row_of(grid), id] = 0.9
    return scores


def table(*columns, transposed=True):
    rows = np.column_stack(columns).astype(np.float32)
    return (rows.T if transposed else rows)[None]


def ranked(*rows, count=300):
    """The rows of a model with NMS inside, padded with zeros."""
    padded = np.zeros((1, count, len(rows[0])), np.float32)
    padded[0, : len(rows)] = rows
    return padded


def quantized(values):
    """As a converter calibrates them, for `answering`."""
    low, high = min(values.min(), 0), values.max()
    scale = (high - low) / 255
    zero = round(-128 - low / scale)
    return np.rint(values / scale + zero).clip(-128, 127).astype(np.int8), float(scale), zero


def described(classes, **fields):
    """Ultralytics' description, for `answering`."""
    names = {id: f"n{id}" for id in range(classes)}
    return {"metadata.json": json.dumps({"names": names, **fields})}


def takes(size):
    return (1, size[1], size[0], 3)


def blank(size):
    return np.zeros((size[1], size[0], 3), np.uint8)


def summary(found):
    return [(each.id, round(each.score, 2), tuple(map(round, each.box))) for each in found]
