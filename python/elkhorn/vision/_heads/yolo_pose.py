"""Decodes YOLO's poses: after its scores, each row has an x, a y and perhaps a score a keypoint."""

from typing import Self

import numpy as np

from ..._arrays import Outputs
from .._boxes import visible
from .._head import Evidence, Selection
from .._input import Placement
from .._labels import Labels
from .._results import COCO_KEYPOINTS, DetectedPose, Keypoint, Poses
from .._signature import Signature
from .._tables import CellTable, Table, TableHead, in_fractions, tables_for

_COCO_FIELDS = 3 * len(COCO_KEYPOINTS)


def _fields_per_point(table: Table, extras: int) -> int | None:
    """Two or three. Where both would do, a third field that moves with the cells is an x."""
    fitting = [count for count in (3, 2) if extras > 0 and extras % count == 0]
    if len(fitting) == 2 and table.grid:
        second = table.sample[:, 2 - extras :][:, :2]
        return 3 if table.grid.pixels_per_unit(second) is None else 2
    return next(iter(fitting), None)


def _keypoint_fields(model: Signature, table: Table) -> tuple[int, Evidence]:
    """How many fields at the end of a row are keypoints, and how sure that is."""
    if shape := model.metadata.keypoint_shape:
        return shape[0] * shape[1], Evidence.FILE
    if isinstance(table, CellTable) and (first := table.first_keypoint()):
        return table.sample.shape[1] - first, Evidence.VALUES
    extras = max(table.extras(model.label_count or 1) or 0, 0)
    if model.metadata.task == "pose":
        return extras, Evidence.FILE
    # On a grid whose boxes follow their cells, keypoints would have done so too.
    is_likely = extras == _COCO_FIELDS and (
        table.evidence is Evidence.SHAPES or bool(model.metadata.class_count)
    )
    return extras, Evidence.SHAPES if is_likely else Evidence.NONE


class YoloPose(TableHead):
    name = "yolo-pose"
    tasks = ("pose",)

    def __init__(self, model: Signature, table: Table, extras: int, per_point: int) -> None:
        super().__init__(model, table, extras)
        self._shape = count, _ = extras // per_point, per_point
        first_point = table.sample[:, -extras:][:, :2]
        self._unit = table.grid.pixels_per_unit(first_point) if table.grid else None
        self._names = {
            id: names for id, names in model.metadata.keypoint_names.items() if len(names) == count
        }
        self._usual_names = tuple(f"point_{index}" for index in range(count))
        if count == len(COCO_KEYPOINTS):
            self._usual_names = COCO_KEYPOINTS
            if self.classes.count == 1:
                self.labels = Labels({0: "person"}, "COCO")

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        for table in tables_for("pose", model):
            extras, evidence = _keypoint_fields(model, table)
            stated = model.metadata.keypoint_shape
            per_point = stated[1] if stated else _fields_per_point(table, extras)
            if per_point and table.fits(model, extras):
                head = cls(model, table, extras, per_point)
                if not head.doubt or evidence is Evidence.FILE:
                    head.evidence = evidence
                elif evidence is Evidence.NONE:
                    head.doubted()
                return head
        return None

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Poses:
        found = self._find(outputs, keep)
        found = found.take(np.flatnonzero(np.isfinite(found.extras).all(axis=1)))
        rows, objects = visible(found.boxes, found.scores, found.classes, place, keep)
        fields = found.extras[rows].reshape(-1, *self._shape)
        points = np.ones((*fields.shape[:2], 3))
        points[..., :2] = place.to_pixels(in_fractions(fields[..., :2], self._size, self._unit))
        points[..., 2 : self._shape[1]] = fields[..., 2:]
        poses = []
        for each, values in zip(objects, points.tolist(), strict=True):
            names = self._names.get(each.id, self._usual_names)
            keypoints = {name: Keypoint(*xys) for name, xys in zip(names, values, strict=True)}
            poses.append(DetectedPose(each.score, keypoints, each.id, each.label, each.box))
        return Poses(place.picture, poses)


HEAD = YoloPose
