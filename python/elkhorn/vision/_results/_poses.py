"""The result of a pose model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array
from .._drawing import Canvas
from ._objects import Box
from ._outlines import Outline
from ._result import Result, captioned

_PAIRED = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
COCO_KEYPOINTS = ("nose", *(f"{side}_{part}" for part in _PAIRED for side in ("left", "right")))
# Pairs of those: the face, the arms, the trunk and the legs.
_COCO_BONES = (
    *((0, 1), (0, 2), (1, 3), (2, 4)),
    *((5, 7), (7, 9), (6, 8), (8, 10)),
    *((5, 6), (5, 11), (6, 12), (11, 12)),
    *((11, 13), (13, 15), (12, 14), (14, 16)),
)


class Keypoint(NamedTuple):
    """A joint or a part of the face, in pixels of the upright picture."""

    x: float
    y: float
    score: float


@dataclass(frozen=True)
class Pose:
    """A person in the picture, or whatever else the model has keypoints for."""

    score: float
    keypoints: dict[str, Keypoint]
    """In the model's order. For people they are COCO's 17, from "nose" to "right_ankle"."""

    def _description(self) -> str:
        points = np.array(list(self.keypoints.values()))[:, :2]
        return f"person at {tuple(round(side) for side in (*points.min(0), *points.max(0)))}"

    def _plain(self) -> dict[str, Any]:
        keypoints = {name: point._asdict() for name, point in self.keypoints.items()}
        return {"score": self.score, "keypoints": keypoints}

    def _paint(self, canvas: Canvas, color: int) -> None:
        bones = _COCO_BONES if tuple(self.keypoints) == COCO_KEYPOINTS else ()
        canvas.skeleton(list(self.keypoints.values()), bones, color)


@dataclass(frozen=True)
class DetectedPose(Pose):
    """A pose by YOLO, which also has a class and a box."""

    id: int
    label: str
    box: Box

    def _description(self) -> str:
        return f"{self.label} at {tuple(round(side) for side in self.box)}"

    def _plain(self) -> dict[str, Any]:
        return {"id": self.id, "label": self.label, "box": self.box._asdict(), **super()._plain()}

    def _paint(self, canvas: Canvas, color: int) -> None:
        canvas.box(self.box, color)
        canvas.tag(self.box, captioned(self.score, self.label), color)
        super()._paint(canvas, color)


@dataclass(frozen=True)
class Body(Pose):
    """A pose by BodyPix, with the pixels that show the person."""

    parts: dict[str, float]
    """The share of them that each visible part has, such as "left_hand", largest first."""
    _outline: Outline = field(repr=False, compare=False)

    @cached_property
    def mask(self) -> Array:
        """Booleans, shaped (height, width) as the picture is. It is made when first read."""
        return self._outline.mask()

    def _plain(self) -> dict[str, Any]:
        return {**super()._plain(), "parts": dict(self.parts), "mask": self._outline.run_lengths()}

    def _paint(self, canvas: Canvas, color: int) -> None:
        canvas.patch(*self._outline.patch(), color)
        super()._paint(canvas, color)


class Poses(Result[Pose]):
    """People, each with their keypoints."""

    def _describe(self, item: Pose) -> str:
        return f"{item.score:.3f} {item._description()}"

    def _plain(self, item: Pose) -> dict[str, Any]:
        return item._plain()

    def _paint(self, canvas: Canvas) -> None:
        for index, pose in enumerate(self):
            pose._paint(canvas, index)
