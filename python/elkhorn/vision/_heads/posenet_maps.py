"""Decodes PoseNet with no decoder: one person, at the peak of each heat map plus its offset."""

from typing import Self

import numpy as np

from ..._arrays import Outputs
from .._head import Evidence, Selection
from .._input import Placement
from .._people import PeopleHead, people
from .._results import Poses
from .._scores import sigmoid
from .._signature import Signature, real_values


class PoseNetMaps(PeopleHead):
    name = "posenet-maps"
    evidence = Evidence.VALUES  # Its channel counts are particular enough.

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        match model.shapes:
            case [(1, *grid, 17), (1, *same, 34), *_] if grid == same and len(grid) == 2:
                return cls(model) if min(grid) > 1 else None
        return None

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Poses:
        heat, offsets = (real_values(outputs, tensor)[0] for tensor in self._tensors[:2])
        grid, each, size = heat.shape[:2], np.arange(17), np.array(self._height_and_width)
        rows, columns = np.unravel_index(heat.reshape(-1, 17).argmax(axis=0), grid)
        strides = np.rint((size - 1) / (np.array(grid) - 1))
        shifts = offsets.reshape(*grid, 2, 17)[rows, columns, :, each]
        pixels = np.stack((rows, columns), axis=1) * strides + shifts
        certainty = sigmoid(heat[rows, columns, each][None])
        found = people(pixels[None] / size, certainty, certainty.mean(axis=1), place, keep)
        return Poses(place.picture, (pose for _, pose in found))


HEAD = PoseNetMaps
