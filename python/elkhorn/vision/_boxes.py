"""Picks a detector's likely candidates, suppresses overlapping boxes, and makes detections."""

from functools import lru_cache
from typing import Any

import numpy as np

from .. import _core
from .._arrays import Array, dequantize
from .._description import TensorInfo
from ._head import Selection
from ._input import Placement
from ._results import Box, Detection, Detections

_MAX_CANDIDATES = 30_000
# NumPy's characters for the types that `_core` reads as they are.
_NATIVE_TYPES = "Bbhef"


@lru_cache(maxsize=64)
def _least_raw(dtype: np.dtype[Any], scale: float, zero_point: int, threshold: float) -> bytes:
    """The lowest raw value whose real one reaches the threshold, or nothing if none does."""
    if dtype == np.float32:
        return np.float32(threshold).tobytes()
    every = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    with np.errstate(invalid="ignore"):
        real = every.astype(np.float64)
        if scale and dtype.kind != "f":
            real = (real - zero_point) * scale
        passing = every[real.astype(np.float32) >= np.float32(threshold)]
    return bytes(passing.min().tobytes()) if len(passing) else b""


def candidates(raw: Array, tensor: TensorInfo, first: int, count: int, threshold: float) -> Array:
    """In order, the rows of `raw` in which one of `count` fields from `first` reaches `threshold`.

    `raw` is (candidates, fields) of the output `tensor`, not dequantized. The threshold is a real
    value. Of too many rows, the best are kept.
    """
    scores = raw[:, first : first + count]
    if scores.dtype.char not in _NATIVE_TYPES:
        scores = np.asarray(dequantize(scores, tensor), np.float32)
    marks = np.zeros(len(scores), bool)
    if least := _least_raw(scores.dtype, tensor.scale, tensor.zero_point, threshold):
        _core.mark_rows(scores, scores.dtype.char, least, marks)
    passing = marks.nonzero()[0]
    if len(passing) > _MAX_CANDIDATES:
        best = np.fmax.reduce(scores, axis=1)[passing].astype(np.float32)
        passing = np.sort(passing[np.argsort(-best, kind="stable")[:_MAX_CANDIDATES]])
    return passing


def read_rows(
    raw: Array, tensor: TensorInfo, rows: Array, first: int, count: int
) -> tuple[Array, Array, Array]:
    """The real fields of `rows`, and the value and index of the best of `count` from `first`."""
    if raw.dtype.char not in _NATIVE_TYPES:
        raw, rows = np.asarray(dequantize(raw[rows], tensor), np.float32), np.arange(len(rows))
    is_quantized = tensor.scale and raw.dtype.kind != "f"
    scale, zero = (tensor.scale, tensor.zero_point) if is_quantized else (1, 0)
    fields = np.empty((len(rows), raw.shape[1]), np.float32)
    best, classes = np.empty(len(rows), np.float32), np.empty(len(rows), np.intp)
    _core.read_rows(raw, raw.dtype.char, scale, zero, rows, first, count, fields, best, classes)
    return fields, best, classes


def corners_of(boxes: Array, factors: tuple[float, float] = (1, 1)) -> Array:
    """From rows of a center and a size. The x and the y are then multiplied by `factors`."""
    corners = boxes.astype(np.float64, order="C")
    _core.make_corners(corners, *factors)
    return corners


def _doubles(*arrays: Array) -> tuple[Array, ...]:
    return tuple([np.ascontiguousarray(array, np.float64) for array in arrays])


def suppress(boxes: Array, scores: Array, classes: Array, keep: Selection) -> list[int]:
    """Indices, best first, of the boxes that overlap no better one of their class too much."""
    return _core.suppress(_doubles(boxes, scores, classes), keep.iou, keep.top_k)


def visible(
    boxes: Array, scores: Array, classes: Array, place: Placement, keep: Selection
) -> tuple[list[int], list[Detection]]:
    """The rows to report, best first, and their detections.

    `boxes` are rows of left, top, right and bottom, in fractions of the model's input.
    """
    rows = _core.place_boxes(
        _doubles(boxes, scores, classes),
        (place.left, place.top, place.width, place.height),
        place.picture.size,
        keep.threshold,
        keep.top_k,
    )
    name = keep.labels.name
    found = [Detection(id, name(id), score, Box._make(box)) for _, id, score, box in rows]
    return [row[0] for row in rows], found


def detections(
    boxes: Array, scores: Array, classes: Array, place: Placement, keep: Selection
) -> Detections:
    return Detections(place.picture, visible(boxes, scores, classes, place, keep)[1])
