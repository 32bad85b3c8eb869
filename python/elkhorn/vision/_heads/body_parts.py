"""Decodes BodyPix as a segmenter: class 0 is the background, and 1 to 24 are parts of bodies."""

from typing import Self

import numpy as np

from ..._arrays import Array, Outputs
from .._bodypix import PARTS, BodyMaps
from .._head import Head, Selection
from .._input import Placement
from .._labels import ClassCount, Labels
from .._maps import segmentation
from .._results import Segmentation, Surface
from .._signature import Signature

# Logits are interpolated to this many points along a cell's side, for smooth borders.
_POINTS_PER_CELL = 8


class BodyParts(Head):
    name = "bodypix-parts"
    tasks = ("segment",)
    resize = "letterbox"
    classes = ClassCount(len(PARTS) + 1, background=True)
    labels = Labels(dict(enumerate(("background", *PARTS))), "BodyPix")

    def __init__(self, maps: BodyMaps) -> None:
        self._maps = maps
        self._size = (maps.person.width * _POINTS_PER_CELL, maps.person.height * _POINTS_PER_CELL)
        self._extent = np.multiply(maps.extent, self._size * 2).tolist()

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        maps = BodyMaps.of(model)
        if not maps:
            return None
        # With Coral's decoder, the poses come first unless a segmentation is asked for.
        is_wanted = model.asked.task == "segment" or model.shapes[0][2:] != (17, 2)
        return cls(maps) if is_wanted or model.asked.head else None

    def _finer(self, logits: Array) -> Array:
        return Surface(np.ascontiguousarray(logits), *self._extent).at(0, 0, *self._size)

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Segmentation:
        person, parts = self._maps.read(outputs)
        ids = np.argmax([self._finer(logits) for logits in np.moveaxis(parts, -1, 0)], axis=0) + 1
        return segmentation(np.where(self._finer(person) > 0, ids, 0), place, keep)


HEAD = BodyParts
