"""The cells that YOLO's rows stand for, and whether values make sense against them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._arrays import Array

# The usual levels, then those of the P6, P2 and tiny variants, then rarer ones.
_STRIDES = (
    *((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32)),
    *((8, 16), (4, 8, 16), (4, 8, 16, 32, 64), (8, 16, 32, 64, 128)),
)


@dataclass(frozen=True)
class Grid:
    """Rows go by level from the finest, then by anchor, then by y, then by x."""

    size: tuple[int, int]
    """The input's width and height."""
    strides: tuple[int, ...]
    anchors: int = 1
    anchors_last: bool = False
    """Whether a cell's anchors are next to each other instead, as in some exports of YOLOv5."""

    @classmethod
    def all(cls, size: tuple[int, int], anchors: int = 1) -> Iterator["Grid"]:
        return (cls(size, strides, anchors) for strides in _STRIDES)

    @classmethod
    def with_rows(cls, rows: int, size: tuple[int, int], anchors: int = 1) -> "Grid | None":
        return next((grid for grid in cls.all(size, anchors) if grid.rows == rows), None)

    @property
    def levels(self) -> list[tuple[int, int]]:
        """The height and the width of each, in cells."""
        width, height = self.size
        return [(-(-height // stride), -(-width // stride)) for stride in self.strides]

    @property
    def rows(self) -> int:
        return self.anchors * sum(height * width for height, width in self.levels)

    @cached_property
    def cells(self) -> Array:
        """For each row: the x and y of its cell's center, and the cell's side, in pixels."""
        levels = []
        for stride, shape in zip(self.strides, self.levels, strict=True):
            y, x = np.indices(shape).reshape(2, -1) + 0.5
            level = np.stack((x, y, np.ones_like(x)), axis=1) * stride
            levels += (
                [level.repeat(self.anchors, 0)] if self.anchors_last else [level] * self.anchors
            )
        return np.concatenate(levels, dtype=np.float32)

    def finest(self, values: Array) -> Array:
        """The rows of the first level's first anchor, which differ only in their place."""
        height, width = self.levels[0]
        step = self.anchors if self.anchors_last else 1
        return values[: height * width * step : step]

    def pixels_per_unit(self, points: Array) -> Array | None:
        """If `points`, an x and a y for each row, move with their cells: the size of their unit."""
        places, moved = (each - each.mean(axis=0) for each in self._pair(points))
        together, spread = (places * moved).sum(axis=0), (places**2).sum(axis=0)
        if not (together > 0.6 * np.sqrt(spread * (moved**2).sum(axis=0))).all():
            return None
        for unit in (np.ones(2, np.float32), np.array(self.size, np.float32)):
            slope = together / spread * unit
            if ((slope > 0.3) & (slope < 2)).all():
                return unit
        return None

    def _pair(self, points: Array) -> Iterator[Array]:
        return (self.finest(each).astype(np.float64) for each in (self.cells[:, :2], points))

    def holds_offsets(self, points: Array) -> bool:
        """Whether `points` stay near one half everywhere, as offsets within cells do."""
        low, high = np.percentile(points, (25, 75), axis=0)
        is_narrow = (high > low).any() and (high - low < 0.2).all() and abs(high - 0.5).max() < 0.4
        return bool(is_narrow) and self.pixels_per_unit(points) is None
