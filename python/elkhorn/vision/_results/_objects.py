"""The results of detectors: upright boxes, oriented ones, and boxes with masks."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from ..._arrays import Array
from .._drawing import Canvas
from ._outlines import Outline
from ._result import Result, captioned


class Box(NamedTuple):
    """In pixels of the upright picture, from its top left."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class Detection:
    """An object in the picture."""

    id: int
    label: str
    score: float
    box: Box


@dataclass(frozen=True)
class Instance(Detection):
    """An object in the picture, with the pixels that show it."""

    _outline: Outline = field(repr=False, compare=False)

    @cached_property
    def mask(self) -> Array:
        """Booleans, shaped (height, width) as the picture is. It is made when first read."""
        return self._outline.mask()


@dataclass(frozen=True)
class OrientedDetection(Detection):
    """An object in a turned rectangle. Its `box` is the upright one around that."""

    corners: tuple[tuple[float, float], ...]
    """Four of (x, y), clockwise from the one that is top left at an angle of 0."""

    @property
    def center(self) -> tuple[float, float]:
        """Its x and y."""
        (x1, y1), _, (x2, y2), _ = self.corners
        return (x1 + x2) / 2, (y1 + y2) / 2

    @property
    def size(self) -> tuple[float, float]:
        """The rectangle's own width and height."""
        first, second, third, _ = self.corners
        return math.dist(first, second), math.dist(second, third)

    @property
    def angle(self) -> float:
        """Of its width, in radians, clockwise from the x axis."""
        (x1, y1), (x2, y2), *_ = self.corners
        return math.atan2(y2 - y1, x2 - x1)


_Object = TypeVar("_Object", bound=Detection)


class _Objects(Result[_Object]):
    def _describe(self, item: _Object) -> str:
        return f"{item.score:.3f} {item.label} at {tuple(round(side) for side in item.box)}"

    def _plain(self, item: _Object) -> dict[str, Any]:
        return {"id": item.id, "label": item.label, "score": item.score, "box": item.box._asdict()}

    def _paint_one(self, canvas: Canvas, item: _Object) -> None:
        canvas.box(item.box, item.id)

    def _paint(self, canvas: Canvas) -> None:
        for item in reversed(self):
            self._paint_one(canvas, item)
        for item in self:
            canvas.tag(item.box, captioned(item.score, item.label), item.id)


class Detections(_Objects[Detection]):
    """Objects, each with its box."""


class Instances(_Objects[Instance]):
    """Objects, each with its box and its mask."""

    def _plain(self, item: Instance) -> dict[str, Any]:
        return {**super()._plain(item), "mask": item._outline.run_lengths()}

    def _paint_one(self, canvas: Canvas, item: Instance) -> None:
        canvas.patch(*item._outline.patch(), item.id)
        super()._paint_one(canvas, item)


class OrientedDetections(_Objects[OrientedDetection]):
    """Objects, each with its turned rectangle."""

    def _describe(self, item: OrientedDetection) -> str:
        (x, y), (width, height) = map(round, item.center), map(round, item.size)
        turn = f"turned {round(math.degrees(item.angle))} degrees"
        return f"{item.score:.3f} {item.label} at ({x}, {y}), {width} x {height}, {turn}"

    def _plain(self, item: OrientedDetection) -> dict[str, Any]:
        return {
            **super()._plain(item),
            "center": dict(zip("xy", item.center, strict=True)),
            "size": dict(zip(("width", "height"), item.size, strict=True)),
            "angle": item.angle,
            "corners": [{"x": x, "y": y} for x, y in item.corners],
        }

    def _paint_one(self, canvas: Canvas, item: OrientedDetection) -> None:
        canvas.polygon(item.corners, item.id)
