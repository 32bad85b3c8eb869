"""What the four numbers of a box mean: centers or corners, in pixels or in fractions."""

from dataclasses import dataclass

import numpy as np

from ..._arrays import Array
from .._boxes import corners_of
from .._signature import Signature
from ._grid import Grid

# A point in fractions may lie outside the input, by at most 16 of the usual largest cells.
_FARTHEST_PIXELS = 16 * 32
_LEAST_FARTHEST_FRACTION = 4


def in_fractions(points: Array, size: tuple[int, int], unit: Array | None) -> Array:
    """`points` has x and y along its last axis. With no known `unit`, large values are pixels."""
    if unit is not None:
        return np.asarray(points * (unit / size))
    farthest = max(_LEAST_FARTHEST_FRACTION, 1 + _FARTHEST_PIXELS / min(size))
    is_in_pixels = (np.isfinite(points) & (points > farthest)).any()
    return points / size if is_in_pixels else points


def _is_mostly(truths: Array) -> bool:
    return bool(2 * np.count_nonzero(truths) > truths.size)


def are_upright(boxes: Array) -> Array:
    """For each row, whether it can be a left, a top, a right and a bottom."""
    return np.asarray((boxes[:, 2:4] > boxes[:, :2]).all(axis=1))


@dataclass(frozen=True, eq=False)
class Decoded:
    """Boxes that the model has placed itself."""

    size: tuple[int, int]
    are_corners: bool
    unit: Array | None = None

    @classmethod
    def on_grid(cls, model: Signature, grid: Grid, sample: Array) -> "Decoded":
        """Each cell predicts a box around itself, so the right reading is the one nearer to it."""
        boxes = sample[:, :4]
        first, second = (grid.pixels_per_unit(points) for points in (boxes[:, :2], boxes[:, 2:]))
        unit = second if first is None else first
        if model.asked.boxes:
            return cls(model.size, model.asked.boxes == "corners", unit)
        if grid.anchors > 1:
            return cls(model.size, False, unit)
        is_used = boxes[:, 2:].any(axis=1)
        pixels = in_fractions(boxes[is_used].reshape(-1, 2, 2), model.size, unit) * model.size
        cells, strides = grid.cells[is_used, :2], grid.cells[is_used, 2:]
        as_corners, as_centers = (
            (abs(centers - cells) / strides).sum() for centers in (pixels.mean(1), pixels[:, 0])
        )
        upright = are_upright(boxes[is_used])
        if unit is not None:
            may_be = second is not None or _is_mostly(upright)
            return cls(model.size, bool(may_be and as_corners < as_centers), unit)
        # A model may leave most rows empty. The others must then leave no doubt.
        is_around = ((pixels[:, 0] <= cells) & (cells <= pixels[:, 1])).all()
        is_shown = is_around and as_corners < as_centers
        is_stated = model.metadata.is_end_to_end and as_centers > len(cells)
        return cls(model.size, bool(upright.all() and (is_shown or is_stated)))

    def __call__(self, boxes: Array, _rows: Array | None = None) -> Array:
        """Left, top, right and bottom, in fractions of the input."""
        if not self.are_corners:
            if self.unit is not None:
                x, y = self.unit.tolist()
                return corners_of(boxes, (x / self.size[0], y / self.size[1]))
            boxes = corners_of(boxes)
        return in_fractions(boxes.reshape(-1, 2, 2), self.size, self.unit).reshape(-1, 4)
