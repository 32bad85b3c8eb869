"""Decodes Edge Impulse's FOMO: for each cell, the chance that it holds an object's center."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from ..._arrays import Outputs
from .._boxes import detections
from .._head import Evidence, Head, Selection
from .._input import Placement
from .._labels import ClassCount
from .._maps import Map
from .._results import Detections
from .._scores import are_fractions, softmax, stated_logits
from .._signature import Signature, real_values

_USUAL_STRIDE = 8
_Cell = tuple[int, int, int]  # a row, a column and a class


def _touching(cells: set[_Cell]) -> Iterator[list[_Cell]]:
    """Groups of one class whose cells share a side or a corner. Empties `cells`."""
    for start in sorted(cells):
        if start not in cells:
            continue
        cells.remove(start)
        group = [start]
        for y, x, id in group:
            near = cells & {(y + dy, x + dx, id) for dy in (-1, 0, 1) for dx in (-1, 0, 1)}
            cells -= near
            group += near
        yield group


class Fomo(Head):
    """A box covers the cells that are lit, and says nothing of the object's size."""

    name = "fomo"
    tasks = ("detect",)
    std = 255
    threshold = 0.5

    def __init__(self, model: Signature, map: Map) -> None:
        self._map = map
        self.classes = ClassCount(map.channels, background=True)
        sample = map.cells(model.sample(map.tensor))
        self._logits = stated_logits(model, map.tensor) or not are_fractions(sample)
        is_softmax = not self._logits and abs(sample.sum(axis=-1) - 1).max() < 0.1
        background = (softmax(sample) if self._logits else sample)[..., 0]
        is_usual = np.median(background) > 0.5 and map.stride(model) == _USUAL_STRIDE
        # With fewer channels than a box and its objectness, it is no raw grid.
        is_wanted = model.asked.task == "detect" and (is_softmax or (is_usual and map.channels < 5))
        if is_softmax and is_usual:
            self.evidence = Evidence.VALUES
        elif not is_wanted:
            self.doubted("It may be a FOMO with no softmax." if is_usual and self._logits else "")

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        map = Map.of(model, model.outputs[0]) if len(model.outputs) == 1 else None
        is_coarse = map and map.channels > 1 and 2 * map.width <= model.image.width
        return cls(model, map) if map and is_coarse and not model.metadata.task else None

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Detections:
        map = self._map
        scores = map.cells(real_values(outputs, map.tensor))
        scores = softmax(scores) if self._logits else scores
        lit = np.argwhere(scores[..., 1:] >= np.float32(keep.threshold)) + np.array((0, 0, 1))
        found = []
        for group in _touching(set(zip(*lit.T.tolist(), strict=True))):
            y, x, ids = np.transpose(group)
            best = scores[y, x, ids].max()
            found.append((x.min(), y.min(), x.max() + 1, y.max() + 1, best, ids[0]))
        rows = np.reshape(found, (-1, 6))
        boxes = rows[:, :4] / ((map.width, map.height) * 2)
        return detections(boxes, rows[:, 4], rows[:, 5], place, keep)


HEAD = Fomo
