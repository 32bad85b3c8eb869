"""Decodes YOLO's oriented boxes: a center and a size, and after the scores an angle."""

from dataclasses import replace
from typing import Self

import numpy as np

from ..._arrays import Array, Outputs
from .._head import Evidence, Selection
from .._input import Placement
from .._results import Box, OrientedDetection, OrientedDetections
from .._signature import Signature
from .._tables import MAY_BE_AN_ANGLE, CellTable, Decoded, RankedTable, TableHead, tables_for

_MAX_CANDIDATES = 10_000
_COMPARED_AT_ONCE = 128
_CORNERS = np.array(((-1, -1), (1, -1), (1, 1), (-1, 1))) / 2
_TINY = 1e-7


def _as_gaussians(centers: Array, sides: Array) -> Array:
    """The mean and the covariance of each box's points, as rows of x, y, xx, yy and xy."""
    spread = np.einsum("nsi,nsj->ijn", sides, sides) / 12
    return np.array((*centers.T, spread[0, 0], spread[1, 1], spread[0, 1]))


def _overlaps(first: Array, second: Array) -> Array:
    """ProbIoU, which the models are trained on: 1 less the Hellinger distance of two Gaussians."""
    first, second = first[:, :, None], second[:, None, :]
    dx, dy = first[:2] - second[:2]
    xx, yy, xy = (first[2:] + second[2:]) / 2
    own = [(each[2] * each[3] - each[4] ** 2).clip(0) for each in (first, second)]
    shared = xx * yy - xy**2 + _TINY
    apart = (yy * dx**2 + xx * dy**2 - 2 * xy * dx * dy) / (8 * shared)
    unlike = np.log(shared / (np.sqrt(own[0] * own[1]) + _TINY)) / 2
    return np.asarray(1 - np.sqrt(1 - np.exp(-(apart + unlike).clip(0))))


def _uncovered(gaussians: Array, classes: Array, keep: Selection) -> list[int]:
    """Of boxes that come best first, those that no earlier one of their class overlaps too much."""
    kept: list[int] = []
    for start in range(0, len(classes), _COMPARED_AT_ONCE):
        end = start + _COMPARED_AT_ONCE
        covers = _overlaps(gaussians[:, start:end], gaussians[:, :end]) > keep.iou
        covers &= classes[start:end, None] == classes[:end]
        kept += (start + np.flatnonzero(~np.tril(covers, start - 1).any(axis=1))).tolist()
        if len(kept) >= keep.top_k:
            break
    return kept


class YoloOriented(TableHead):
    name = "yolo-obb"
    tasks = ("detect",)

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        table = next((t for t in tables_for("obb", model) if t.fits(model, 1)), None)
        if not table:
            return None
        head = cls(model, table, 1)
        if isinstance(table, RankedTable):
            table.use_centers()
        elif isinstance(table.boxes, Decoded):
            table.boxes = replace(table.boxes, are_corners=False)
        if model.metadata.task:
            head.evidence = Evidence.FILE
        elif isinstance(table, CellTable) and (head.doubt or not table.is_transposed):
            head.doubted()
        elif isinstance(table, CellTable):
            is_counted = model.label_count == head.classes.count and table.last_field_stands_out()
            is_angle = model.metadata.class_count or is_counted or table.doubt_of_scores(0)
            if table.first_keypoint() or not is_angle:
                head.doubted(MAY_BE_AN_ANGLE if table.last_field_stands_out() else "")
        return head

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> OrientedDetections:
        found = self._table.read(outputs, keep.threshold, 1)
        is_finite = np.isfinite(np.column_stack(found)).all(axis=1)
        best = replace(keep, top_k=_MAX_CANDIDATES).best(np.where(is_finite, found.scores, np.nan))
        found = found.take(best)
        first, second = found.boxes.reshape(-1, 2, 2).swapaxes(0, 1) * self._size
        cos, sin = np.cos(found.extras[:, 0]), np.sin(found.extras[:, 0])
        # Each box's two sides as vectors, in pixels of the input.
        sides = (
            np.moveaxis(np.array(((cos, sin), (-sin, cos))), -1, 0) * (second - first)[..., None]
        )
        centers = (first + second) / 2
        rows = list(range(len(centers)))
        if self._table.grid:
            rows = _uncovered(_as_gaussians(centers, sides), found.classes, keep)
        corners = place.to_pixels((centers[:, None] + _CORNERS @ sides)[rows] / self._size)
        bounds = np.stack((corners.min(axis=1), corners.max(axis=1)), 1).clip(0, place.picture.size)
        objects = []
        for index in np.flatnonzero((bounds[:, 1] > bounds[:, 0]).all(axis=1))[: keep.top_k]:
            id, score = round(float(found.classes[rows[index]])), float(found.scores[rows[index]])
            box, points = Box(*bounds[index].ravel().tolist()), map(tuple, corners[index].tolist())
            objects.append(OrientedDetection(id, keep.labels.name(id), score, box, tuple(points)))
        return OrientedDetections(place.picture, objects)


HEAD = YoloOriented
