"""Suppresses overlapping boxes, and turns the rest into detections."""

import numpy as np

from .._arrays import Array, dequantize
from .._description import TensorInfo
from ._head import Selection
from ._input import Placement
from ._results import Box, Detection, Detections

_MAX_CANDIDATES = 30_000


def candidates(raw: Array, tensor: TensorInfo, first: int, count: int, threshold: float) -> Array:
    """In order, the rows of `raw` in which one of `count` fields from `first` reaches `threshold`.

    `raw` is (candidates, fields) of the output `tensor`, not dequantized. The threshold is a real
    value. Of too many rows, the best are kept.
    """
    best = dequantize(np.fmax.reduce(raw[:, first : first + count], axis=1), tensor)
    passing = np.flatnonzero(best >= np.float32(threshold))
    if len(passing) > _MAX_CANDIDATES:
        order = np.argsort(-best[passing].astype(np.float64), kind="stable")
        passing = np.sort(passing[order[:_MAX_CANDIDATES]])
    return passing


def suppress(boxes: Array, scores: Array, classes: Array, keep: Selection) -> list[int]:
    """Indices, best first, of the boxes that overlap no better one of their class too much."""
    left, top, right, bottom = np.ascontiguousarray(boxes.T)
    areas = (right - left) * (bottom - top)
    waiting = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while len(waiting) and len(kept) < keep.top_k:
        best, rest = waiting[0], waiting[1:]
        kept.append(int(best))
        width = np.minimum(right[rest], right[best]) - np.maximum(left[rest], left[best])
        height = np.minimum(bottom[rest], bottom[best]) - np.maximum(top[rest], top[best])
        shared = np.maximum(width, 0) * np.maximum(height, 0)
        overlaps = shared > keep.iou * (areas[rest] + areas[best] - shared)
        waiting = rest[~(overlaps & (classes[rest] == classes[best]))]
    return kept


def visible(
    boxes: Array, scores: Array, classes: Array, place: Placement, keep: Selection
) -> tuple[Array, list[Detection]]:
    """The rows to report, best first, and their detections.

    `boxes` are rows of left, top, right and bottom, in fractions of the model's input.
    """
    corners = place.to_pixels(boxes.reshape(-1, 2, 2)).clip(0, place.picture.size)
    is_visible = (corners[:, 1] > corners[:, 0]).all(axis=1) & np.isfinite(classes)
    rows, found = keep.best(np.where(is_visible, scores, np.nan)), []
    for row in rows:
        id = round(float(classes[row]))
        box = Box(*corners[row].ravel().tolist())
        found.append(Detection(id, keep.labels.name(id), float(scores[row]), box))
    return rows, found


def detections(
    boxes: Array, scores: Array, classes: Array, place: Placement, keep: Selection
) -> Detections:
    return Detections(place.picture, visible(boxes, scores, classes, place, keep)[1])
