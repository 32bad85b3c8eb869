"""Decodes a class, a score for each class, or the foreground's score, at each pixel."""

import math
from typing import Self

import numpy as np

from ..._arrays import Array, Outputs
from .._head import Evidence, Head, Selection
from .._input import Placement
from .._labels import ClassCount
from .._maps import Map, segmentation
from .._results import Segmentation
from .._scores import are_fractions, quantized_for_logits, stated_logits
from .._signature import Signature, real_values

_FINEST_GRID_STRIDE = 4
_USUAL_GRID_STRIDE = 8
_COARSE_STRIDE = 16
_FIELDS_BEFORE_CLASSES = 5  # a box and an objectness
_MOST_ANCHORS = 9
_DISTANCE_BINS = 64
_UNLIKELY_LOGIT = -2
_GRID = (
    "It has few cells with many channels, as a detector's raw grid has. Such a grid cannot be "
    "decoded without its anchors: export the model with its decoding."
)


def _looks_like_grid(cells: Array) -> bool:
    """On a blank picture a detector's objectness is far below 0, while its boxes stay near 0."""
    typical = np.median(cells, axis=(0, 1))
    if are_fractions(cells):
        typical = np.log((typical + 0.01) / (1.01 - typical).clip(0.01))
    for anchors in range(1, min(_MOST_ANCHORS, len(typical) // _FIELDS_BEFORE_CLASSES) + 1):
        if len(typical) % anchors == 0:
            fields = typical.reshape(anchors, -1)
            if fields[:, 4].max() < _UNLIKELY_LOGIT and abs(fields[:, :2]).max() < 1.5:
                return True
    bins, classes = np.split(typical, [_DISTANCE_BINS])
    return len(classes) > 0 and classes.max() < _UNLIKELY_LOGIT < bins.reshape(4, -1).max(1).min()


class Mask(Head):
    name = "mask"
    tasks = ("segment",)

    def __init__(self, model: Signature, map: Map) -> None:
        self._map, tensor = map, map.tensor
        self._holds_ids = tensor.dtype.kind != "f" and tensor.scale in (0, 1)
        self._logits = stated_logits(model, tensor)
        if self._logits is None and quantized_for_logits(tensor) is False:
            self._logits = False
        if map.channels > 1 or tensor.class_count:
            self.classes = ClassCount(tensor.class_count or map.channels)
        elif not self._holds_ids and (self._logits is not None or model.metadata.task):
            self.classes = ClassCount(2, background=True)
        if model.metadata.task:
            self.evidence, self.resize, self.padding = Evidence.FILE, "letterbox", 114

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        map = Map.of(model, model.outputs[0]) if len(model.outputs) == 1 else None
        if not map or model.metadata.task not in ("", "semantic"):
            return None
        head = cls(model, map)
        # A detector's table has three dimensions too.
        is_table_like = len(map.tensor.shape) == 3 and not head._holds_ids
        if is_table_like and not 1 <= model.image.height / map.height <= _USUAL_GRID_STRIDE:
            return head.doubted()
        doubt = "" if model.metadata.task else head._doubt(model)
        return head.doubted(doubt) if doubt else head

    def _doubt(self, model: Signature) -> str:
        map = self._map
        if map.channels == 1:
            if self._holds_ids or self._logits is False or model.asked.scores:
                return ""
            values = model.sample(map.tensor)
            is_depth = values.min() >= 0 and not are_fractions(values) and np.modf(values)[0].any()
            return "Its one channel holds magnitudes, as a depth map does." if is_depth else ""
        stride = map.stride(model)
        is_fine = stride < _FINEST_GRID_STRIDE or map.channels < _FIELDS_BEFORE_CLASSES
        # DeepLab puts a cell on each edge of an input such as 513 x 513, which detectors do not.
        is_aligned = (map.width - 1) * stride + 1 == model.image.width
        is_counted = model.label_count == map.channels
        if is_fine or is_aligned or is_counted or map.tensor.last_operator == "SOFTMAX":
            return ""
        cells = map.cells(model.sample(map.tensor))
        if are_fractions(cells) and abs(cells.sum(axis=-1) - 1).max() < 0.1:
            return ""
        has_grids_channels = map.channels > _DISTANCE_BINS or math.gcd(map.channels, 3 * 5) > 1
        if stride < _USUAL_GRID_STRIDE:
            return _GRID if has_grids_channels and _looks_like_grid(cells) else ""
        if model.asked.task == "segment":
            is_unlikely = has_grids_channels and stride > _COARSE_STRIDE
        else:
            is_unlikely = has_grids_channels or stride >= _COARSE_STRIDE
        return _GRID if is_unlikely or _looks_like_grid(cells) else ""

    def _ids(self, outputs: Outputs) -> Array:
        map = self._map
        if map.channels > 1:
            return np.asarray(map.cells(outputs[0]).argmax(axis=-1))
        if self._holds_ids and self._logits is None:
            return map.cells(outputs[0])[..., 0].astype(np.int64) - map.tensor.zero_point
        values = np.nan_to_num(map.cells(real_values(outputs, map.tensor))[..., 0])
        if self._logits is not None:
            return np.asarray(values > (0 if self._logits else 0.5))
        if values.min() >= 0 and np.array_equal(values, np.rint(values)):
            return values
        return np.asarray(values > (0.5 if are_fractions(values) else 0))

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Segmentation:
        return segmentation(self._ids(outputs), place, keep)


HEAD = Mask
