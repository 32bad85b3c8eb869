"""Decodes MoveNet and PoseNet."""

from typing import Self

import numpy as np

from .._arrays import Array, Outputs
from ._head import Head, Selection, Signature, real_values
from ._input import Placement
from ._results import Keypoint, Pose, Poses

_PAIRED = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_NAMES = ("nose", *(f"{side}_{part}" for part in _PAIRED for side in ("left", "right")))


def _poses(yx: Array, certainty: Array, scores: Array, place: Placement, keep: Selection) -> Poses:
    """`yx` is (people, 17, 2) in fractions of the input, and `certainty` is (people, 17)."""
    points = np.dstack((place.to_pixels(yx[..., ::-1]), certainty))
    found = []
    for person in keep.best(np.where(np.isfinite(points).all(axis=(1, 2)), scores, np.nan)):
        keypoints = (Keypoint(*point) for point in points[person].tolist())
        found.append(Pose(float(scores[person]), dict(zip(_NAMES, keypoints, strict=True))))
    return Poses(place.picture, found)


class _PoseHead(Head):
    task = "pose"
    resize = "letterbox"
    threshold = 0.25

    def __init__(self, model: Signature) -> None:
        self._tensors = model.outputs
        self._size = (model.image.height, model.image.width)


class MoveNet(_PoseHead):
    """For each person, 17 of y, x and score; MultiPose adds a box and the person's score."""

    std = 1

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        match model.shapes:
            case [(1, _, 17, 3) | (1, 6, 56)]:
                return cls(model)
        return None

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Poses:
        people = real_values(outputs, self._tensors[0])[0]
        points = people.reshape(len(people), -1)[:, :51].reshape(-1, 17, 3)
        scores = people[:, -1] if people.ndim == 2 else points[..., 2].mean(axis=1)
        return _poses(points[..., :2], points[..., 2], scores, place, keep)


class PoseNet(_PoseHead):
    """The outputs of Coral's decoder operator, which BodyPix follows with others."""

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        match model.shapes:
            case [(1, people, 17, 2), (1, a, 17), (1, b), (1,), *_] if people == a == b:
                return cls(model)
        return None

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Poses:
        pixels, certainty, scores, count = (real_values(outputs, t)[0] for t in self._tensors[:4])
        used = np.arange(len(scores)) < count
        return _poses(pixels[used] / self._size, certainty[used], scores[used], place, keep)


class PoseNetMaps(_PoseHead):
    """PoseNet with no decoder: one person, at the peak of each heat map plus its offset."""

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        match model.shapes:
            case [(1, *grid, 17), (1, *same, 34), *_] if grid == same and len(grid) == 2:
                return cls(model) if min(grid) > 1 else None
        return None

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Poses:
        heat, offsets = (real_values(outputs, tensor)[0] for tensor in self._tensors[:2])
        grid, each = heat.shape[:2], np.arange(17)
        rows, columns = np.unravel_index(heat.reshape(-1, 17).argmax(axis=0), grid)
        strides = (np.array(self._size) - 1) // (np.array(grid) - 1)
        shifts = offsets.reshape(*grid, 2, 17)[rows, columns, :, each]
        pixels = np.stack((rows, columns), axis=1) * strides + shifts
        certainty = (1 + np.tanh(heat[rows, columns, each][None] / 2)) / 2
        return _poses(pixels[None] / self._size, certainty, certainty.mean(axis=1), place, keep)
