"""Decodes MoveNet: for each person, 17 of y, x and score. MultiPose adds a box and a score."""

from typing import Self

from ..._arrays import Outputs
from .._head import Selection
from .._input import Placement
from .._people import PeopleHead, people
from .._results import Poses
from .._signature import Signature, real_values


class MoveNet(PeopleHead):
    name = "movenet"
    std = 1

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        match model.shapes:
            case [(1, _, 17, 3) | (1, 6, 56)] if not model.metadata.is_ultralytics:
                return cls(model)
        return None

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Poses:
        rows = real_values(outputs, self._tensors[0])[0]
        points = rows.reshape(len(rows), -1)[:, :51].reshape(-1, 17, 3)
        scores = rows[:, -1] if rows.ndim == 2 else points[..., 2].mean(axis=1)
        found = people(points[..., :2], points[..., 2], scores, place, keep)
        return Poses(place.picture, (pose for _, pose in found))


HEAD = MoveNet
